"""Describes every node by named inputs, and brings those of some labelled nodes to the driver."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bcd_spark.classify.features import Scaler, Sparse
from bcd_spark.classify.graph import Nodes
from bcd_spark.classify.learning import Model, Recipe, Sample, Trial, cross_validate, fit
from bcd_spark.classify.problem import Problem
from bcd_spark.classify.validation import assign_folds, can_validate
from bcd_spark.engine.kernels import Floats, Index
from bcd_spark.engine.keys import uniform
from bcd_spark.engine.steps import Out, Part, Shards

# What the driver holds: this many labelled nodes, and as many others to fit the scaling.
SAMPLE_ROWS = 30_000
SAMPLE_CELLS = 5_000_000
SEARCH_ROWS = 4_000  # of the sample, on which recipes are compared
_LEAST_PER_CLASS = 20
_SAMPLE_SALT = 62
_FREEDOMS = (0.1, 0.3, 1.0, 10.0, 100.0)


def matrices(*held: dict[str, Any]) -> dict[str, Any]:
    """Inputs as blocks store them, in the form that models take."""
    named = {name: value for inputs in held for name, value in inputs.items()}
    return {name: v.matrix if isinstance(v, Sparse) else v for name, v in named.items()}


@dataclass(frozen=True, eq=False)
class Scaled:
    inputs: Shards  # {"features": Sparse}
    sample: sparse.csr_array  # of all nodes, labelled or not


class Examples:
    """The training data, shared by iterative classification and belief propagation."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.estimator = problem.settings.classifier
        self._tried: dict[Recipe, Trial] = {}
        features, counts = problem.features, problem.label_counts
        cells = len(counts) + (features.cells / features.nodes if features else 0)
        self._rows = min(SAMPLE_ROWS, SAMPLE_CELLS / cells)
        self._rates = np.maximum(
            self._rows / max(1, counts.sum()), _LEAST_PER_CLASS / np.maximum(counts, 1)
        )

    @cached_property
    def positions(self) -> Shards:
        """Each node's fold, on which every method is judged."""
        return assign_folds(self.problem)

    def sample(self, *inputs: Shards) -> Sample:
        """The same labelled nodes on every call, in an order that the blocks do not affect."""
        return self._collect(inputs, np.append(self._rates, 0))

    @cached_property
    def scaled(self) -> Scaled:
        problem, features = self.problem, self.problem.features
        assert features is not None
        anyone = self._rows / features.nodes
        rates = np.append(np.maximum(self._rates, anyone), anyone)
        rows = self._collect((features.rows,), rates, described=True).inputs["features"]
        scaler = Scaler.fit(rows, len(problem.classes))
        sample = scaler.apply(Sparse.of(rows, np.ones(rows.shape[0], np.bool_))).matrix
        return Scaled(problem.runner.step(_scale, features.rows, scaler=scaler).inputs, sample)

    def best_freedom(self, sample: Sample, inputs: tuple[str, ...]) -> Trial:
        """Walk from the middle of the range towards whichever side lowers the error."""
        place = _FREEDOMS.index(1.0)
        best = self.assess(sample, Recipe(inputs, 1.0))
        for onwards in (_FREEDOMS[place + 1 :], _FREEDOMS[:place][::-1]):
            for freedom in onwards if self.estimator is None else ():
                if (trial := self.assess(sample, Recipe(inputs, freedom))).error >= best.error:
                    break
                best = trial
            if best.recipe.freedom != 1.0:
                break
        return best

    def assess(self, sample: Sample, recipe: Recipe) -> Trial:
        if recipe not in self._tried:
            few = sample.take(np.arange(min(SEARCH_ROWS, len(sample.labels))))
            self._tried[recipe] = cross_validate(few, recipe, self.estimator)
        return self._tried[recipe]

    def confirm(self, sample: Sample, trial: Trial, folds: int = 1) -> Trial:
        """The winning recipe's trial on the whole sample."""
        if len(sample.labels) <= SEARCH_ROWS and len(trial.models) >= folds:
            return trial
        return cross_validate(sample, trial.recipe, self.estimator, folds)

    @cached_property
    def local(self) -> Model:
        """The first classifier, which knows a node's own features alone."""
        sample, trial = self._local
        if trial is None:
            return fit(sample, Recipe(("features",), 10.0), self.estimator)
        return fit(sample, trial.recipe, self.estimator, trial.sharpness)

    def guesses(self, folds: int | None = None) -> Shards | None:
        """The first classifier's probabilities: for the final run, or for each validation fold."""
        if self.problem.features is None:
            return None
        sample, trial = self._local
        if folds is None or trial is None:
            models = [self.local]
        else:
            models = self.confirm(sample, trial, folds).models[:folds]
        return self.problem.runner.step(_guess, self.scaled.inputs, models=models).guesses

    @cached_property
    def _local(self) -> tuple[Sample, Trial | None]:
        sample = self.sample(self.scaled.inputs)
        validated = can_validate(self.problem)
        return sample, self.best_freedom(sample, ("features",)) if validated else None

    def _collect(
        self, inputs: tuple[Shards, ...], rates: Floats, described: bool = False
    ) -> Sample:
        problem = self.problem
        held = problem.graph.nodes, problem.given.labels, self.positions, *inputs
        constants = {"rates": rates, "seed": problem.settings.seed, "described": described}
        pieces = problem.runner.step(_draw, *held, **constants).stats
        draws, labels, folds = (np.concatenate([piece[i] for piece in pieces]) for i in range(3))
        stacked = {name: _stack([piece[3][name] for piece in pieces]) for name in pieces[0][3]}
        # The draw orders the nodes at random, so that any leading rows are a fair sample too.
        return Sample(stacked, labels, folds, len(problem.classes)).take(np.argsort(draws))


def _draw(
    part: Part,
    nodes: Nodes,
    given: Index,
    positions: Floats,
    *held: dict[str, Any],
    rates: Floats,
    seed: int,
    described: bool,
) -> Out:
    """`rates` are by class, and the last is for nodes without a label."""
    draws = (uniform(nodes.keys, seed, _SAMPLE_SALT) + nodes.on_dst() / 2) % 1
    chosen = draws < rates[given[:, 0]]
    rows = np.flatnonzero(chosen & held[0]["features"].present if described else chosen)
    inputs = {
        name: Sparse.of(matrix[rows], chosen[rows]) if sparse.issparse(matrix) else matrix[rows]
        for name, matrix in matrices(*held).items()
    }
    folds = positions[rows].astype(np.int32)
    return Out((draws[rows], given[rows, 0], folds, inputs))


def _stack(pieces: list[Any]) -> Any:
    if isinstance(pieces[0], Sparse):
        return sparse.vstack([piece.matrix for piece in pieces], format="csr")
    return np.concatenate(pieces)


def _scale(part: Part, raw: dict[str, Sparse], *, scaler: Scaler) -> Out:
    return Out(inputs={"features": scaler.apply(raw["features"])})


def _guess(part: Part, inputs: dict[str, Sparse], *, models: list[Model]) -> Out:
    guesses = np.stack([model.predict(matrices(inputs)) for model in models], axis=1)
    return Out(guesses=guesses * inputs["features"].present[:, None, None])
