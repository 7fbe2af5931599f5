"""Arithmetic on arrays whose last axis runs over the classes.

NumPy's `sum` and `max` are several times slower on a short last axis than the forms used here.
"""

from typing import Any

import numpy as np

from bcd_spark.engine.kernels import Array, Floats, Index


def one_hot(labels: Index, classes: int, dtype: Any = np.float32) -> Floats:
    """A last axis of 0s with a 1 at the label. The label -1 gets no 1."""
    return np.eye(classes + 1, classes, dtype=dtype).take(labels, axis=0)


def shares(counts: Array) -> Floats:
    """Each class's share of the labels, as if each had one more."""
    return (counts + 1) / (counts + 1).sum(axis=-1, keepdims=True)


def totals(values: Floats) -> Floats:
    return np.einsum("...c->...", values)


def highest(values: Floats) -> Floats:
    """The maxima along the last axis, which is kept."""
    return np.take_along_axis(values, values.argmax(axis=-1)[..., None], axis=-1)


def normalised(values: Floats) -> Floats:
    """Scaled to add up to 1 along the last axis, where they are not all 0."""
    total = totals(values)[..., None]
    return values / np.where(total > 0, total, 1)


def softmax(logs: Floats) -> Floats:
    return normalised(np.exp(logs - highest(logs)))


def inverse_of(values: Floats) -> Floats:
    """1 / value, and 0 for 0."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)
