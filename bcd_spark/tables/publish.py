"""Makes a finished run visible, and never loses an earlier one.

A run is written to DIR/_publishing/new. Then the earlier run moves to DIR/_publishing/old, with
run.json first, and the new one moves in, with run.json last. So a folder that has run.json is
whole even where a rename is a slow copy, and whoever comes after a crash can undo the half-done.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pyarrow as pa

from bcd_spark.engine.storage import Folder, write_frame
from bcd_spark.errors import InputError

FORMAT = 1
RECORD = "run.json"
REPORT = "report.html"
WORK = "_publishing"


def read_record(folder: Folder) -> dict[str, Any]:
    """The run.json of a finished run."""
    try:
        record = json.loads((folder / RECORD).read())
        version, _ = record["format"], record["job"]
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{folder} is not a finished run: it has no readable {RECORD}. "
            "Give the --output folder of a run that succeeded."
        ) from None
    if version != FORMAT:
        raise InputError(
            f"{folder} has format {version}, and this release reads format {FORMAT}. "
            "Upgrade bcd-spark."
        )
    return record


def check_output(output: Folder, overwrite: bool, inputs: Iterable[Folder] = ()) -> None:
    """Refuse a folder that publishing could not take without loss."""
    for source in inputs:
        if output.holds(source):
            raise InputError(f"{output} holds the input {source}. Choose another --output.")
        if source.holds(output):
            raise InputError(f"{output} lies inside the input {source}. Choose another --output.")
    if output.exists() and not output.is_folder():
        raise InputError(f"{output} is a file. Give --output a new or empty folder.")
    _undo_unfinished(output)
    if not (names := output.names()):
        return
    try:
        ours = {RECORD, REPORT, *read_record(output)["tables"]}
    except (InputError, KeyError):
        ours = set()
    if others := [name for name in names if name not in ours]:
        raise InputError(
            f"{output} holds {others[0]!r}, which is not part of a run, so even --overwrite "
            "will not replace it. Give --output a new or empty folder."
        )
    if not overwrite:
        raise InputError(f"{output} holds an earlier run. Add --overwrite to replace it.")


def publish(
    output: Folder,
    overwrite: bool,
    tables: Mapping[str, Any],
    describe: Callable[[], tuple[Mapping[str, Any], str]],
) -> None:
    """Write the tables, then the record and the report that `describe` returns."""
    check_output(output, overwrite)
    existed, work = output.exists(), output / WORK
    try:
        for name, table in tables.items():
            write_table(table, work / "new" / name)
        record, report = describe()
        (work / "new" / REPORT).write(report.encode())
        (work / "new" / RECORD).write(json.dumps(record, indent=2, allow_nan=False).encode())
        (work / "old").make()
        for name in sorted(set(output.names()) - {WORK}, key=lambda name: name != RECORD):
            (output / name).rename(work / "old" / name)
        (work / "arriving").write(b"")
        for name in [*tables, REPORT, RECORD]:
            (work / "new" / name).rename(output / name)
    finally:
        _undo_unfinished(output, [*tables, REPORT])
        if not existed and not output.names():
            output.delete()


def _undo_unfinished(output: Folder, arrivals: list[str] | None = None) -> None:
    """Clear away the work folder, and put the earlier run back if the new one is not whole."""
    work = output / WORK
    if not work.exists():
        return
    if not (output / RECORD).exists():
        if (work / "arriving").exists():
            for name in arrivals or [*read_record(work / "new")["tables"], REPORT]:
                (output / name).delete()
            (work / "arriving").delete()
        for name in sorted((work / "old").names(), key=lambda name: name == RECORD):
            _move_back(work / "old" / name, output / name)
    work.delete()


def _move_back(moved: Folder, home: Folder) -> None:
    """Where a rename is a copy and a delete, a crash leaves each file in either place or both."""
    if not home.exists():
        moved.rename(home)
        return
    for name in moved.names():
        _move_back(moved / name, home / name)


def write_table(table: Any, folder: Folder) -> None:
    """Write an Arrow table or a DataFrame as a folder of Parquet files."""
    if not isinstance(table, pa.Table):
        write_frame(table, folder)
        return
    import pyarrow.parquet as pq

    sink = pa.BufferOutputStream()
    pq.write_table(table, sink)
    (folder / "part-00000.parquet").write(sink.getvalue().to_pybytes())
