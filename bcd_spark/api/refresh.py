"""The Python face of `refresh`: makes tonight's run in a store, and reads the live one."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from bcd_spark.api.inputs import session_of
from bcd_spark.api.tonight import Tonight
from bcd_spark.engine.failures import explained
from bcd_spark.engine.storage import locate
from bcd_spark.options import reject_unknown
from bcd_spark.recommend.refresh.settings import REFRESH
from bcd_spark.recommend.refresh.trend import failures
from bcd_spark.store.options import StoreOptions
from bcd_spark.store.pruning import prune
from bcd_spark.store.runs import Store
from bcd_spark.store.view import check_view, publish_view
from bcd_spark.tables.arrow_sources import read_parquet
from bcd_spark.tables.files import find_files

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@dataclass(frozen=True)
class Refreshed:
    """What a refresh did."""

    run: str  # the id of the run that it made, found or rolled back to
    state: str  # of that run, as `bcd-spark status` shows it
    made: bool  # False after a rerun with nothing to do, and after a rollback
    live: str | None
    record: dict[str, Any]  # the run's run.json
    pruned: tuple[str, ...] = ()

    @property
    def metrics(self) -> dict[str, Any]:
        return self.record["metrics"]

    def raise_if_held_back(self) -> None:
        if self.state == "held back":
            raise HeldBackError(self)


class HeldBackError(RuntimeError):
    """A check kept tonight's run from going live."""

    exit_status = 3

    def __init__(self, outcome: Refreshed) -> None:
        super().__init__(outcome)
        self.outcome = outcome

    def __str__(self) -> str:
        run, live, night = self.outcome.run, self.outcome.live, self.outcome.record["refresh"]
        stays = f"{live} stays live" if live else "no run is live"
        return (
            f"Run {run} is held back, and {stays}. {failures(night)} "
            "Mend the input, or add --force if the change is meant."
        )


def refresh(
    ratings: Any = None, *, spark: "SparkSession | None" = None, **options: Any
) -> Refreshed:
    """Retrain on `ratings`, check the result, and make it the live run of the folder `store`.

    Keywords are the options of the job. `spark` is needed only where no input is a DataFrame and
    a path is not local. Raises `HeldBackError` if a check fails.
    """
    reject_unknown(options, [*REFRESH.keywords, *(f.name for f in fields(StoreOptions))], "refresh")
    given = {"ratings": ratings, **options}
    outcome = refresh_store(given, spark or session_of(given))
    outcome.raise_if_held_back()
    return outcome


def current(store: "str | os.PathLike[str]", spark: "SparkSession | None" = None) -> Any:
    """The live `recommendations`: a DataFrame if a session is given, else an Arrow table.

    It is all of one run, whatever a refresh is doing. Call again to follow the next run.
    """
    opened = Store(locate(store, spark))
    folder = opened.runs / opened.require_live() / "recommendations"
    if spark is None:
        return read_parquet(find_files(folder), str(folder))
    return spark.read.parquet(folder.pattern)


def refresh_store(given: Mapping[str, Any], spark: "SparkSession | None") -> Refreshed:
    """`given` holds inputs and options by keyword. Being held back is an outcome like any other."""
    options = StoreOptions.pick(given)
    store = Store(locate(options.store, spark))
    view = view_to_publish(store, options, spark)
    with explained():
        if options.rollback:
            run, made = store.roll_back(), False
        else:
            run, made = Tonight(store, given, spark).run()
    outcome = Refreshed(
        run, store.state(run, store.history()), made, store.live(), store.record(run)
    )
    # Also after a rerun, which so completes a refresh that was killed here.
    if spark is not None and view is not None:
        publish_view(spark, view, store)
    if options.keep is None or options.rollback:
        return outcome
    return replace(outcome, pruned=tuple(prune(store, options.keep, spare=run)))


def view_to_publish(
    store: Store, options: StoreOptions, spark: "SparkSession | None"
) -> str | None:
    """A rollback also moves the view that the live run was published as."""
    view = options.publish_view
    if view is None and options.rollback and store.is_finished(live := store.require_live()):
        view = store.record(live)["settings"]["publish_view"]
    if view is not None:
        check_view(spark, view)
    return view
