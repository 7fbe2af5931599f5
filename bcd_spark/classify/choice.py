"""Chooses a method and its settings on held-out labels, and runs it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bcd_spark.classify import belief, relational
from bcd_spark.classify.examples import Examples
from bcd_spark.classify.iterative import iterative
from bcd_spark.classify.loop import Loop
from bcd_spark.classify.planning import Plan, plan_iterative
from bcd_spark.classify.potential import Potential, learn_potentials
from bcd_spark.classify.preview import preview
from bcd_spark.classify.problem import Outcome, Problem, Seeds
from bcd_spark.classify.validation import Score, best_of, can_validate, hide_folds, score_hidden
from bcd_spark.errors import InputError


@dataclass(frozen=True)
class _Effort:
    """How closely the trials follow the methods that they stand for."""

    iterations: int  # of the relational classifier
    sweeps: int  # of belief propagation
    strengths: tuple[float, ...]


_THOROUGH = _Effort(100, 8, (1.0, 0.5, 0.25, 0.1))
_QUICK = _Effort(4, 4, (1.0, 0.3))


@dataclass(frozen=True)
class Choice:
    method: str
    reason: str
    scores: dict[str, Score]


class Methods:
    """Each method's trial and final run. What both need is worked out once."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._examples = Examples(problem)
        self._effort = _QUICK if problem.large else _THOROUGH

    def choose(self) -> Choice:
        problem = self._problem
        if problem.settings.method != "auto":
            return Choice(problem.settings.method, "", {})
        if problem.potential is not None:
            return Choice("belief", "only belief propagation uses the potential that was given", {})
        # Where the scores cannot tell methods apart, the one that uses most of the inputs wins.
        order = ["relational", "belief", "iterative"]
        if problem.features is not None:
            order = ["iterative", "relational", "belief"]
        if problem.priors is not None:
            order.sort(key=lambda method: method != "belief")
        if not can_validate(problem):
            method = "relational" if problem.priors is None else "belief"
            return Choice(method, "there are too few labels to compare the methods", {})
        if belief.obstacle(problem):
            order.remove("belief")
        scores = {}
        for method in order:
            scores[method] = score = self._trials[method]()
            problem.run.progress(f"Tried {method}: {score.accuracy:.1%} of held-out labels right")
        if problem.large and best_of(scores) == "relational":
            # An early estimate can be more accurate than the solution that the run would end at.
            scores["relational"] = self._try_relational(_THOROUGH)
        method = best_of(scores)
        highest = all(scores[method].accuracy >= score.accuracy for score in scores.values())
        reason = (
            "had the highest accuracy" if highest else "came within a standard error of the best"
        )
        return Choice(method, f"it {reason} on held-out labels", scores)

    def run(self, method: str) -> Outcome:
        problem = self._problem
        if method == "iterative":
            return iterative(problem, self._examples, self._plan)
        if method == "belief":
            return self._run_belief()
        loop = problem.loop("Relational", relational.ITERATIONS, relational.TOLERANCE)
        return relational.relational(problem, problem.given, loop)

    def _run_belief(self) -> Outcome:
        problem = self._problem
        if obstacle := belief.obstacle(problem):
            raise InputError(obstacle)
        strength = problem.settings.strength
        if problem.potential is not None:
            potential = Potential.given(problem.potential)
        else:
            strength = strength or (best_of(self._strengths) if can_validate(problem) else 1.0)
            potential = learn_potentials(problem, problem.given)[0].weakened(strength)
        outcome = belief.belief(problem, potential, self._examples.guesses())
        details = {"potential": np.round(potential.psi, 6)}
        return replace(outcome, resolved={"strength": strength}, details=details)

    @property
    def _trials(self) -> dict[str, Callable[[], Score]]:
        return {
            "relational": lambda: self._try_relational(self._effort),
            "belief": lambda: self._strengths[best_of(self._strengths)],
            "iterative": lambda: self._plan.score or Score(0, 0),
        }

    def _try_relational(self, effort: _Effort) -> Score:
        loop = Loop(self._problem.run, "Relational trial", effort.iterations, tolerance=1e-2)
        outcome = relational.relational(self._problem, self._folds, loop)
        return score_hidden(self._problem, self._folds, outcome.probabilities)[0]

    @cached_property
    def _strengths(self) -> dict[float, Score]:
        problem, folds, effort = self._problem, self._folds, self._effort
        strengths = (problem.settings.strength,) if problem.settings.strength else effort.strengths
        potentials = learn_potentials(problem, folds)
        guesses = self._examples.guesses(len(potentials))
        beliefs = preview(problem, folds, potentials, guesses, strengths, effort.sweeps)
        return dict(zip(strengths, score_hidden(problem, folds, beliefs)))

    @cached_property
    def _folds(self) -> Seeds:
        return hide_folds(self._problem, self._examples.positions)

    @cached_property
    def _plan(self) -> Plan:
        return plan_iterative(self._problem, self._examples)
