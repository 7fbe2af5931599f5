"""The inputs and options of the `refresh` job."""

import datetime
import math
from dataclasses import dataclass, replace

from bcd_spark.errors import InputError
from bcd_spark.job import EarlierRun, Job
from bcd_spark.options import option
from bcd_spark.recommend.settings import PREVIOUS, RECOMMEND, RecommendSettings
from bcd_spark.tables.roles import ITEM, USER, Role, TableSpec


@dataclass(frozen=True, kw_only=True)
class RefreshSettings(RecommendSettings):
    date: str | None = option(
        None,
        "The run's day, as YYYY-MM-DD. Ratings timed after that day in UTC are left out. "
        "Default: today, with every rating.",
    )
    force: bool = option(False, "Go live even if a check fails.")
    cold: bool = option(False, "Choose the settings afresh, and fit from random factors.")
    retune_after: float = option(
        0.2, "Start cold once this share of the input has changed since the last time.", above=0
    )
    max_shrink: float = option(
        0.2, "The largest fall in rows, users, items or trust links.", least=0, most=1
    )
    max_lost_pairs: float = option(
        0.3, "The largest share of last night's user-item pairs that may be gone.", least=0, most=1
    )
    max_coverage_drop: float = option(
        0.5, "The largest fall in the users served and the items listed.", least=0, most=1
    )
    max_quality_drop: float = option(
        0.25, "The largest fall in the held-out score.", least=0, most=1
    )

    def __post_init__(self) -> None:
        if isinstance(self.date, datetime.date):
            object.__setattr__(self, "date", self.date.isoformat()[:10])
        super().__post_init__()
        if self.date is not None:
            try:
                object.__setattr__(self, "date", datetime.date.fromisoformat(self.date).isoformat())
            except ValueError:
                raise InputError(
                    f"--date is {self.date!r}, but must be a day such as 2025-01-31."
                ) from None

    @property
    def until(self) -> float | None:
        """The last instant of `date`, in seconds since 1970."""
        if self.date is None:
            return None
        midnight = datetime.datetime.fromisoformat(self.date).replace(tzinfo=datetime.UTC)
        return math.nextafter(midnight.timestamp() + 86_400, -math.inf)


@dataclass(frozen=True, kw_only=True)
class NightSettings(RefreshSettings):
    """The user's settings, and one that the store supplies."""

    done: tuple[str, ...] = option((), "Digests of inputs for which this night has a run already.")


SEEDS = (
    replace(PREVIOUS, help="A trained model to start from while no run is live"),
    replace(PREVIOUS, name="model", help="The same as --previous: a refresh always trains"),
)
REFRESH = Job(
    "refresh",
    "Retrain, check and publish tonight's recommendations in a store.",
    RefreshSettings,
    RECOMMEND.tables,
    "bcd_spark.recommend.refresh.night:refresh",
    SEEDS,
)

SAMPLE = TableSpec("ratings_sample", (USER, ITEM, Role("rating", "number")), "")
LISTS = TableSpec("recommendations", (USER, ITEM), "")
LIVE = EarlierRun("live", ("refresh",), (*PREVIOUS.tables, SAMPLE, LISTS), "the live run")
PROBE = EarlierRun("probe", ("refresh",), PREVIOUS.tables, "the live run's probe")
# The job as it is executed: the store adds the live run to the user's inputs.
NIGHT = replace(REFRESH, settings=NightSettings, runs=(*SEEDS, LIVE, PROBE))
