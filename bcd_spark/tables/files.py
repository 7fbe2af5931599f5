"""Finds the files behind a path, and refuses those that a reader would misread or pass over."""

import re
from dataclasses import dataclass

from bcd_spark.engine.storage import Folder
from bcd_spark.errors import InputError

# Their folders also hold the rows that have been deleted.
_TABLE_FORMATS = {"_delta_log": "Delta", ".hoodie": "Hudi"}


@dataclass(frozen=True)
class Files:
    roots: list[Folder]  # the path, or all that it matches
    listing: list[tuple[str, int, int]]  # of the files that hold data
    partitions: dict[str, set[str]]  # the values of each KEY=VALUE folder
    first: Folder

    @property
    def parquet(self) -> bool:
        named = any(uri.lower().endswith(".parquet") for uri, _, _ in self.listing)
        return named or self.first.read(4) == b"PAR1"

    @property
    def padded_partitions(self) -> list[str]:
        """The keys with a value such as 007, which readers would take for the number 7."""
        found = self.partitions.items()
        return [key for key, values in found if any(re.match(r"0\d", value) for value in values)]


def find_files(path: Folder) -> Files:
    """`path` is a file, a folder, or a pattern with wildcards."""
    roots = [path] if path.exists() else [root for root in path.matches() if not _hidden(root.name)]
    if not roots:
        raise InputError(f"{path} does not exist. Check the path.")
    listing, first = [], None
    partitions: dict[str, set[str]] = {}
    for root in roots:
        _refuse_table_format(root)
        for uri, size, time in root.listing():
            below = uri.removeprefix(root.uri).strip("/")
            *folders, name = (below or root.name).split("/")
            if not below and _hidden(name):
                raise InputError(f"Spark skips files whose names start with _ or a dot: {root}.")
            if not size or any(map(_hidden, [*folders, name])):
                continue
            for folder in folders:
                key, equals, value = folder.partition("=")
                if not equals:
                    raise InputError(
                        f"{root} holds the folder {folder!r}, which is not a KEY=VALUE partition. "
                        f"Give the folder of one table, or a pattern such as '{root}/*'."
                    )
                partitions.setdefault(key, set()).add(value)
            listing.append((uri, size, time))
            first = first or (root / below if below else root)
    if first is None:
        raise InputError(f"{path} is empty. Check the export that wrote it.")
    return Files(roots, listing, partitions, first)


def _hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _refuse_table_format(folder: Folder) -> None:
    while "=" in folder.name:
        folder = folder.parent
    for mark, kind in _TABLE_FORMATS.items():
        if folder.is_folder() and (folder / mark).exists():
            raise InputError(
                f"{folder} is a {kind} table, and its files include deleted rows. "
                "Register it in the catalog and give it as table:db.name."
            )
