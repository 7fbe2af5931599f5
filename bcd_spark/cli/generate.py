"""The `generate` command: writes synthetic inputs as a run folder."""

import pkgutil
import time
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

from bcd_spark import __version__
from bcd_spark.cli.command import Command, Given
from bcd_spark.cli.console import print_summary
from bcd_spark.cli.jobs import OutputOptions, check_destination
from bcd_spark.cli.session import SessionOptions, spark_session
from bcd_spark.generate.settings import KINDS
from bcd_spark.options import options_of

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def _start(kind: str, given: Given, dry: bool = False) -> None:
    KINDS[kind][0].pick(given)
    OutputOptions.pick(given)
    with spark_session("generate", SessionOptions.pick(given)) as spark:
        if dry:
            print(f"generate: dry run. {check_destination(given, spark)[0]} can be written.")
        else:
            generate(kind, given, spark)


def generate(kind: str, given: Given, spark: "SparkSession") -> None:
    from bcd_spark.api.result import Result, plain
    from bcd_spark.tables.publish import FORMAT

    started, settings = time.perf_counter(), KINDS[kind][0].pick(given)
    output, overwrite = check_destination(given, spark)
    tables = pkgutil.resolve_name(KINDS[kind][1])(settings)
    seconds = round(time.perf_counter() - started, 3)
    record = {
        "format": FORMAT,
        "job": "generate",
        "version": __version__,
        "settings": {"kind": kind, **asdict(settings)},
        "inputs": {},
        "tables": list(tables),
        "metrics": {f"{name}_rows": table.num_rows for name, table in tables.items()},
        "notes": [],
        "iterations": 0,
        "converged": True,
        "seconds": {"read": 0.0, "fit": seconds, "write": 0.0, "total": seconds},
    }
    result = Result(tables, plain(record), spark=spark)
    result.save(output, overwrite)
    print_summary(result.record, output)


def _command(kind: str) -> Command:
    settings = KINDS[kind][0]
    groups = {
        "output": options_of(OutputOptions),
        "sizes": options_of(settings),
        "running": options_of(SessionOptions),
    }
    run = partial(_start, kind)
    return Command(kind, settings.__doc__ or "", groups, run, rehearse=partial(run, dry=True))


GENERATE = Command(
    "generate", "Write synthetic inputs with known answers.", {}, None, list(map(_command, KINDS))
)
