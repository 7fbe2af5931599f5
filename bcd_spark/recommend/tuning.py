"""Chooses the settings that the user left unset, by their score on held-out training pairs.

The search runs on the driver, on a bounded sample. Regularisation acts as a threshold on the
singular values of the fit, so it starts at a multiple of their `noise_level`. More data also lifts
more of the signal above the noise, and the best regularisation grows more slowly than that level:
from the sample to the whole, it is scaled by the square root of the ratio of their levels.
"""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from math import sqrt
from typing import Any

from bcd_spark.engine.local import LocalRunner
from bcd_spark.recommend.ratings import Ratings
from bcd_spark.recommend.sample import Sample, draw_sample
from bcd_spark.recommend.search import Point, Search
from bcd_spark.recommend.settings import DEFAULT_RANKS, FACTOR_REGS, TrainSettings
from bcd_spark.recommend.trials import METRICS, Trials
from bcd_spark.recommend.trust import Trust
from bcd_spark.run import Run

CHOSEN = (*FACTOR_REGS, "reg_biases", "confidence", "trust_weight", "link")
LEAST_RATINGS = 1_000  # with fewer, held-out scores are mostly noise, and the starting values stand
TRUST_WEIGHTS = (0.1, 0.5)
# A setting moves only for a relative gain above this, over the root of the number of held-out
# pairs. Smaller gains between near candidates are mostly chance.
CHANCE = {"ranking": 1.0, "rating": 0.02}
START_REG = 1.5
START_REG_BIASES = {"ranking": 100.0, "rating": 4.0}
USUAL_SLOPE = 0.2  # of the logistic function at a mean rating, for when no sample is drawn


@dataclass(frozen=True)
class Choice:
    settings: TrainSettings  # complete
    trials: list[dict[str, Any]]  # the settings and the held-out score of each candidate
    sampled: int  # how many ratings they were tried on


def choose(run: Run, ratings: Ratings, trust: Trust | None, given: TrainSettings) -> Choice:
    """Complete the settings. Nothing is read or fitted if they are complete already."""
    given, reg_biases = _with_defaults(given), START_REG_BIASES[given.objective]
    free = _unset(given, with_trust=trust is not None)
    if free == ["reg_biases"]:  # it matters too little to draw a sample for
        slope = USUAL_SLOPE if given.link == "logistic" else 1.0
        return Choice(_filled(given, reg_biases=_rounded(reg_biases * slope**2)), [], 0)
    if not free:
        return Choice(given, [], 0)
    links = trust.matrix if trust and given.trust_weight != 0 else None
    sample = draw_sample(run.runner, ratings, links, given.seed)
    space = _Space.of(given, free, ratings, sample)
    if sample.count < LEAST_RATINGS:
        return Choice(space.settings(space.start), [], 0)
    with closing(LocalRunner()) as runner:
        trials = Trials(runner, ratings, sample, given.seed)
        return _search(space, trials, sample, run.progress)


def _with_defaults(given: TrainSettings) -> TrainSettings:
    """Fill in what is never searched for."""
    given = _filled(given, rank=DEFAULT_RANKS[given.objective])
    if given.objective == "rating":
        return given
    return _filled(given, link="identity", reg_biases=START_REG_BIASES["ranking"])


def _unset(given: TrainSettings, *, with_trust: bool) -> list[str]:
    regs = [given.reg_users, given.reg_items, *([given.reg_trustees] if with_trust else [])]
    needed = {
        "reg": None in regs,
        "confidence": given.objective == "ranking",
        "reg_biases": given.biases,
        "link": True,
        "trust_weight": with_trust,
    }
    return [name for name in needed if needed[name] and getattr(given, name) is None]


@dataclass(frozen=True)
class _Space:
    """Turns a point of the search into settings for the whole input.

    A point's `reg` is a multiple of the noise, and it and `reg_biases` are as for no link. So a
    step in confidence or link leaves the regularisation about as strong as it was.
    """

    given: TrainSettings
    free: list[str]
    start: Point
    level: float  # of the noise, per unit of spread
    spread: float  # of the ratings, on [0, 1]
    slope: float  # of the logistic function, at their mean

    @staticmethod
    def of(given: TrainSettings, free: list[str], ratings: Ratings, sample: Sample) -> "_Space":
        start = {
            "reg": START_REG,
            "reg_biases": START_REG_BIASES[given.objective],
            # The sparser the choices, the more each must weigh against all the zeros.
            "confidence": min(max(0.4 / sqrt(sample.whole_density), 1.0), 40.0),
            "link": "identity",
            "trust_weight": 0.0,
        }
        unit = ratings.scale.to_unit(sample.ratings.edges.all_weights())
        mean, spread = (float(unit.mean()), float(unit.std())) if sample.count else (0.5, 0.5)
        level = sqrt(sample.whole_level * sample.level)
        return _Space(given, free, start, level, max(spread, 0.05), max(mean * (1 - mean), 0.05))

    def settings(self, point: Point) -> TrainSettings:
        given = _filled(self.given, link=point["link"])
        slope = self.slope if given.link == "logistic" else 1.0
        confidence = point["confidence"] if given.confidence is None else given.confidence
        noise = sqrt(1 + confidence) if given.objective == "ranking" else self.spread * slope
        values = {
            "reg": point["reg"] * noise * self.level,
            "reg_biases": point["reg_biases"] * slope**2,
            "confidence": confidence,
            "trust_weight": point["trust_weight"],
        }
        return _filled(given, **{k: _rounded(v) for k, v in values.items() if k in self.free})


def _search(
    space: _Space, trials: Trials, sample: Sample, progress: Callable[[str], None]
) -> Choice:
    objective, tried = space.given.objective, []
    metric = METRICS[objective]

    def merit(point: Point) -> float:
        settings = space.settings(point)
        is_new, score = settings not in trials.scores, trials.score(settings)
        if is_new:
            values = {name: getattr(settings, name) for name in space.free}
            tried.append(values | {metric: score})
            shown = ", ".join(f"{name} {value}" for name, value in values.items())
            progress(f"Tried {shown}: held-out {metric} {score:.4f}")
        return score if objective == "ranking" else -score

    margin = CHANCE[objective] / sqrt(trials.held_pairs)
    search = Search(dict(space.start), space.free, merit, margin)
    # Above some value every factor is zero and all scores are alike, so look well below it too.
    if not search.climb("reg", 2.0) and search.pick("reg", [search.best["reg"] / 4]):
        search.climb("reg", 2.0)
    search.climb("confidence", 2.5)
    search.climb("reg_biases", 2.0)
    search.pick("link", ["logistic"])
    if search.pick("trust_weight", TRUST_WEIGHTS):
        search.climb("trust_weight", 2.0)
    if sample.is_whole:  # a part cannot place it this finely
        search.climb("reg", sqrt(2))
    search.interpolate("reg", sqrt(2) if sample.is_whole else 2.0)
    return Choice(space.settings(search.best), tried, sample.count)


def _filled(given: TrainSettings, **values: Any) -> TrainSettings:
    return replace(given, **{k: v for k, v in values.items() if getattr(given, k) is None})


def _rounded(value: float) -> float:
    """Three digits are easy to read, and to give again as an option."""
    return float(f"{value:.3g}")
