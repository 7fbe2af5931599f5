"""Runs a job: opens its inputs, starts a runner, fits, and records what happened."""

import pkgutil
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from bcd_spark import __version__
from bcd_spark.api.inputs import Inputs, open_inputs, session_of
from bcd_spark.api.placement import Placement, open_runner, place
from bcd_spark.api.result import Result, plain
from bcd_spark.engine.failures import explained
from bcd_spark.engine.steps import Shards
from bcd_spark.engine.storage import Folder
from bcd_spark.job import Job
from bcd_spark.options import Settings, reject_unknown
from bcd_spark.report.sections import Note
from bcd_spark.run import Findings, Run
from bcd_spark.tables.publish import FORMAT
from bcd_spark.tables.source import Source

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def call(job: Job, **given: Any) -> Result:
    """Run a job for a Python caller: DataFrames in give DataFrames out, all else Arrow tables."""
    reject_unknown(given, job.keywords, job.name)
    spark = session_of(given)
    result = execute(job, given, spark)
    if spark is not None:
        from bcd_spark.engine.spark import to_frame

        for name, table in result.tables.items():
            result.tables[name] = to_frame(table, spark) if isinstance(table, pa.Table) else table
    return result


def execute(
    job: Job, given: Mapping[str, Any], spark: "SparkSession | None", output: Folder | None = None
) -> Result:
    """`given` holds inputs and options by keyword. `output` only places the scratch."""
    started = time.perf_counter()
    settings = job.settings.pick(given)
    inputs, placement = prepare(job, given, settings, spark)
    opened = time.perf_counter() - started
    selection = {key: given[key] for key in sorted(given) if key.endswith(("_columns", "_where"))}
    with ExitStack() as storage:
        command = {"job": job.name, **selection}
        runner = storage.enter_context(
            open_runner(placement, settings, inputs, spark, output, command)
        )
        run = Run(runner, settings, inputs.sources, inputs.earlier)
        with explained():
            findings: Findings = pkgutil.resolve_name(job.fit)(run, settings)
            tables = dict(findings.tables)
            if (rejected := run.rejected()) is not None:
                tables["rejected"] = rejected
        notes = [*inputs.notes, *findings.notes]
        tables = {n: runner.export(t) if isinstance(t, Shards) else t for n, t in tables.items()}
        read, total = opened + run.read_seconds, time.perf_counter() - started
        seconds = {"read": read, "fit": total - read, "write": 0.0, "total": total}
        resolved = {"placement": placement.where, "blocks": runner.blocks, **findings.resolved}
        record = {
            "format": FORMAT,
            "job": job.name,
            "version": __version__,
            "settings": asdict(settings) | selection | resolved,
            "inputs": run.inputs,
            "tables": list(tables),
            "metrics": findings.metrics,
            "notes": notes,
            "iterations": findings.iterations,
            "converged": findings.converged,
            "seconds": {name: round(value, 3) for name, value in seconds.items()},
            "shuffled_bytes": runner.shuffled_bytes,
            **findings.details,
        }
        sections = [*(Note("Note", note, True) for note in notes), *findings.sections]
        # Arrow tables need nothing from the runner, so only DataFrames keep it open.
        kept = storage.pop_all() if runner.distributed else ExitStack()
        return Result(tables, plain(record), sections, spark, kept)


def prepare(
    job: Job, given: Mapping[str, Any], settings: Settings, spark: "SparkSession | None"
) -> tuple[Inputs, Placement]:
    """Open the inputs, and bring them to the driver if the supersteps are to run there."""
    inputs = open_inputs(job, given, spark)
    placement = place(settings, inputs, spark)
    if placement.where == "driver":
        collected = {name: _on_driver(source) for name, source in inputs.sources.items()}
        inputs = Inputs(collected, inputs.earlier)
    return inputs, placement


def _on_driver(source: Source) -> Source:
    if isinstance(source.table, pa.Table):
        return source
    from bcd_spark.engine.jvm import to_arrow

    with explained(f"{source.label} could not be read"):
        return replace(source, table=to_arrow(source.table))
