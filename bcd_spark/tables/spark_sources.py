"""Opens a table with Spark: a DataFrame, a catalog table, or Parquet on any file system."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession, functions, types

from bcd_spark.engine.jvm import count_rows
from bcd_spark.engine.storage import locate
from bcd_spark.errors import InputError
from bcd_spark.tables.arrow_sources import refuse_twin_columns, refuse_unreadable
from bcd_spark.tables.roles import TableSpec, match_columns
from bcd_spark.tables.source import Source

CATALOG = "table:"


def open_spark(
    given: Any,
    spec: TableSpec,
    chosen: Sequence[str] | None,
    where: str | None,
    spark: SparkSession,
) -> Source:
    label, files = spec.name if isinstance(given, DataFrame) else str(given), None
    with _explained(f"{label} could not be read"):
        if isinstance(given, DataFrame):
            frame = given
        elif label.startswith(CATALOG):
            frame = spark.table(label.removeprefix(CATALOG))
        else:
            folder = locate(given, spark)
            refuse_unreadable(folder)
            frame, files = spark.read.parquet(folder.pattern), folder.listing()
    if where:
        with _explained(f"{spec.flag}-where {where!r} cannot be applied to {label}"):
            frame = frame.where(where)
    refuse_twin_columns(frame.columns, label)
    kinds = {field.name: field.dataType for field in frame.schema}
    numeric = {name: isinstance(kind, types.NumericType) for name, kind in kinds.items()}
    columns = match_columns(spec, numeric, chosen, label)
    # Numbered names are safe from dots, backticks and Spark's blindness to case.
    numbered = {name: f"c{place}" for place, name in enumerate(kinds)}
    vectors = {role.name for role in spec.roles if role.kind == "vector"}

    def select(role: str, names: list[str]) -> Column:
        column = functions.col(numbered[names[0]])
        if role in vectors and numeric[names[0]]:
            return functions.struct(*(numbered[name] for name in names))
        if isinstance(kinds[names[0]], types.UserDefinedType):
            return functions.unwrap_udt(column)
        return column

    frame = frame.toDF(*numbered.values())
    frame = frame.select(*(select(role, names).alias(role) for role, names in columns.items()))
    with _explained(f"{label} could not be read"):
        rows = count_rows(frame)
        widths = {role: _width(frame, role) for role in vectors & set(columns)} if rows else {}
    size = 8 * rows * sum(widths.get(role, 1) for role in columns)
    return Source(spec, label, frame, columns, rows, size, files)


def _width(frame: DataFrame, role: str) -> int:
    """How many numbers a vector holds, judged by the first few."""

    def count(value: Any) -> int:
        return sum(map(count, value)) if isinstance(value, list | tuple) else 1

    first = frame.select(role).head(8)
    return 1 + count(first) // len(first)


@contextmanager
def _explained(problem: str) -> Iterator[None]:
    try:
        yield
    except (PySparkException, Py4JJavaError) as error:
        cause = error.java_exception.getMessage() if isinstance(error, Py4JJavaError) else error
        raise InputError(f"{problem}: {str(cause).strip().splitlines()[0][:500]}") from None
