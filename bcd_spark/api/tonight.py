"""Makes one night's run in a store, unless the store has it already."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from bcd_spark import __version__
from bcd_spark.api.execute import execute
from bcd_spark.api.inputs import require_inputs
from bcd_spark.api.result import Result
from bcd_spark.engine.storage import Folder, locate
from bcd_spark.errors import InputError
from bcd_spark.recommend.refresh import trend
from bcd_spark.recommend.refresh.settings import NIGHT, PROBE, REFRESH, SEEDS, RefreshSettings
from bcd_spark.store.claims import claimed, day_of, new_id
from bcd_spark.store.options import StoreOptions
from bcd_spark.store.runs import Store
from bcd_spark.tables.arrow_sources import is_path
from bcd_spark.tables.files import find_files
from bcd_spark.tables.publish import RECORD
from bcd_spark.tables.roles import CATALOG

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# Settings that say how a run is made, and not what it is.
_INCIDENTAL = ("placement", "blocks", "scratch", "checkpoint_every", "force")


class Tonight:
    """A refresh that is about to run, and the store as it stands at that moment."""

    def __init__(
        self, store: Store, given: Mapping[str, Any], spark: "SparkSession | None"
    ) -> None:
        require_inputs(REFRESH, given)
        self._store, self._given, self._spark = store, given, spark
        self._settings = RefreshSettings.pick(given)
        tables = {spec.name: given.get(spec.name) for spec in REFRESH.tables}
        self._paths = {name: self._path(t) for name, t in tables.items() if t is not None}
        self._check_store()
        self._history = store.history()
        self.live = next(reversed(self._history.values()), None)
        live_day = day_of(self.live) if self.live else ""
        # Without --date a run has every rating, so it is the newest in any time zone.
        self.day = self._settings.date or max(datetime.now(UTC).date().isoformat(), live_day)
        self.backfill = self.day < live_day

    def run(self) -> tuple[str, bool]:
        """The id of tonight's run, and whether it had to be made."""
        asked, files = self._asked(), self._files()
        earlier = self._same_night(asked)
        for night in earlier:
            if files is not None and files == night["files"]:
                return night["id"], False
        # Tables and frames have no files to compare, and files can be rewritten with the same rows.
        done = {night["digest"]: night["id"] for night in reversed(earlier)}
        store, run = self._store, new_id(self.day)
        store.create()
        with claimed(store.work / run):
            given = {**self._given, **self._starting_points(), "done": tuple(done)}
            given["scratch"] = self._settings.scratch or (store.work / run).uri
            with execute(NIGHT, given, self._spark) as result:
                night = result.record["refresh"]
                if night["digest"] in done:
                    return done[night["digest"]], False
                self._describe(
                    result, {"id": run, "asked": asked, "files": files}, given.get("live")
                )
                result.save(store.runs / run)
            if night["verdict"] != "held back" and not self.backfill:
                store.promote(run, self._history)
        return run, True

    def _path(self, table: Any) -> Folder | None:
        in_files = is_path(table) and not str(table).startswith(CATALOG)
        return locate(table, self._spark) if in_files else None

    def _check_store(self) -> None:
        folder = self._store.folder
        for path in filter(None, self._paths.values()):
            if path.holds(folder):
                raise InputError(f"{folder} lies inside the input {path}. Choose another --store.")
        if folder.exists() and (not folder.is_folder() or (folder / RECORD).exists()):
            raise InputError(
                f"{folder} is a file or a single run. Give --store a folder of its own."
            )
        folder.require_writable("--store")

    def _asked(self) -> str:
        settings = {k: v for k, v in asdict(self._settings).items() if k not in _INCIDENTAL}
        selection = {k: v for k, v in self._given.items() if k.endswith(("_columns", "_where"))}
        return _fingerprint([__version__, settings, selection, sorted(self._paths)])

    def _files(self) -> str | None:
        """The inputs' names, sizes and times, if all of them are files."""
        listings = {name: find_files(path).listing for name, path in self._paths.items() if path}
        return _fingerprint(listings) if len(listings) == len(self._paths) else None

    def _same_night(self, asked: str) -> list[dict[str, Any]]:
        """The runs, newest first, that could stand for tonight's if their inputs were the same."""
        store, found = self._store, []
        for run in reversed(store.ids()):
            if day_of(run) == self.day and store.is_finished(run):
                night = store.record(run)["refresh"]
                if night["asked"] == asked and self._stands(night):
                    found.append(night)
        return found

    def _stands(self, night: Mapping[str, Any]) -> bool:
        """Whether a rerun should leave things as this run left them."""
        match self._store.state(night["id"], self._history):
            case "live":
                return True
            case "held back":
                return not self._settings.force and night["baseline"] == self._baseline
            case "rolled back":  # a scheduler's retry must not undo the rollback
                return not self._settings.force
            case _:
                return self.backfill

    @property
    def _baseline(self) -> str | None:
        """The run to start from and to compare with. To a backfill, the live one is the future."""
        return None if self.backfill else self.live

    def _starting_points(self) -> dict[str, Result | None]:
        points: dict[str, Result | None] = {s.name: None for s in SEEDS if self.live}
        if self._baseline is None:
            return points
        folder, record = self._store.runs / self._baseline, self._store.record(self._baseline)
        tables = {name: folder / name for name in record["tables"]}
        points["live"] = Result(tables, record)
        if probe := {s.name: t for s in PROBE.tables if (t := tables.get(f"probe_{s.name}"))}:
            points["probe"] = Result(probe, record)
        return points

    def _describe(self, result: Result, marks: Mapping[str, Any], live: Result | None) -> None:
        """Add what only the store knows to the run's record and report."""
        record, night = result.record, result.record["refresh"]
        night |= {**marks, "date": self.day, "backfill": self.backfill, "baseline": self._baseline}
        night["trend"] = trend.extended(live.record["refresh"]["trend"] if live else [], record)
        result.sections = [*trend.sections(night), *result.sections]
        del record["settings"]["done"]
        record["settings"] |= asdict(StoreOptions.pick(self._given))
        record["settings"]["scratch"] = self._settings.scratch
        ours = ("live.", "probe.")
        record["inputs"] = {n: t for n, t in record["inputs"].items() if not n.startswith(ours)}
        if self.day > (datetime.now(UTC) + timedelta(days=1)).date().isoformat():
            record["notes"].append(
                f"{self.day} lies in the future. While this run is live, a run with an earlier "
                "--date is a backfill and does not go live."
            )
        view = live and live.settings["publish_view"]
        if view and view != record["settings"]["publish_view"]:
            record["notes"].append(f"The view {view} no longer follows the live run.")


def _fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
