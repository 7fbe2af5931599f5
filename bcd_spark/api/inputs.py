"""Finds and opens everything that a job was given."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from bcd_spark.api.result import Result
from bcd_spark.engine.storage import locate
from bcd_spark.errors import InputError
from bcd_spark.job import EarlierRun, Job
from bcd_spark.options import Settings, flag
from bcd_spark.tables.arrow_sources import is_path, open_arrow
from bcd_spark.tables.publish import read_record
from bcd_spark.tables.roles import TableSpec
from bcd_spark.tables.source import Source, TextForm

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@dataclass(frozen=True, eq=False)
class Inputs:
    sources: dict[str, Source]
    earlier: dict[str, dict[str, Any]]

    @property
    def rows(self) -> int:
        return sum(source.rows for source in self.sources.values())

    @property
    def size(self) -> int:
        return sum(source.size for source in self.sources.values())

    @property
    def notes(self) -> list[str]:
        return [note for source in self.sources.values() for note in source.notes]


def require_inputs(job: Job, given: Mapping[str, Any]) -> None:
    wanted: list[TableSpec | EarlierRun] = [*job.tables, *job.runs]
    for item in wanted:
        if item.required and given.get(item.name) is None:
            raise InputError(f"{job.name} needs {flag(item.name)}: {item.help.lower()}.")


def open_inputs(job: Job, given: Mapping[str, Any], spark: "SparkSession | None") -> Inputs:
    require_inputs(job, given)
    sources, earlier = {}, {}
    form = TextForm(given.get("encoding", Settings.encoding), given.get("decimal"))
    for spec in job.tables:
        if (table := given.get(spec.name)) is not None:
            columns, where = given.get(f"{spec.name}_columns"), given.get(f"{spec.name}_where")
            columns = columns.split(",") if isinstance(columns, str) else columns
            sources[spec.name] = _open(table, spec, columns, where, spark, form)
    for run in job.runs:
        if given.get(run.name) is None:
            continue
        earlier[run.name], tables = _open_earlier(run, given[run.name], spark)
        for spec in run.tables:
            if spec.name in tables:
                name, columns = f"{run.name}.{spec.name}", [role.name for role in spec.roles]
                renamed = replace(spec, name=name)
                sources[name] = _open(tables[spec.name], renamed, columns, None, spark, form)
            elif spec.required:
                raise InputError(f"{flag(run.name)} has no {spec.name} table. It is {run.help}.")
    return Inputs(sources, earlier)


def session_of(given: Mapping[str, Any]) -> "SparkSession | None":
    """The session of the DataFrames among the inputs, if there are any."""
    for value in given.values():
        for table in value.tables.values() if isinstance(value, Result) else [value]:
            if _is_frame(table):
                if ".connect." in type(table).__module__:
                    raise InputError(
                        "Spark Connect sessions are not supported, because the jobs use RDDs. "
                        "Use a classic session; on Databricks, dedicated access mode."
                    )
                return table.sparkSession
    return None


def _is_frame(table: Any) -> bool:
    return type(table).__module__.startswith("pyspark.sql.")


def _open(
    table: Any,
    spec: TableSpec,
    columns: Any,
    where: str | None,
    spark: "SparkSession | None",
    form: TextForm,
) -> Source:
    if spark is not None and (is_path(table) or _is_frame(table)):
        from bcd_spark.tables.spark_sources import open_spark

        return open_spark(table, spec, columns, where, spark, form)
    if where:
        raise InputError(f"{spec.name}_where needs a Spark DataFrame. Filter the table first.")
    return open_arrow(table, spec, columns)


def _open_earlier(
    run: EarlierRun, given: Any, spark: "SparkSession | None"
) -> tuple[dict[str, Any], Mapping[str, Any]]:
    if isinstance(given, Result):
        record, tables = given.record, given.tables
    elif is_path(given):
        folder = locate(given, spark)
        record = read_record(folder)
        tables = {name: folder / name for name in record["tables"]}
    else:
        raise InputError(f"{run.name} must be a result or its folder, not {type(given).__name__}.")
    if record["job"] not in run.jobs:
        raise InputError(
            f"{flag(run.name)} is the output of {record['job']}. "
            f"It must be that of {' or '.join(run.jobs)}."
        )
    return record, tables
