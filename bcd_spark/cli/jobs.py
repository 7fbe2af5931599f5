"""A job as a command: read its tables, run it, publish the result."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from bcd_spark.cli.command import Command, Given, text_option
from bcd_spark.cli.session import SessionOptions, spark_session
from bcd_spark.errors import InputError
from bcd_spark.job import Job
from bcd_spark.options import Checked, Option, Settings, option, options_of

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@dataclass(frozen=True, kw_only=True)
class OutputOptions(Checked):
    output: str = option("", "The folder for the tables, report.html and run.json. Required.")
    overwrite: bool = option(False, "Replace an earlier run there, once the new one is complete.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.output:
            raise InputError("--output is missing. Give a new or empty folder for the result.")


def job_command(job: Job) -> Command:
    shared = {item.name for item in options_of(Settings)}
    options = options_of(job.settings)
    groups = {
        "inputs": input_options(job),
        "output": options_of(OutputOptions),
        "method": [item for item in options if item.name not in shared],
        "running": [
            *(item for item in options if item.name in shared),
            *options_of(SessionOptions),
        ],
    }
    return Command(job.name, job.summary, groups, partial(_start, job))


def input_options(job: Job) -> list[Option]:
    found = []
    for spec in job.tables:
        roles = ", ".join(role.name + "?" * (not role.required) for role in spec.roles)
        found += [
            text_option(spec.name, f"{spec.help} ({roles}).{' Required.' * spec.required}"),
            text_option(f"{spec.name}_columns", "Its columns, in that order.", tuple[str, ...]),
            text_option(f"{spec.name}_where", "Read only the rows that match this SQL."),
        ]
    return found + [text_option(r.name, f"{r.help}.{' Required.' * r.required}") for r in job.runs]


def _start(job: Job, given: Given) -> None:
    from bcd_spark.api.inputs import require_inputs

    # Mistakes that need no data are reported before Spark takes seconds to start.
    require_inputs(job, given)
    job.settings.pick(given)
    OutputOptions.pick(given)
    with spark_session(job.name, SessionOptions.pick(given)) as spark:
        run_job(job, given, spark)


def run_job(job: Job, given: Given, spark: "SparkSession") -> None:
    from bcd_spark.api.execute import execute
    from bcd_spark.cli.console import print_summary, show_progress
    from bcd_spark.engine.storage import locate
    from bcd_spark.tables.publish import check_output
    from bcd_spark.tables.spark_sources import CATALOG

    options = OutputOptions.pick(given)
    output = locate(options.output, spark)
    paths = [
        given.get(name) for name in (*(s.name for s in job.tables), *(r.name for r in job.runs))
    ]
    inputs = [locate(path, spark) for path in paths if path and not path.startswith(CATALOG)]
    check_output(output, options.overwrite, inputs)
    with show_progress(), execute(job, given, spark, output) as result:
        result.save(output, options.overwrite)
    print_summary(result.record, output)
