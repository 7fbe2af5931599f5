"""The store's folders, and the numbered records that say which run is live.

    store.json      the format version
    runs/ID/        a run, which never changes once it has its run.json
    live/00000007   holds an id; the highest number counts
    work/ID/        the claim of a run that is being made

Hadoop cannot replace a file in one step, so a run goes live by a new record. The record is written
elsewhere and renamed into place, which fails if a rival has taken its number.
"""

import json
import re
import uuid
from contextlib import suppress
from typing import Any

from bcd_spark.engine.storage import Folder
from bcd_spark.errors import InputError
from bcd_spark.store.claims import ID, ids_in, is_active
from bcd_spark.tables.publish import RECORD, read_record

FORMAT = 1
MARK = "store.json"


class Store:
    def __init__(self, folder: Folder) -> None:
        """The folder need not be a store yet, but one in another format is refused."""
        self.folder = folder
        self.runs, self.work, self._live = folder / "runs", folder / "work", folder / "live"
        self._read: dict[int, str] = {}
        if not self.exists():
            return
        try:
            version = json.loads((folder / MARK).read())["format"]
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{folder / MARK} is not the mark of a store. Choose another --store."
            ) from None
        if version != FORMAT:
            raise InputError(
                f"{folder} is a store of format {version}, and this release reads format "
                f"{FORMAT}. Upgrade bcd-spark."
            )

    def exists(self) -> bool:
        return (self.folder / MARK).exists()

    def create(self) -> None:
        if not self.exists():
            with suppress(FileExistsError):
                (self.folder / MARK).write_whole(json.dumps({"format": FORMAT}).encode())

    def record(self, run: str) -> dict[str, Any]:
        return read_record(self.runs / run)

    def is_finished(self, run: str) -> bool:
        return (self.runs / run / RECORD).exists()

    def ids(self) -> list[str]:
        """Every run, finished or not, by day and then by start."""
        return sorted({*ids_in(self.runs), *ids_in(self.work)})

    def live(self) -> str | None:
        numbers = self._numbers()
        return self._id_in(numbers[-1]) if numbers else None

    def require_live(self) -> str:
        if (run := self.live()) is None:
            raise InputError(f"{self.folder} has no live run. Check the path, or refresh it first.")
        return run

    def history(self) -> dict[int, str]:
        """The run that each record made live, in order."""
        return {number: self._id_in(number) for number in self._numbers()}

    def fallback(self, history: dict[int, str]) -> str | None:
        """The run that a rollback would make live."""
        return next(filter(self.is_finished, reversed(standing(history)[:-1])), None)

    def state(self, run: str, history: dict[int, str]) -> str:
        if run in (good := standing(history)):
            return "live" if run == good[-1] else "was live"
        if run in history.values():
            return "rolled back"
        if is_active(self.work / run):
            return "running"
        if not self.is_finished(run):
            return "abandoned"
        night = self.record(run)["refresh"]
        if night["verdict"] == "held back":
            return "held back"
        return "backfill" if night["backfill"] else "never live"

    def promote(self, run: str, seen: dict[int, str]) -> bool:
        """Make a run live, unless a newer run or a rollback has come since the history `seen`."""
        while True:
            history = self.history()
            ids = list(history.values())
            if any(other > run or ids.count(other) > 1 for other in ids[len(seen) :]):
                return False
            with suppress(FileExistsError):
                self._add_record(history, run, self.work / run)
                return True

    def roll_back(self) -> str:
        history = self.history()
        run = self.require_fallback(history)
        try:
            self._add_record(history, run, self.work)
        except FileExistsError:
            raise InputError(
                "The live run changed during the rollback, so nothing was rolled back. "
                "See `bcd-spark status`, and run this again if it is still wanted."
            ) from None
        return run

    def require_fallback(self, history: dict[int, str]) -> str:
        if (run := self.fallback(history)) is None:
            raise InputError(
                f"{self.folder} holds no good run from before {self.require_live()}, "
                "so there is nothing to roll back to."
            )
        return run

    def _add_record(self, history: dict[int, str], run: str, drafts: Folder) -> None:
        draft = drafts / f"record-{uuid.uuid4().hex}"
        self._live.make()
        try:
            draft.write(run.encode())
            draft.rename(self._live / f"{max(history, default=0) + 1:08}")
        finally:
            draft.delete()

    def _numbers(self) -> list[int]:
        return [int(name) for name in self._live.names() if re.fullmatch(r"[0-9]{8}", name)]

    def _id_in(self, number: int) -> str:
        if number not in self._read:
            file = self._live / f"{number:08}"
            if not ID.fullmatch(run := file.read().decode(errors="replace").strip()):
                raise InputError(f"{file} should hold the id of a run, and does not. Remove it.")
            self._read[number] = run
        return self._read[number]


def standing(history: dict[int, str]) -> list[str]:
    """The runs that went live and were not rolled back. Only a rollback names a run again."""
    good: list[str] = []
    for run in history.values():
        good = good[: good.index(run) + 1] if run in good else [*good, run]
    return good
