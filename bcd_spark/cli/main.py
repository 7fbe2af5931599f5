"""Picks the command, runs it, and turns its outcome into an exit status."""

import argparse
import pkgutil
import sys
import traceback
from collections.abc import Sequence
from contextlib import redirect_stderr, suppress
from typing import NoReturn

from bcd_spark import __version__
from bcd_spark.cli.command import Command, Given
from bcd_spark.cli.console import SubmitStderr, silence_pyspark
from bcd_spark.cli.session import submitted
from bcd_spark.cli.status import StatusFile
from bcd_spark.engine.failures import explained
from bcd_spark.errors import InputError
from bcd_spark.job import Job
from bcd_spark.options import reject_unknown

# Each is a Job or a Command, in a module that imports nothing heavy.
COMMANDS = [
    "bcd_spark.communities.settings:COMMUNITIES",
    "bcd_spark.recommend.settings:SCORE_TRUST",
    "bcd_spark.recommend.settings:TRAIN",
    "bcd_spark.recommend.settings:RECOMMEND",
    "bcd_spark.recommend.settings:PREDICT",
    "bcd_spark.cli.refresh:REFRESH",
    "bcd_spark.cli.store_status:STATUS",
    "bcd_spark.classify.settings:CLASSIFY",
    "bcd_spark.classify.settings:FRAUD",
    "bcd_spark.cli.generate:GENERATE",
    "bcd_spark.cli.demo:DEMO",
]


def commands(more: Sequence[Job] = ()) -> list[Command]:
    from bcd_spark.cli.jobs import job_command

    found = [*map(pkgutil.resolve_name, COMMANDS), *more]
    return [job_command(item) if isinstance(item, Job) else item for item in found]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def main(arguments: Sequence[str] | None = None, more: Sequence[Job] = ()) -> None:
    """Return on success, since YARN takes any exit for a failure. Otherwise exit with 1, 2 or 3."""
    silence_pyspark()
    status_file = None
    try:
        command, given = _parse(arguments, more)
        status_file = StatusFile(given)
        with explained():
            command.start(given)
        status_file.write(0, "done")
    except (Exception, KeyboardInterrupt) as error:
        status, message = getattr(error, "exit_status", 1), _message(error)
        print(f"bcd-spark: {message}", file=sys.stderr)
        with suppress(Exception):  # a failure to record a failure must not hide it
            (status_file or StatusFile(_salvage(arguments))).write(status, message)
        sys.exit(status)


def submit(job: str) -> None:
    """The whole of a script in jobs/."""
    with redirect_stderr(SubmitStderr() if submitted() else sys.stderr):
        main([job, *sys.argv[1:]])


def _parse(arguments: Sequence[str] | None, more: Sequence[Job]) -> tuple[Command, Given]:
    parser = _Parser(
        prog="bcd-spark", description="Communities, recommendations and node classes on Spark."
    )
    parser.add_argument("--version", action="version", version=__version__)
    choices = parser.add_subparsers(metavar="COMMAND", required=True)
    for command in commands(more):
        command.register(choices)
    flags, unknown = parser.parse_known_args(arguments)
    command = vars(flags).pop("command")
    if unknown:
        reject_unknown([unknown[0].split("=")[0]], command.flags, command.name)
        parser.error(f"unexpected {unknown[0]!r}")
    return command, command.complete(vars(flags))


def _salvage(arguments: Sequence[str] | None) -> Given:
    """What --status-file needs, from a command line that could not be parsed as a whole."""
    parser = _Parser(add_help=False, allow_abbrev=False, argument_default=argparse.SUPPRESS)
    for flag in ("--status-file", "--output", "--master"):
        parser.add_argument(flag)
    parser.add_argument("--conf", action="append")
    return vars(parser.parse_known_args(arguments)[0])


def _message(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        cause = "Interrupted."
    elif isinstance(error, MemoryError):
        cause = "The driver ran out of memory. Give it more, or use --placement cluster."
    elif isinstance(error, OSError) or hasattr(error, "exit_status"):
        cause = str(error)
    else:
        traceback.print_exception(error)
        cause = f"{type(error).__name__}: {error}"
    return " ".join([cause, *getattr(error, "__notes__", ())])
