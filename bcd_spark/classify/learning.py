"""Fits classifiers to a sample of labelled nodes on the driver, and cross-validates them.

A node is described by several named inputs, each a matrix with a row for each node.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from bcd_spark.classify.chances import highest, normalised, one_hot, shares, softmax, totals
from bcd_spark.classify.validation import ENOUGH, FOLDS, Score
from bcd_spark.engine.kernels import Array, Floats, Index
from bcd_spark.errors import InputError

Inputs = Mapping[str, Any]

_ABSENT = -50.0  # the score of a class that no training row has
_ROUNDING = 1e-6
_BATCH_CELLS = 1 << 24
_MOST_DENSE_CELLS = 1 << 28


@dataclass(frozen=True, eq=False)
class Sample:
    inputs: Inputs
    labels: Index
    folds: Array
    classes: int

    def take(self, rows: Array) -> "Sample":
        inputs = {name: matrix[rows] for name, matrix in self.inputs.items()}
        return Sample(inputs, self.labels[rows], self.folds[rows], self.classes)

    def joined(self, other: "Sample") -> "Sample":
        """With further inputs of the same nodes."""
        return replace(self, inputs={**self.inputs, **other.inputs})


@dataclass(frozen=True)
class Recipe:
    inputs: tuple[str, ...]
    freedom: float  # logistic regression's C: the inverse of its regularisation


@dataclass(frozen=True, eq=False)
class Linear:
    """softmax(sharpness * (sum_k X_k W_k + bias) + log prior), applied without scikit-learn."""

    weights: dict[str, Floats]
    bias: Floats
    log_prior: Floats
    sharpness: float = 1.0

    def scores(self, inputs: Inputs) -> Floats:
        return sum(inputs[name] @ weights for name, weights in self.weights.items()) + self.bias

    def predict(self, inputs: Inputs) -> Floats:
        return softmax(self.sharpness * self.scores(inputs) + self.log_prior).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Custom:
    """The caller's classifier."""

    estimator: Any
    scales: dict[str, float]
    dense: bool
    classes: int

    def predict(self, inputs: Inputs) -> Floats:
        design = _design(inputs, self.scales)
        chances = np.zeros((design.shape[0], self.classes), np.float32)
        batch = max(1, _BATCH_CELLS // design.shape[1]) if self.dense else max(1, len(chances))
        for start in range(0, len(chances), batch):
            rows = _as_wanted(design[start : start + batch], self.dense)
            if hasattr(self.estimator, "predict_proba"):
                found = self.estimator.predict_proba(rows)
                chances[start : start + batch, self.estimator.classes_] = found
            else:
                chances[start : start + batch] = one_hot(self.estimator.predict(rows), self.classes)
        # No class is ruled out, or neighbours could never correct the features.
        return normalised(chances + np.float32(1e-3 / self.classes))


Model = Linear | Custom


@dataclass(frozen=True, eq=False)
class Trial:
    """A recipe, and how it did on labels that it was not fitted to."""

    recipe: Recipe
    models: list[Model]  # the k-th never saw fold k
    sharpness: float
    score: Score
    errors: Floats  # each held-out label's Brier score: steadier than accuracy on a few labels

    @property
    def error(self) -> float:
        return float(self.errors.sum())

    def clearly_beats(self, other: "Trial") -> bool:
        """By more than a standard error, label for label."""
        gains = other.errors - self.errors
        return bool(gains.sum() > np.sqrt((gains**2).sum()))


def cross_validate(sample: Sample, recipe: Recipe, estimator: Any, least_folds: int = 1) -> Trial:
    """Use as many folds as it takes to hold out enough labels."""
    count = min(FOLDS, max(least_folds, -(-ENOUGH * FOLDS // max(1, len(sample.labels)))))
    models: list[Any] = [
        fit(sample.take(sample.folds != k), recipe, estimator) for k in range(count)
    ]
    held = [sample.take(sample.folds == k) for k in range(count)]
    labels, sharpness = np.concatenate([rows.labels for rows in held]), 1.0
    if estimator is None:
        sharpness = _calibrate(models, held, labels)
        models = [replace(model, sharpness=sharpness) for model in models]
    chances = np.concatenate([model.predict(rows.inputs) for model, rows in zip(models, held)])
    score = Score(int((chances.argmax(axis=1) == labels).sum()), len(labels))
    errors = ((chances - one_hot(labels, sample.classes)) ** 2).sum(axis=1)
    return Trial(recipe, models, sharpness, score, errors)


def _calibrate(models: list[Any], held: list[Sample], labels: Index) -> float:
    """The sharpness under which the held-out labels are likeliest (Platt 1999)."""
    from scipy.optimize import minimize_scalar

    scores = np.concatenate([model.scores(rows.inputs) for model, rows in zip(models, held)])
    priors = np.repeat([model.log_prior for model in models], [len(r.labels) for r in held], axis=0)
    targets = normalised(
        one_hot(labels, scores.shape[1]) + 1 / ((len(labels) + 2) * scores.shape[1])
    )
    targets *= priors > _ABSENT

    def loss(log_sharpness: float) -> float:
        logs = np.exp(log_sharpness) * scores + priors
        logs -= highest(logs)
        return (targets * (np.log(np.exp(logs).sum(axis=1, keepdims=True)) - logs)).sum()

    return float(np.exp(minimize_scalar(loss, bounds=(-4, 6), options={"xatol": 0.01}).x))


def fit(sample: Sample, recipe: Recipe, estimator: Any, sharpness: float = 1.0) -> Model:
    """Logistic regression, unless the caller gave an estimator."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    scales = {name: _scale(name, sample.inputs[name]) for name in recipe.inputs}
    design = _design(sample.inputs, scales)
    counts = np.bincount(sample.labels, minlength=sample.classes)
    seen = np.flatnonzero(counts)
    learnable = len(seen) > 1 and design.shape[1]
    if estimator is not None and learnable:
        return _fit_custom(estimator, design, sample, scales)
    weights, bias = np.zeros((design.shape[1], sample.classes), np.float32), np.zeros(len(counts))
    if learnable:
        # Classes weigh the same in the fit, which keeps a strong penalty from erasing the small
        # ones. Their true sizes come back as the prior.
        model = LogisticRegression(C=recipe.freedom, class_weight="balanced", max_iter=200)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("ignore", "The number of unique classes")
            model.fit(design, sample.labels)
        scored = seen[-len(model.coef_) :]  # of two classes, only the second has weights
        weights[:, scored], bias[scored] = model.coef_.T, model.intercept_
    bounds = np.cumsum([sample.inputs[name].shape[1] for name in scales])
    pieces = zip(scales.items(), np.split(weights, bounds[:-1]))
    log_prior = np.where(counts > 0, np.log(shares(counts)), _ABSENT)
    return Linear(
        {name: piece * scale for (name, scale), piece in pieces}, bias, log_prior, sharpness
    )


def _fit_custom(estimator: Any, design: Any, sample: Sample, scales: dict[str, float]) -> Custom:
    from sklearn.base import clone

    cells = design.shape[0] * design.shape[1]
    forms = [True] if not sparse.issparse(design) or design.nnz > cells / 2 else [False, True]
    for dense in forms if cells <= _MOST_DENSE_CELLS else forms[:1]:
        try:
            fitted = clone(estimator).fit(_as_wanted(design, dense), sample.labels)
            return Custom(fitted, scales, dense, sample.classes)
        except (TypeError, ValueError) as error:
            failure = error
    raise InputError(f"classifier could not be fitted to the labelled nodes: {failure}")


def _scale(name: str, values: Any) -> float:
    """Label shares can be minute. Those that are not 0 are brought to a length of about 0.3."""
    if name in ("features", "smoothed", "side"):
        return 1.0
    squares = totals(values**2)
    squares = squares[squares > _ROUNDING**2]
    return 0.3 / float(np.sqrt(squares.mean())) if len(squares) else 0.0


def _design(inputs: Inputs, scales: Mapping[str, float]) -> Any:
    pieces = [inputs[name] * scale for name, scale in scales.items()]
    if any(map(sparse.issparse, pieces)):
        return sparse.hstack(list(map(sparse.csr_array, pieces)), format="csr")
    return np.hstack(pieces)


def _as_wanted(design: Any, dense: bool) -> Any:
    if not sparse.issparse(design):
        return design
    # The matrix class narrows its indices to the 32 bits that scikit-learn's trees insist on.
    arrays = design.data, design.indices, design.indptr
    return design.toarray() if dense else sparse.csr_matrix(arrays, design.shape)
