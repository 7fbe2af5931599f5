"""Chooses by cross-validation what iterative classification sees of a node. The inputs are:

    features    the node's own
    smoothed    the same, averaged over its neighbourhood
    near        the shares of given labels among its neighbours
    far         the same two hops away, its own label left out
    neighbours  the shares of current labels, given or inferred, among its neighbours
    side        of a bipartite graph

Given labels have inputs of their own because they deserve more trust than inferred ones.
"""

from dataclasses import dataclass

import numpy as np

from bcd_spark.classify.examples import Examples
from bcd_spark.classify.learning import Recipe, Sample, Trial
from bcd_spark.classify.problem import Problem
from bcd_spark.classify.smoothing import smooth
from bcd_spark.classify.surroundings import first_opinions, listen, survey
from bcd_spark.classify.validation import FOLDS, Score, can_validate
from bcd_spark.engine.steps import Shards

_SMOOTHING, _QUICK_SMOOTHING = 10, 4  # steps

View = tuple[str, ...]  # the inputs that stand for a node's features


@dataclass(frozen=True, eq=False)
class Plan:
    recipe: Recipe
    sharpness: float
    score: Score | None
    smoothing: int
    sample: Sample
    inputs: list[Shards]
    distance: Shards  # to the nearest given label


def plan_iterative(problem: Problem, examples: Examples) -> Plan:
    """Work out the inputs, and choose among them."""
    around, steps = survey(problem), 0
    inputs = [around.inputs]
    if problem.features is None:
        sample = examples.sample(*inputs)
    else:
        inputs.append(examples.scaled.inputs)
        sample = examples.sample(*inputs, _neighbours_to_train_on(problem, examples))
        steps = _smoothing_steps(problem, sample)
    if steps:
        inputs.append(smooth(problem, examples.scaled.inputs, examples.scaled.sample, steps))
        sample = sample.joined(examples.sample(inputs[-1]))
    views = _views(problem, steps)
    if not can_validate(problem):
        recipe = Recipe((*views[0], "near", *["neighbours"] * (views[0] == ("features",))), 10.0)
        return Plan(recipe, 1.0, None, steps, sample, inputs, around.distance)
    trial = examples.confirm(sample, _search(problem, examples, sample, views))
    steps *= "smoothed" in trial.recipe.inputs
    return Plan(trial.recipe, trial.sharpness, trial.score, steps, sample, inputs, around.distance)


def _neighbours_to_train_on(problem: Problem, examples: Examples) -> Shards:
    """Unless the graph is large, each node hears a first classifier that never saw its fold.

    One that has learned the node's label would pass it on to neighbours with like features.
    """
    folds = FOLDS if can_validate(problem) and not problem.large else None
    return listen(problem, first_opinions(problem, examples.guesses(folds)), examples.positions)


def _smoothing_steps(problem: Problem, sample: Sample) -> int:
    """On a large graph smoothing is costly, so it is tried only if neighbours tend to agree."""
    if problem.settings.smoothing is not None:
        return problem.settings.smoothing
    if not can_validate(problem):
        return 0
    if not problem.large:
        return _SMOOTHING
    agreement = sample.inputs["neighbours"][np.arange(len(sample.labels)), sample.labels]
    noise = agreement.std() / np.sqrt(len(agreement))
    return _QUICK_SMOOTHING if agreement.mean() > 2 * noise else 0


def _views(problem: Problem, smoothing: int) -> list[View]:
    raw: list[View] = [("features",) if problem.features else ()]
    smoothed: list[View] = [("smoothed",), ("features", "smoothed")]
    if not smoothing:
        return raw
    return smoothed if problem.settings.smoothing else raw + smoothed


def _search(problem: Problem, examples: Examples, sample: Sample, views: list[View]) -> Trial:
    """Try each view of the features, then add label shares to it. Simpler recipes come first."""
    described = problem.features.nodes / problem.graph.node_count if problem.features else 0
    always = ("side",) * problem.settings.bipartite + ("near",) * (described < 0.99)
    trials = []
    for view in views:
        plain = examples.best_freedom(sample, (*view, *always))
        trials.append(plain)
        additions = [("near",), ("near", "far")]
        # Smoothed features hold the neighbours' already, and would leak the training labels.
        if view == ("features",):
            additions += [("near", "neighbours"), ("near", "far", "neighbours")]
        for more in additions:
            inputs = tuple(dict.fromkeys((*plain.recipe.inputs, *more)))
            trials.append(examples.assess(sample, Recipe(inputs, plain.recipe.freedom)))
    best = min(trials, key=lambda trial: trial.error)
    close = (trial for trial in trials if not best.clearly_beats(trial))
    return min(close, key=lambda trial: (len(trial.recipe.inputs), trial.error))
