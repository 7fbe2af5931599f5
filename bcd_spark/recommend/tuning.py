"""Chooses the settings that the user left unset, by their score on held-out training pairs.

The search runs on the driver, on a bounded sample, and moves one setting at a time. Regularisation
acts as a threshold on the singular values of the fit, and those of noise grow as

    level = sqrt(ratings per user) + sqrt(ratings per item)

So the search starts at a multiple of that level. More data also lifts more of the signal above the
noise, and the best regularisation grows more slowly: from the sample to the whole, it is scaled by
the square root of the ratio of their levels.
"""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from math import sqrt
from typing import Any

import numpy as np

from bcd_spark.engine.local import LocalRunner
from bcd_spark.engine.steps import Runner, Shards
from bcd_spark.recommend.alternate import alternate
from bcd_spark.recommend.layout import Layout, lay_out
from bcd_spark.recommend.ratings import Ratings, hold_out
from bcd_spark.recommend.sample import Sample, draw_sample
from bcd_spark.recommend.scores import accuracy
from bcd_spark.recommend.settings import DEFAULT_RANKS, TrainSettings
from bcd_spark.recommend.trust import Trust
from bcd_spark.run import Run

HELD_SHARE = 0.1
LEAST_RATINGS = 1_000  # with fewer, held-out scores are mostly noise, and the starting values stand
MOST_SPLITS = 6  # a small input is split several times, which steadies the scores
SPLIT_BUDGET = 400_000  # in ratings, where a user or an item costs as much as four
TRIAL_RANK, TRIAL_SWEEPS, TRIAL_TOLERANCE = 32, 8, 1e-3
MOST_STEPS = 5  # of one setting in one direction
TRUST_WEIGHTS = (0.1, 0.5)
# A setting moves only for a relative gain above this, over the root of the number of held-out
# pairs. Smaller gains between near candidates are mostly chance.
CHANCE = {"ranking": 1.0, "rating": 0.02}
STARTS: dict[str, dict[str, Any]] = {
    "ranking": {"reg": 1.5, "reg_biases": 100.0, "link": "identity"},
    "rating": {"reg": 1.5, "reg_biases": 4.0, "link": "identity"},
}
SEPARATE_REGS = ("reg_users", "reg_items", "reg_trustees")
_FACTOR_REGS = ("reg", *SEPARATE_REGS)
CHOSEN = (*_FACTOR_REGS, "reg_biases", "confidence", "trust_weight", "link")

# A candidate. Its `reg` is a multiple of the noise, and it and `reg_biases` are for no link.
Point = dict[str, Any]


@dataclass(frozen=True)
class Choice:
    settings: TrainSettings  # complete
    trials: list[dict[str, Any]]  # the settings and the held-out score of each candidate
    sampled: int  # how many ratings they were tried on


def choose(run: Run, ratings: Ratings, trust: Trust | None, given: TrainSettings) -> Choice:
    """Complete the settings. Nothing is read or fitted if they are complete already."""
    given = replace(given, rank=given.rank or DEFAULT_RANKS[given.objective])
    if given.objective == "ranking":
        given = _filled(given, {name: STARTS["ranking"][name] for name in ("link", "reg_biases")})
    needed = {
        "reg": None in (given.reg_users, given.reg_items, given.reg_trustees if trust else 0),
        "confidence": given.objective == "ranking",
        "reg_biases": given.biases,
        "link": True,
        "trust_weight": trust is not None,
    }
    free = [name for name in needed if needed[name] and getattr(given, name) is None]
    if not free:
        return Choice(given, [], 0)
    links = trust.matrix if trust and given.trust_weight != 0 else None
    sample = draw_sample(run.runner, ratings, links, given.seed)
    sampled = len(sample.ratings.edges.indices)
    with closing(LocalRunner()) as runner:
        search = _Search(runner, ratings, sample, given, free, run.progress)
        if search.splits:
            _explore(search, whole=sampled == ratings.count)
    return Choice(search.settings(search.best), search.trials, sampled if search.trials else 0)


def _explore(search: "_Search", *, whole: bool) -> None:
    search.climb("reg", 2.0)
    search.climb("confidence", 2.5)
    search.climb("reg_biases", 2.0)
    search.pick("link", ["logistic"])
    if search.pick("trust_weight", TRUST_WEIGHTS):
        search.climb("trust_weight", 2.0)
    if whole:  # a sample cannot place it this finely
        search.climb("reg", sqrt(2))
    search.interpolate("reg", sqrt(2) if whole else 2.0)


def _filled(given: TrainSettings, values: dict[str, Any]) -> TrainSettings:
    return replace(given, **{k: v for k, v in values.items() if getattr(given, k) is None})


def _level(ratings: int, users: int, items: int) -> float:
    return sqrt(ratings / users) + sqrt(ratings / items)


class _Split:
    """One way of holding out pairs of the sample, laid out once for all candidates."""

    def __init__(self, runner: Runner, ratings: Ratings, trust: Shards | None, salt: int) -> None:
        self._runner, self._trust = runner, trust
        self._kept, self._held = hold_out(runner, ratings, HELD_SHARE, salt)
        self._layouts: dict[bool, Layout] = {}
        items = len(runner.collect(self._kept.matrix)[0].columns)
        self.level = _level(self._kept.count, self._kept.users, items)

    def score(self, settings: TrainSettings) -> float:
        trusting = bool(settings.trust_weight)
        if trusting not in self._layouts:
            trust = self._trust if trusting else None
            self._layouts[trusting] = lay_out(self._runner, self._kept, trust)
        model = alternate(self._runner, self._layouts[trusting], settings).model
        metrics = accuracy(self._runner, model, self._kept, self._held)
        return metrics["ndcg" if settings.objective == "ranking" else "rmse"] or 0.0


class _Search:
    def __init__(
        self,
        runner: Runner,
        ratings: Ratings,
        sample: Sample,
        given: TrainSettings,
        free: list[str],
        progress: Callable[[str], None],
    ) -> None:
        self._given, self._free, self._progress = given, free, progress
        self._level = _level(ratings.count, ratings.users, sample.items)
        self._merits: dict[TrainSettings, float] = {}
        self.best: Point = STARTS[given.objective] | {"trust_weight": 0.0}
        if given.objective == "ranking":
            # The sparser the choices, the more each must weigh against all the zeros.
            density = ratings.count / (ratings.users * sample.items)
            self.best["confidence"] = min(max(0.4 / sqrt(density), 1.0), 40.0)
        self.trials: list[dict[str, Any]] = []

        matrix = sample.ratings
        count, users = len(matrix.edges.indices), len(matrix.rows)
        unit = ratings.scale.to_unit(matrix.edges.all_weights()) if count else np.array([0.0, 1.0])
        self._spread = max(float(unit.std()), 0.05)
        self._slope = max(float(unit.mean() * (1 - unit.mean())), 0.05)  # of g, at the mean rating
        drawn = replace(ratings, matrix=runner.deal([matrix]), count=count, users=users)
        trust = None if sample.trust is None else runner.deal([sample.trust])
        cost = count + 4 * (users + len(matrix.columns))
        splits = min(max(SPLIT_BUDGET // cost, 1), MOST_SPLITS) if count >= LEAST_RATINGS else 0
        self.splits = [_Split(runner, drawn, trust, given.seed + 1 + n) for n in range(splits)]
        self._margin = CHANCE[given.objective] / sqrt(1 + HELD_SHARE * count * splits)

    def settings(self, point: Point) -> TrainSettings:
        """What a candidate means for the whole input."""
        given = _filled(self._given, {"link": point["link"]})
        slope = self._slope if given.link == "logistic" else 1.0
        ranking = given.objective == "ranking"
        confidence = point.get("confidence", 0) if given.confidence is None else given.confidence
        noise = sqrt(1 + confidence) if ranking else self._spread * slope
        values = {
            "reg": point["reg"] * noise * self._level,
            "reg_biases": point["reg_biases"] * slope**2,
            "confidence": confidence,
            "trust_weight": point["trust_weight"],
        }
        return _filled(given, {k: float(f"{v:.3g}") for k, v in values.items() if k in self._free})

    def merit(self, point: Point) -> float:
        """The held-out score, signed so that more is better."""
        settings = self.settings(point)
        if settings not in self._merits:
            name, sign = ("ndcg", 1) if settings.objective == "ranking" else ("rmse", -1)
            score = np.mean([split.score(self._trial(settings, split)) for split in self.splits])
            self._merits[settings] = sign * float(score)
            tried = {free: getattr(settings, free) for free in self._free}
            self.trials.append(tried | {name: float(score)})
            shown = ", ".join(f"{free} {value}" for free, value in tried.items())
            self._progress(f"Tried {shown}: held-out {name} {score:.4f}")
        return self._merits[settings]

    def pick(self, name: str, values: Any) -> bool:
        """Move to the best of these values, if it is clearly better. Return whether one was."""
        if name not in self._free:
            return False
        now = self.merit(self.best)
        rival = max((self.best | {name: value} for value in values), key=self.merit)
        if better := self.merit(rival) > now + self._margin * abs(now):
            self.best = rival
        return better

    def climb(self, name: str, factor: float) -> None:
        """Multiply a setting by the factor, or else divide it, for as long as that helps."""
        for step in (factor, 1 / factor) if name in self._free else ():
            taken = 0
            while taken < MOST_STEPS and self.pick(name, [self.best[name] * step]):
                taken += 1
            if taken:
                return

    def interpolate(self, name: str, factor: float) -> None:
        """Move to the top of the parabola through the best value and its two neighbours."""
        if name in self._free:
            points = [self.best | {name: self.best[name] * factor**k} for k in (-1, 0, 1)]
            below, here, above = map(self.merit, points)
            if (bend := 2 * here - below - above) > 0:
                self.best[name] *= factor ** min(max((above - below) / (2 * bend), -1), 1)

    def _trial(self, settings: TrainSettings, split: _Split) -> TrainSettings:
        values = {name: getattr(settings, name) for name in _FACTOR_REGS}
        scaled = {
            name: reg and reg * sqrt(split.level / self._level) for name, reg in values.items()
        }
        rank = min(settings.rank or TRIAL_RANK, TRIAL_RANK)
        return replace(
            settings, **scaled, rank=rank, iterations=TRIAL_SWEEPS, tolerance=TRIAL_TOLERANCE
        )
