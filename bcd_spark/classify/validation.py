"""Hides some of the given labels from a method, and scores it on them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from bcd_spark.classify.chances import totals
from bcd_spark.classify.graph import Nodes
from bcd_spark.classify.problem import LARGE, Problem, Seeds, count_labels
from bcd_spark.engine.kernels import Floats, Index, Keys
from bcd_spark.engine.keys import find, uniform
from bcd_spark.engine.steps import Out, Part, Shards

Choice = TypeVar("Choice")

FOLDS = 5
ENOUGH = 2000  # held-out labels, which measure an accuracy to about one point
LEAST_LABELS = 20
_FOLD_SALT = 61


@dataclass(frozen=True)
class Score:
    correct: int
    count: int

    @property
    def accuracy(self) -> float:
        return self.correct / max(1, self.count)

    @property
    def noise(self) -> float:
        """The standard error of the accuracy."""
        return float(np.sqrt(self.accuracy * (1 - self.accuracy) / max(1, self.count)))


def best_of(scores: Mapping[Choice, Score]) -> Choice:
    """The first choice that is within a standard error of the most accurate."""
    top = max(scores.values(), key=lambda score: score.accuracy)
    return next(
        name for name, score in scores.items() if score.accuracy >= top.accuracy - top.noise
    )


def can_validate(problem: Problem) -> bool:
    counts = problem.label_counts
    return bool(counts.sum() >= LEAST_LABELS and np.count_nonzero(counts >= 2) >= 2)


def assign_folds(problem: Problem) -> Shards:
    """A number in [0, FOLDS) for each node, whose whole part is its fold.

    A few labels are dealt out class by class. Left to chance, a fold would take much of one class,
    and the methods that go by class sizes would be judged on that accident.
    """
    runner, nodes, seed = problem.runner, problem.graph.nodes, problem.settings.seed
    dealt = np.empty(0, np.int64)
    if problem.label_counts.sum() <= FOLDS * ENOUGH:
        labelled = runner.step(_list_labelled, nodes, problem.given.labels).stats
        keys, labels = np.concatenate(labelled, axis=1)
        dealt = keys[np.lexsort((uniform(keys, seed, _FOLD_SALT), labels))]
    return runner.step(_place_in_folds, nodes, dealt=dealt, seed=seed).positions


def _list_labelled(part: Part, nodes: Nodes, given: Index) -> Out:
    return Out(np.stack([nodes.keys, given[:, 0]])[:, given[:, 0] >= 0])


def _place_in_folds(part: Part, nodes: Nodes, *, dealt: Keys, seed: int) -> Out:
    if not len(dealt):
        return Out(positions=FOLDS * uniform(nodes.keys, seed, _FOLD_SALT))
    keys, turns = np.unique(dealt, return_index=True)
    return Out(positions=turns[find(keys, nodes.keys)] % FOLDS)


def hide_folds(problem: Problem, positions: Shards) -> Seeds:
    """A trial for each fold, or for as few as hold out enough labels or fit the budget."""
    per_fold = problem.label_counts.sum() / FOLDS
    trials = int(max(1, min(FOLDS, np.ceil(ENOUGH / per_fold), LARGE // problem.work)))
    constants = {
        "trials": trials,
        "share": min(1, ENOUGH / per_fold),
        "classes": len(problem.classes),
    }
    inputs = problem.graph.nodes, problem.given.labels, positions
    done = problem.runner.step(_hide, *inputs, **constants)
    return Seeds(done.labels, done.total)


def _hide(
    part: Part,
    nodes: Nodes,
    given: Index,
    positions: Floats,
    *,
    trials: int,
    share: float,
    classes: int,
) -> Out:
    into_fold = positions[:, None] - np.arange(trials)
    labels = np.where((into_fold >= 0) & (into_fold < share), np.int32(-1), given)
    return Out(np.stack([count_labels(trial, nodes, classes) for trial in labels.T]), labels=labels)


def score_hidden(problem: Problem, seeds: Seeds, values: Shards) -> list[Score]:
    """`values` are (nodes, trials, classes), or (nodes, trials, variants, classes).

    Every method guesses the commonest class where it knows nothing, so that they compare fairly.
    """
    inputs = problem.given.labels, seeds.labels, values
    correct, count = problem.runner.step(_score, *inputs, guess=problem.label_counts.argmax()).total
    return [Score(int(right), count) for right in correct]


def _score(part: Part, given: Index, seen: Index, values: Floats, *, guess: int) -> Out:
    nodes, trials = np.nonzero(seen != given)
    values = (values if values.ndim == 4 else values[:, :, None])[nodes, trials]
    answers = np.where(totals(np.abs(values)) > 0, values.argmax(axis=-1), guess)
    return Out(((answers == given[nodes]).sum(axis=0), len(nodes)))
