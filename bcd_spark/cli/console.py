"""Progress on standard error, and a summary on standard output."""

import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from bcd_spark.engine.storage import Folder
from bcd_spark.tables.publish import REPORT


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
