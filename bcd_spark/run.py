"""What a job's `fit` function is given, and what it gives back."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from bcd_spark.engine.steps import Out, Part, Runner, Shards
from bcd_spark.options import Settings
from bcd_spark.report.sections import Section
from bcd_spark.tables.checks import REJECTED, Address
from bcd_spark.tables.load import Loaded, load
from bcd_spark.tables.source import Source

log = logging.getLogger("bcd_spark")


@dataclass(frozen=True, eq=False)
class Findings:
    tables: Mapping[str, Shards | pa.Table]  # an Arrow table in each block, or one small one
    metrics: Mapping[str, Any]
    iterations: int = 0
    converged: bool = True
    resolved: Mapping[str, Any] = field(default_factory=dict)  # settings that the job chose
    sections: Sequence[Section] = ()  # of the report
    details: Mapping[str, Any] = field(default_factory=dict)  # more keys for run.json
    notes: Sequence[str] = ()  # what the user should know; shown in the summary and the report


class Run:
    def __init__(
        self,
        runner: Runner,
        settings: Settings,
        sources: Mapping[str, Source],
        earlier: Mapping[str, Mapping[str, Any]],
    ) -> None:
        self.runner = runner
        self.sources = sources  # the tables that were given, by name
        self.earlier = earlier  # the run.json of each earlier run that was given, by name
        self.inputs: dict[str, dict[str, Any]] = {}
        self.read_seconds = 0.0
        self._settings = settings
        self._rejected: dict[str, Shards] = {}

    def load(self, name: str, by: Address) -> Loaded:
        """Read and check a table, and send each row to the block that owns its `by` column."""
        started, source = time.perf_counter(), self.sources[name]
        spent = sum(self.inputs[other]["rejected"] for other in self._rejected if other != name)
        budget = self._settings.max_bad_rows - spent
        loaded = load(self.runner, source, by, self._settings.seed, budget)
        self.inputs[name] = {
            "source": source.label,
            "columns": {role: ",".join(names) for role, names in source.columns.items()},
            "read": source.rows,
            "merged": 0,
            "dropped": source.rows - loaded.count,
            "rejected": loaded.rejected_count,
        }
        if loaded.rejected_count:
            self._rejected[name] = loaded.rejected
        self.read_seconds += time.perf_counter() - started
        self.progress(f"Read {source.rows:,} rows of {name}")
        return loaded

    def count(self, name: str, *, merged: int = 0, dropped: int = 0) -> None:
        """Record rows of a table that the job folded into others or left out."""
        self.inputs[name]["merged"] += int(merged)
        self.inputs[name]["dropped"] += int(dropped)

    def progress(self, message: str, done: int | None = None, total: int | None = None) -> None:
        """A line for the log, which on a terminal moves the bar to `done` of `total`."""
        log.info("%s", message, extra={"done": done, "total": total})

    def rejected(self) -> Shards | None:
        """The bad rows of all tables, if there were any."""
        return self.runner.step(_gather, *self._rejected.values()).table if self._rejected else None


def _gather(part: Part, *inboxes: list[pa.Table]) -> Out:
    tables = [table for inbox in inboxes for table in inbox]
    return Out(table=pa.concat_tables([REJECTED.empty_table(), *tables]))
