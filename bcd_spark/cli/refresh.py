"""The `refresh` command: a job that publishes to a store, in place of an output folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from bcd_spark.cli.command import Command, Given
from bcd_spark.cli.console import print_estimate, print_summary, show_progress
from bcd_spark.cli.jobs import job_command
from bcd_spark.cli.session import SessionOptions, spark_session
from bcd_spark.options import options_of
from bcd_spark.recommend.refresh.settings import REFRESH as JOB
from bcd_spark.store.options import StoreOptions
from bcd_spark.tables.roles import CATALOG

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from bcd_spark.api.refresh import Refreshed

_ENDINGS = {
    "live": "is live",
    "held back": "is held back",
    "rolled back": "stays rolled back; --force makes it again",
    "backfill": "is a backfill, and {live} stays live",
}


@contextmanager
def _session(given: Given) -> Iterator["SparkSession"]:
    """Mistakes that need no data are reported before Spark takes seconds to start."""
    from bcd_spark.api.inputs import require_inputs

    options = StoreOptions.pick(given)
    if not options.rollback:
        require_inputs(JOB, given)
        JOB.settings.pick(given)
    tables = any(given.get(spec.name, "").startswith(CATALOG) for spec in JOB.tables)
    catalog = tables or options.rollback or options.publish_view is not None
    with spark_session(JOB.name, SessionOptions.pick(given), catalog) as spark:
        yield spark


def _refresh(given: Given) -> None:
    from bcd_spark.api.refresh import refresh_store
    from bcd_spark.engine.storage import locate
    from bcd_spark.store.runs import Store

    with _session(given) as spark:
        with show_progress():
            outcome = refresh_store(given, spark)
        if outcome.made:
            print_summary(outcome.record, Store(locate(given["store"], spark)).runs / outcome.run)
    _print_outcome(outcome, given.get("rollback", False))
    outcome.raise_if_held_back()


def _print_outcome(outcome: "Refreshed", rollback: bool) -> None:
    from bcd_spark.recommend.refresh.trend import failures

    night = outcome.record["refresh"]
    if not outcome.made:
        what = "rolled back" if rollback else "nothing to do, as this date's inputs are unchanged"
        print(f"refresh: {what}")
    elif "start" in night:
        print(f"  start: {night['start']}, {night['reason']}")
    if night["verdict"] == "forced":
        print(f"  forced: {failures(night)}")
    if outcome.pruned:
        print(f"  pruned: {', '.join(outcome.pruned)}")
    ending = _ENDINGS.get(outcome.state, "is not live: {live} has taken its place")
    print(f"  run {outcome.run} {ending.format(live=outcome.live)}")


def _rehearse(given: Given) -> None:
    from bcd_spark.api.refresh import view_to_publish
    from bcd_spark.api.rehearsal import rehearse
    from bcd_spark.api.tonight import Tonight
    from bcd_spark.engine.storage import locate
    from bcd_spark.store.runs import Store

    with _session(given) as spark:
        options = StoreOptions.pick(given)
        store = Store(locate(options.store, spark))
        view_to_publish(store, options, spark)
        if options.rollback:
            run = store.require_fallback(store.history())
            store.folder.require_writable("--store")
            print(f"refresh: dry run. A rollback would make {run} live.")
            return
        tonight = Tonight(store, given, spark)
        beside = store.work if store.exists() else store.folder
        print_estimate(JOB.name, rehearse(JOB, given, spark, beside), store.folder)
        kind = "a backfill behind" if tonight.backfill else "checked against"
        role = f"{kind} {tonight.live}" if tonight.live else "the store's first"
        print(f"  the run for {tonight.day} would be {role}")


_GROUPS = {**job_command(JOB).groups, "output": options_of(StoreOptions)}
REFRESH = Command(JOB.name, JOB.summary, _GROUPS, _refresh, rehearse=_rehearse)
