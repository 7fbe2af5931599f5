"""Makes this package importable on the executors, wherever the driver found it."""

import sys
import zipfile
from pathlib import Path

import bcd_spark

PACKAGE = Path(bcd_spark.__file__).parent


def write_zip(target: Path) -> None:
    """The package as `--py-files` takes it."""
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in sorted(PACKAGE.rglob("*")):
            if "__pycache__" not in file.parts:
                archive.write(file, file.relative_to(PACKAGE.parent))


def local_path() -> str | None:
    """What a worker on this machine must add to its path, if the package is not installed."""
    return None if PACKAGE.parent.name.endswith("-packages") else str(PACKAGE.parent)


if __name__ == "__main__":
    write_zip(Path(sys.argv[1]))
