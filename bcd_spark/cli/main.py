"""Picks the command, runs it, and turns its outcome into an exit status."""

import argparse
import pkgutil
import sys
from collections.abc import Sequence

from bcd_spark import __version__
from bcd_spark.cli.command import Command
from bcd_spark.errors import InputError
from bcd_spark.job import Job

# Each is a Job or a Command, in a module that imports nothing heavy.
COMMANDS = [
    "bcd_spark.communities.settings:COMMUNITIES",
    "bcd_spark.cli.generate:GENERATE",
    "bcd_spark.cli.demo:DEMO",
]


def commands() -> list[Command]:
    from bcd_spark.cli.jobs import job_command

    found = map(pkgutil.resolve_name, COMMANDS)
    return [job_command(item) if isinstance(item, Job) else item for item in found]


def main(arguments: Sequence[str] | None = None) -> None:
    """Return on success, since YARN takes any exit for a failure. Otherwise exit with 1, 2 or 3."""
    parser = argparse.ArgumentParser(
        prog="bcd-spark", description="Communities, recommendations and node classes on Spark."
    )
    parser.add_argument("--version", action="version", version=__version__)
    choices = parser.add_subparsers(metavar="COMMAND", required=True)
    for command in commands():
        command.register(choices)
    given = vars(parser.parse_args(arguments))
    try:
        given.pop("command").start(given)
    except (InputError, OSError) as error:
        print(f"bcd-spark: {error}", file=sys.stderr)
        sys.exit(getattr(error, "exit_status", 1))


def submit(job: str) -> None:
    """The whole of a script in jobs/."""
    main([job, *sys.argv[1:]])
