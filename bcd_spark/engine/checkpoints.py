"""Keeps what a killed run needs in order to resume.

A checkpoint is the values still in use, as Parquet; the reports of all steps so far; and, last of
all, a manifest. To resume, the method runs again from its first line. Each step that the journal
covers returns its recorded report at once, and the first one beyond it reads the saved values.
So no method has any code for checkpoints.
"""

import json
import logging
from dataclasses import dataclass

import numpy as np
from pyspark.sql import DataFrame, SparkSession

from bcd_spark.engine.codec import decode, pack
from bcd_spark.engine.frames import Slot
from bcd_spark.engine.storage import Folder, write_frame
from bcd_spark.errors import InputError

log = logging.getLogger(__name__)

# Reports wait on the driver until the next checkpoint, which comes early if they reach this size.
JOURNAL_BYTES = 128 << 20
# Frames are large and hardly compress, and a reader holds a whole row group of them.
PARQUET_OPTIONS = {
    "compression": "none",
    "parquet.enable.dictionary": "false",
    "parquet.block.size": str(32 << 20),
    "parquet.page.size.row.check.min": "8",
}


@dataclass(frozen=True)
class Entry:
    function: str
    reports: list[bytes]


class Checkpoints:
    def __init__(
        self, spark: SparkSession, folder: Folder, every: int, fingerprint: str, blocks: int
    ) -> None:
        """Take over `folder`. What it holds is resumed if its fingerprint matches, else deleted."""
        self._spark, self._folder, self._every = spark, folder, every
        self._spared = False
        self._pending: list[Entry] = []
        self._replayed: dict[int, Entry] = {}
        self._manifest = {"fingerprint": fingerprint, "blocks": blocks, "journals": [0]}
        self.folders: dict[str, list[Slot]] = {}
        manifests = sorted(name for name in folder.names() if name.startswith("manifest-"))
        found = json.loads((folder / manifests[-1]).read()) if manifests else {}
        if found.get("fingerprint") == fingerprint:
            self.folders = {
                name: [(step, channel) for step, channel in slots]
                for name, slots in found.pop("folders").items()
            }
            self._manifest = found
            log.info("Resuming from the checkpoint after superstep %d", self._journals[-1])
        else:
            self.remove()

    @property
    def blocks(self) -> int:
        """The block count, which a resumed run takes from its checkpoint."""
        return self._manifest["blocks"]  # type: ignore[return-value]

    @property
    def _journals(self) -> list[int]:
        """The step count at each checkpoint, after a leading 0."""
        return self._manifest["journals"]  # type: ignore[return-value]

    @property
    def due(self) -> bool:
        size = sum(len(report) for entry in self._pending for report in entry.reports)
        return len(self._pending) >= self._every or size >= JOURNAL_BYTES

    def replay(self, number: int, function: str) -> list[bytes] | None:
        """The recorded reports of this step, or None if it has yet to run."""
        if number >= self._journals[-1]:
            return None
        if number not in self._replayed:
            end = next(steps for steps in self._journals if steps > number)
            entries = decode((self._folder / f"journal-{end:08}").read())
            self._replayed = {
                number + i: Entry(name, [report.tobytes() for report in reports])
                for i, (name, reports) in enumerate(entries)
            }
        entry = self._replayed.pop(number)
        if entry.function != function:
            raise InputError(
                f"The checkpoint in {self._folder} was not made by this program, and has been "
                "removed. Run the command again."
            )
        return entry.reports

    def record(self, entry: Entry) -> None:
        self._pending.append(entry)

    def save(self, frames: DataFrame, slots: list[Slot], kept: set[str]) -> None:
        """Add a checkpoint of `frames`, and delete the older values that are not `kept`."""
        steps = self._journals[-1] + len(self._pending)
        name = f"values-{steps:08}"
        write_frame(frames, self._folder / name, **PARQUET_OPTIONS)
        journal = [
            (entry.function, [np.frombuffer(report, np.uint8) for report in entry.reports])
            for entry in self._pending
        ]
        (self._folder / f"journal-{steps:08}").write(pack(journal))
        self._pending = []
        self._journals.append(steps)
        self.folders = {old: self.folders[old] for old in sorted(kept)} | {name: slots}
        manifest = f"manifest-{steps:08}.json"
        (self._folder / manifest).write_whole(
            json.dumps(self._manifest | {"folders": self.folders}).encode()
        )
        for old in self._folder.names():
            if old.startswith(("values-", "manifest-")) and old not in (manifest, *self.folders):
                (self._folder / old).delete()
        log.info("Checkpoint after superstep %d", steps)

    def read(self, name: str) -> DataFrame:
        return self._spark.read.schema("value binary").parquet((self._folder / name).pattern)

    def spare(self) -> bool:
        """Let the last checkpoint outlive this run. Says whether there is one."""
        self._spared = self._journals[-1] > 0
        return self._spared

    def remove(self) -> None:
        if not self._spared:
            self._folder.delete()
