"""The checks that a run must pass before it goes live.

All but one compare a figure with the live run's. Such a check fails when the fall is beyond both
its limit and what chance would explain, so that small inputs raise no false alarms.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import sqrt

import numpy as np
import pyarrow as pa

from bcd_spark.engine.steps import Out, Part, Runner, Shards
from bcd_spark.options import flag
from bcd_spark.recommend.model import Factors, Model
from bcd_spark.recommend.refresh.probe import Quality
from bcd_spark.recommend.refresh.settings import RefreshSettings
from bcd_spark.report.wording import amount, name

COUNT_DEVIATIONS = 2  # of sqrt(n), by which a count of n may always fall
SCORE_DEVIATIONS = 3  # of a score's standard error
_COUNTED = {
    "rows": "rows of ratings",
    "users": "users with ratings",
    "items": "items with ratings",
    "links": "trust links",
    "served": "users served",
    "coverage": "items in some list",
}


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    finding: str
    before: float | None = None
    now: float | None = None
    least: float | None = None  # the lowest value that passes


def check_input(
    before: Mapping[str, int], now: Mapping[str, int], kept_pairs: int, settings: RefreshSettings
) -> list[Check]:
    what = "the live run's user-item pairs in the input"
    pairs = _fall("pairs", what, before["pairs"], kept_pairs, settings, "max_lost_pairs")
    return [*_counts(before, now, settings, "max_shrink"), pairs]


def check_coverage(
    before: Mapping[str, int], now: Mapping[str, int], settings: RefreshSettings
) -> list[Check]:
    return _counts(before, now, settings, "max_coverage_drop")


def check_quality(before: Quality, now: Quality, settings: RefreshSettings) -> Check:
    chance = SCORE_DEVIATIONS * max(before.error, now.error)
    what = name(now.name)
    return _fall("quality", what, before.value, now.value, settings, "max_quality_drop", chance)


def check_finite(runner: Runner, model: Model, lists: Shards) -> Check:
    """The factors count too, because a score that is NaN never gets into a list."""
    count = runner.step(_count_not_finite, model.users, model.items, lists).total
    return Check("finite", not count, f"{count:,} scores and factors are NaN or infinite")


def _counts(
    before: Mapping[str, int], now: Mapping[str, int], settings: RefreshSettings, option: str
) -> list[Check]:
    return [
        _fall(key, what, before[key], now[key], settings, option)
        for key, what in _COUNTED.items()
        if key in before and key in now
    ]


def _fall(
    key: str,
    what: str,
    before: float,
    now: float,
    settings: RefreshSettings,
    option: str,
    chance: float | None = None,
) -> Check:
    """`option` holds the limit. `chance` is a fall that means nothing, by default for a count."""
    limit = getattr(settings, option)
    chance = COUNT_DEVIATIONS * sqrt(before) if chance is None else chance
    least = before - max(limit * abs(before), chance)
    change = f" ({(now - before) / abs(before):+.1%})" if before else ""
    finding = (
        f"{what} went from {amount(before)} to {amount(now)}{change}; "
        f"{flag(option)} allows a fall of {limit:.0%}"
    )
    return Check(key, now >= least, finding, before, now, least)


def _count_not_finite(part: Part, users: Factors, items: Factors, lists: pa.Table) -> Out:
    arrays = users.vectors, users.biases, items.vectors, items.biases, lists["score"].to_numpy()
    return Out(sum(values.size - int(np.count_nonzero(np.isfinite(values))) for values in arrays))
