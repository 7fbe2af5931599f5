"""The report's sections on tonight's checks and on the nights that led to it.

Each run carries the trend on from the live one, so pruning takes nothing from it.
"""

from collections.abc import Mapping, Sequence
from datetime import date
from math import nan
from typing import Any

from bcd_spark.report.sections import Curve, Listing, Note, Section
from bcd_spark.report.wording import name

NIGHTS = 120
# Each chart's title and caption, and the metrics that it draws if the runs have them.
_CHARTS = {
    "Quality by night": (
        "The probe's score on pairs that it has never seen, and the score on any test table.",
        ("held_out_ndcg", "ndcg", "held_out_rmse", "rmse"),
    ),
    "Coverage by night": ("The share of the items on offer that are in some list.", ("coverage",)),
    "Change by night": (
        "The share of lists that gained or lost an item, and of entries that were replaced.",
        ("lists_changed", "entries_replaced"),
    ),
    "Predictions by night": (
        "The day's new ratings, and those of them that were in the lists of the night before.",
        ("new_ratings", "new_ratings_predicted"),
    ),
}
_METRICS = [metric for _, metrics in _CHARTS.values() for metric in metrics]

Point = dict[str, Any]


def extended(trend: Sequence[Point], record: Mapping[str, Any]) -> list[Point]:
    """The live run's trend, and then this run."""
    night, metrics = record["refresh"], record["metrics"]
    point = {"date": night["date"], "start": night.get("start")}
    return [*trend, point | {key: metrics[key] for key in _METRICS if key in metrics}][-NIGHTS:]


def failures(night: Mapping[str, Any]) -> str:
    """Which checks failed, and by how much."""
    failed = [check for check in night["checks"] if not check["passed"]]
    return " ".join(f"Check '{check['name']}' failed: {check['finding']}." for check in failed)


def sections(night: Mapping[str, Any]) -> list[Section]:
    found: list[Section] = []
    if night["verdict"] != "passed":
        found.append(Note(night["verdict"].capitalize(), failures(night), warning=True))
    if "start" in night:
        found.append(Note(f"Run {night['id']}", f"A {night['start']} start: {night['reason']}."))
    columns = {"name": "check", "before": "live run", "now": "tonight", "least": "least allowed"}
    rows = [[*map(check.get, columns), check["passed"]] for check in night["checks"]]
    caption = "A run goes live only if it passes all of these."
    found.append(Listing("Checks", caption, [*columns.values(), "passed"], rows))
    return [*found, *_charts(night["trend"]), _table(night["trend"])]


def _charts(trend: Sequence[Point]) -> list[Section]:
    days = [date.fromisoformat(point["date"]).toordinal() for point in trend]
    x, axis = [day - days[0] for day in days], f"days from {trend[0]['date']}"
    return [
        Curve(title, caption, lines, x, axis)
        for title, (caption, metrics) in _CHARTS.items()
        if (lines := {name(key): _line(trend, key) for key in _recorded(trend, metrics)})
    ]


def _line(trend: Sequence[Point], key: str) -> list[float]:
    return [nan if point.get(key) is None else point[key] for point in trend]


def _table(trend: Sequence[Point]) -> Section:
    keys = ["date", "start", *_recorded(trend, _METRICS)]
    rows = [list(map(point.get, keys)) for point in reversed(trend)]
    return Listing("Nights", "Tonight, then the runs that were live.", list(map(name, keys)), rows)


def _recorded(trend: Sequence[Point], keys: Sequence[str]) -> list[str]:
    return [key for key in keys if any(point.get(key) is not None for point in trend)]
