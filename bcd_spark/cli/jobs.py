"""A job as a command: read its tables, run it, publish the result."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from bcd_spark.cli.command import Command, Given, text_option
from bcd_spark.cli.console import print_estimate, print_summary, show_progress
from bcd_spark.cli.session import SessionOptions, spark_session
from bcd_spark.errors import InputError
from bcd_spark.job import Job
from bcd_spark.options import Checked, Option, Settings, option, options_of
from bcd_spark.tables.roles import CATALOG

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from bcd_spark.engine.storage import Folder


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
    run, rehearse = (partial(_start, action, job) for action in (run_job, rehearse_job))
    return Command(job.name, job.summary, groups, run, rehearse=rehearse)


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


@contextmanager
def job_session(job: Job, given: Given) -> Iterator["SparkSession"]:
    """Mistakes that need no data are reported before Spark takes seconds to start."""
    from bcd_spark.api.inputs import require_inputs

    require_inputs(job, given)
    job.settings.pick(given)
    catalog = any(path.startswith(CATALOG) for path in _input_paths(job, given))
    with spark_session(job.name, SessionOptions.pick(given), catalog) as spark:
        yield spark


def check_destination(
    given: Given, spark: "SparkSession", job: Job | None = None
) -> tuple["Folder", bool]:
    """--output and --overwrite, once it is certain that a result could be published there."""
    from bcd_spark.engine.storage import locate
    from bcd_spark.tables.publish import check_output

    options = OutputOptions.pick(given)
    output = locate(options.output, spark)
    paths = (
        [path for path in _input_paths(job, given) if not path.startswith(CATALOG)] if job else []
    )
    check_output(output, options.overwrite, [locate(path, spark) for path in paths])
    if given.get("scratch") and output.holds(locate(given["scratch"], spark)):
        raise InputError(f"--scratch lies inside {output}. Put it beside that folder.")
    output.require_writable("--output")
    return output, options.overwrite


def run_job(job: Job, given: Given, spark: "SparkSession") -> None:
    from bcd_spark.api.execute import execute

    output, overwrite = check_destination(given, spark, job)
    with show_progress(), execute(job, given, spark, output) as result:
        result.save(output, overwrite)
    print_summary(result.record, output)


def rehearse_job(job: Job, given: Given, spark: "SparkSession") -> None:
    from bcd_spark.api.rehearsal import rehearse

    output, _ = check_destination(given, spark, job)
    print_estimate(job.name, rehearse(job, given, spark, output), output)


def _start(action: Callable[[Job, Given, "SparkSession"], None], job: Job, given: Given) -> None:
    OutputOptions.pick(given)
    with job_session(job, given) as spark:
        action(job, given, spark)


def _input_paths(job: Job, given: Given) -> list[str]:
    names = [*(spec.name for spec in job.tables), *(run.name for run in job.runs)]
    return [given[name] for name in names if given.get(name)]
