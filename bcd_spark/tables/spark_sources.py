"""Opens a table with Spark: a DataFrame, a catalog table, or files on any file system."""

from collections.abc import Collection, Sequence
from typing import Any
from urllib.parse import unquote

from pyspark.sql import Column, DataFrame, SparkSession, functions, types

from bcd_spark.engine.failures import explained
from bcd_spark.engine.jvm import count_rows
from bcd_spark.engine.storage import locate
from bcd_spark.tables.files import Files, find_files
from bcd_spark.tables.roles import CATALOG, Columns, TableSpec, match_columns
from bcd_spark.tables.source import Source, TextForm
from bcd_spark.tables.text import read_text


def open_spark(
    given: Any,
    spec: TableSpec,
    chosen: Sequence[str] | None,
    where: str | None,
    spark: SparkSession,
    form: TextForm,
) -> Source:
    label = spec.name if isinstance(given, DataFrame) else str(given)
    listing = None
    notes: tuple[str, ...] = ()
    filtered = f" with {spec.flag}-where {where!r}" if where else ""
    with explained(f"{label} could not be read{filtered}"):
        if isinstance(given, DataFrame):
            frame, columns = _by_role(given, spec, chosen, where, label)
        elif label.startswith(CATALOG):
            name = label.removeprefix(CATALOG)
            frame, columns = _by_role(spark.table(name), spec, chosen, where, label)
            listing = _table_listing(spark, name, frame)
        elif (files := find_files(locate(given, spark))).parquet:
            table, listing = _read_parquet(spark, files), files.listing
            frame, columns = _by_role(table, spec, chosen, where, label, files.partitions)
        else:
            frame, columns, notes = read_text(spark, files, spec, chosen, where, form, label)
            listing = files.listing
        rows = count_rows(frame)
        vectors = [role.name for role in spec.roles if role.kind == "vector" and rows]
        size = 8 * rows * sum(_width(frame, role) if role in vectors else 1 for role in columns)
    return Source(spec, label, frame, columns, rows, size, listing, notes)


def _table_listing(
    spark: SparkSession, name: str, frame: DataFrame
) -> list[tuple[str, int, int]] | None:
    """The files behind a catalog table, if they alone decide its rows, as a view's do not."""
    description = spark.sql("DESCRIBE TABLE EXTENDED IDENTIFIER(:name)", {"name": name})
    facts = {key: value.lower() for key, value, _ in description.collect()}
    hive = facts.get("Provider") == "hive" and "parquet" in facts.get("Serde Library", "")
    if not hive and facts.get("Provider") not in ("parquet", "orc"):
        return None
    folders = sorted({unquote(uri).rpartition("/")[0] for uri in frame.inputFiles()})
    return [file for folder in folders for file in locate(folder, spark).listing()]


def _read_parquet(spark: SparkSession, files: Files) -> DataFrame:
    paths = [root.pattern for root in files.roots]
    # By default one file's columns stand for all, and weights that only the others have are lost.
    reader = spark.read.options(mergeSchema=True, ignoreCorruptFiles=False)
    frame = reader.parquet(*paths)
    if not (padded := files.padded_partitions):
        return frame
    fields = [
        types.StructField(field.name, types.StringType()) if field.name in padded else field
        for field in frame.schema
    ]
    return reader.schema(types.StructType(fields)).parquet(*paths)


def _by_role(
    frame: DataFrame,
    spec: TableSpec,
    chosen: Sequence[str] | None,
    where: str | None,
    label: str,
    partitions: Collection[str] = (),
) -> tuple[DataFrame, Columns]:
    frame = frame.where(where) if where else frame
    kinds = {field.name: field.dataType for field in frame.schema}
    numeric = [(name, isinstance(kinds[name], types.NumericType)) for name in frame.columns]
    columns = match_columns(spec, numeric, chosen, label, partitions)
    # Numbered names are safe from dots, backticks and Spark's blindness to case.
    numbered = {name: f"c{place}" for place, name in enumerate(frame.columns)}
    vectors = {role.name for role in spec.roles if role.kind == "vector"}

    def select(role: str, names: list[str]) -> Column:
        column = functions.col(numbered[names[0]])
        if role in vectors and isinstance(kinds[names[0]], types.NumericType):
            return functions.struct(*(numbered[name] for name in names))
        if isinstance(kinds[names[0]], types.UserDefinedType):
            return functions.unwrap_udt(column)
        return column

    frame = frame.toDF(*(f"c{place}" for place in range(len(frame.columns))))
    return frame.select(
        *(select(role, names).alias(role) for role, names in columns.items())
    ), columns


def _width(frame: DataFrame, role: str) -> int:
    """How many numbers a vector holds, judged by the first few."""

    def count(value: Any) -> int:
        return sum(map(count, value)) if isinstance(value, list | tuple) else 1

    first = frame.select(role).head(8)
    return 1 + count(first) // len(first)
