"""What a job returns."""

import math
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bcd_spark.engine.failures import explained
from bcd_spark.engine.storage import Folder, locate
from bcd_spark.report.sections import Section
from bcd_spark.tables.arrow_sources import read_parquet
from bcd_spark.tables.files import find_files
from bcd_spark.tables.publish import publish, read_record

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@dataclass(eq=False, repr=False)
class Result:
    """A job's tables, as attributes, and the evidence for trusting them.

    Spark DataFrames stay valid until `close()`, or the end of a `with` block.
    """

    tables: dict[str, Any]
    record: dict[str, Any]  # what run.json holds
    sections: Sequence[Section] = ()
    spark: "SparkSession | None" = None
    storage: ExitStack = field(default_factory=ExitStack)

    def __getattr__(self, name: str) -> Any:
        tables = vars(self).get("tables", {})
        if name not in tables:
            raise AttributeError(
                f"This result has no {name!r}. Its tables are: {', '.join(tables)}."
            )
        return tables[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.tables]

    def __repr__(self) -> str:
        return f"<{self.record['job']}: tables {list(self.tables)}, metrics {self.metrics}>"

    @property
    def metrics(self) -> dict[str, Any]:
        return self.record["metrics"]

    @property
    def settings(self) -> dict[str, Any]:
        """Every option as it was resolved, automatic choices included."""
        return self.record["settings"]

    @property
    def converged(self) -> bool:
        return self.record["converged"]

    @property
    def iterations(self) -> int:
        return self.record["iterations"]

    def report(self) -> str:
        """The run as a self-contained HTML page."""
        from bcd_spark.report.page import render

        return render(self.record, self.sections)

    def save(self, path: "str | os.PathLike[str] | Folder", overwrite: bool = False) -> None:
        """Write the folder that `--output` would."""
        started = time.perf_counter()

        def describe() -> tuple[Mapping[str, Any], str]:
            seconds, spent = self.record["seconds"], round(time.perf_counter() - started, 3)
            total = round(seconds["total"] - seconds["write"] + spent, 3)
            self.record["seconds"] = seconds | {"write": spent, "total": total}
            return self.record, self.report()

        with explained():
            publish(locate(path, self.spark), overwrite, self.tables, describe)

    def close(self) -> None:
        """Free the cached blocks, shuffle files and checkpoints behind the tables."""
        self.storage.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        self.storage.__exit__(*failure)


def load_result(
    path: "str | os.PathLike[str] | Folder", spark: "SparkSession | None" = None
) -> Result:
    """Open a saved run: as DataFrames if a session is given, else as Arrow tables."""
    folder = locate(path, spark)
    record = read_record(folder)
    tables = {
        name: spark.read.parquet((folder / name).pattern)
        if spark
        else read_parquet(find_files(folder / name), str(folder / name))
        for name in record["tables"]
    }
    return Result(tables, record, spark=spark)


def plain(value: Any) -> Any:
    """A value as JSON can hold it."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)
