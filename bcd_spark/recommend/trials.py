"""Scores candidate settings by short fits to the sample, with some of its pairs held out."""

from dataclasses import replace
from math import sqrt

import numpy as np

from bcd_spark.engine.steps import Runner, Shards
from bcd_spark.recommend.alternate import alternate
from bcd_spark.recommend.layout import Layout, lay_out
from bcd_spark.recommend.ratings import Ratings, hold_out
from bcd_spark.recommend.sample import Sample, noise_level
from bcd_spark.recommend.scores import accuracy
from bcd_spark.recommend.settings import FACTOR_REGS, TrainSettings

HELD_SHARE = 0.1
MOST_SPLITS = 6  # a small input is split several times, which steadies the scores
SPLIT_BUDGET = 400_000  # in ratings, where a user or an item costs as much as four
RANK, SWEEPS, TOLERANCE = 32, 8, 1e-3
METRICS = {"ranking": "ndcg", "rating": "rmse"}


class Trials:
    """`scores` holds the mean held-out score of all the settings that were tried, in order."""

    def __init__(self, runner: Runner, ratings: Ratings, sample: Sample, seed: int) -> None:
        matrix = sample.ratings
        users, items = len(matrix.rows), len(matrix.columns)
        drawn = replace(ratings, matrix=runner.deal([matrix]), count=sample.count, users=users)
        trust = None if sample.trust is None else runner.deal([sample.trust])
        splits = min(max(SPLIT_BUDGET // (sample.count + 4 * (users + items)), 1), MOST_SPLITS)
        self._splits = [_Split(runner, drawn, trust, seed + 1 + n) for n in range(splits)]
        self._whole_level = sample.whole_level
        self.held_pairs = HELD_SHARE * sample.count * splits
        self.scores: dict[TrainSettings, float] = {}

    def score(self, settings: TrainSettings) -> float:
        """`settings` are meant for the whole input, and are scaled down to each split."""
        if settings not in self.scores:
            scores = [split.score(self._scaled(settings, split.level)) for split in self._splits]
            self.scores[settings] = float(np.mean(scores))
        return self.scores[settings]

    def _scaled(self, settings: TrainSettings, level: float) -> TrainSettings:
        factor = sqrt(level / self._whole_level)
        regs = {name: reg * factor for name in FACTOR_REGS if (reg := getattr(settings, name))}
        rank = min(settings.rank or RANK, RANK)
        return replace(settings, **regs, rank=rank, iterations=SWEEPS, tolerance=TOLERANCE)


class _Split:
    """One way of holding out pairs of the sample, laid out once for all candidates."""

    def __init__(self, runner: Runner, ratings: Ratings, trust: Shards | None, salt: int) -> None:
        self._runner, self._trust = runner, trust
        self._kept, self._held = hold_out(runner, ratings, HELD_SHARE, salt)
        self._layouts: dict[bool, Layout] = {}
        items = len(runner.collect(self._kept.matrix)[0].columns)
        self.level = noise_level(self._kept.count, self._kept.users, items)

    def score(self, settings: TrainSettings) -> float:
        trusting = bool(settings.trust_weight)
        if trusting not in self._layouts:
            trust = self._trust if trusting else None
            self._layouts[trusting] = lay_out(self._runner, self._kept, trust)
        model = alternate(self._runner, self._layouts[trusting], settings).model
        metrics = accuracy(self._runner, model, self._kept, self._held)
        return metrics[METRICS[settings.objective]] or 0.0
