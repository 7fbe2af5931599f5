"""Progress on standard error, and a summary on standard output."""

import io
import logging
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from bcd_spark.cli.session import SessionOptions, start_jvm
from bcd_spark.engine.storage import Folder

if TYPE_CHECKING:
    from bcd_spark.api.rehearsal import Estimate


class SubmitStderr(io.TextIOBase):
    """The standard error of spark-submit, which joins a script's own to its standard output."""

    def __init__(self) -> None:
        self._own, self._java = sys.stderr, None

    def write(self, text: str) -> int:
        from py4j.protocol import Py4JError

        try:
            stream = self._java or start_jvm(SessionOptions())[0].java.lang.System.err
            stream.print(text)
            self._java = stream
        except (Py4JError, ConnectionError):
            self._own.write(text)
        return len(text)


class _Bar(logging.Handler):
    def __init__(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        super().__init__()
        columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
        self.bar = Progress(*columns, console=Console(stderr=True), transient=True)
        self._task = self.bar.add_task("Starting", total=None)

    def emit(self, record: logging.LogRecord) -> None:
        done, total = getattr(record, "done", None), getattr(record, "total", None)
        self.bar.update(self._task, description=record.getMessage(), completed=done, total=total)


def silence_pyspark() -> None:
    """Call before PySpark is imported, which is when it starts to warn."""
    warnings.filterwarnings("ignore", module=r"pyspark\.")
    # py4j logs a lost JVM to the root, and PySpark logs SQL errors as JSON. We report both.
    if not logging.getLogger().handlers:
        logging.getLogger().addHandler(logging.NullHandler())
    for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        logging.getLogger(name).disabled = True


@contextmanager
def show_progress() -> Iterator[None]:
    """A bar on a terminal, and otherwise a line for each message."""
    log = logging.getLogger("bcd_spark")
    with ExitStack() as stack:
        handler: logging.Handler = logging.StreamHandler(sys.stderr)
        if sys.stderr.isatty():
            handler = _Bar()
            stack.enter_context(handler.bar)
        stack.callback(log.setLevel, log.level)
        stack.callback(log.removeHandler, handler)
        log.addHandler(handler)
        log.setLevel(log.level or logging.INFO)
        yield


def print_summary(record: Mapping[str, Any], output: Folder) -> None:
    from bcd_spark.tables.publish import REPORT

    ending = "converged" if record["converged"] else "did not converge"
    steps = f", {ending} in {record['iterations']} iterations" if record["iterations"] else ""
    print(f"{record['job']}: {record['seconds']['total']:.1f} s{steps}")
    for name, table in record["inputs"].items():
        columns = ", ".join(f"{role}={column}" for role, column in table["columns"].items())
        counts = [f"{table[k]:,} {k}" for k in ("merged", "dropped", "rejected") if table[k]]
        print(f"  {name} ({columns}): {table['read']:,} rows", *counts, sep=", ")
    for name, value in record["metrics"].items():
        if isinstance(value, int | float | str):
            print(f"  {name}: {value:.4f}" if isinstance(value, float) else f"  {name}: {value}")
    for note in record["notes"]:
        print(f"  note: {note}")
    print(f"  tables: {', '.join(record['tables'])} in {output}")
    print(f"  report: {output / REPORT}")


def print_estimate(job: str, estimate: "Estimate", output: Folder) -> None:
    from rich.filesize import decimal as size

    print(f"{job}: dry run. The inputs pass their checks, and {output} can be written.")
    for name, source in estimate.inputs.sources.items():
        found = estimate.surveys[name]
        columns = ", ".join(f"{role}={','.join(names)}" for role, names in source.columns.items())
        counts = [f"about {count:,} distinct {role}" for role, count in found.distinct.items()]
        bad = [f"{found.bad:,} to be rejected"] if found.bad else []
        print(f"  {name} ({columns}): {source.rows:,} rows", *bad, *counts, sep=", ")
    for note in estimate.inputs.notes:
        print(f"  note: {note}")
    print(f"  blocks: {estimate.placement.blocks}, on the {estimate.placement.where}")
    if estimate.placement.where == "driver":
        print(f"  memory: about {size(estimate.memory)} on the driver, outside the JVM's heap")
        print("  shuffle: none")
        return
    print(f"  memory: about {size(estimate.memory)} a task, in spark.executor.memoryOverhead")
    load, step = size(estimate.load_shuffle), size(estimate.step_shuffle)
    print(f"  shuffle: about {load} to build the blocks, then {step} a superstep")
