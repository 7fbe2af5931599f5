"""What every method of `classify` is given, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from bcd_spark.classify.graph import Graph, Nodes
from bcd_spark.classify.settings import ClassifySettings
from bcd_spark.engine.kernels import Array, Floats, Index, Keys
from bcd_spark.engine.keys import find
from bcd_spark.engine.steps import Runner, Shards
from bcd_spark.run import Run

# Past this many edges times classes, choices are made on one fold and in few sweeps.
LARGE = 10_000_000


@dataclass(frozen=True, eq=False)
class Classes:
    """The classes in the order of their labels, which numbers them."""

    labels: pa.Array
    keys: Keys

    def __len__(self) -> int:
        return len(self.keys)

    def number(self, keys: Keys) -> Index:
        """Each label's class, or -1."""
        order = np.argsort(self.keys)
        return np.append(order, -1).astype(np.int32)[find(self.keys[order], keys)]


@dataclass(frozen=True, eq=False)
class Seeds:
    """The labels that each of several trials may see. Trials run side by side, as columns."""

    labels: Shards  # (nodes, trials): a class, or -1
    counts: Array  # (trials, sides, classes)


@dataclass(frozen=True, eq=False)
class Features:
    rows: Shards  # {"features": a `Sparse` with a row for each node}
    nodes: int  # that have features
    cells: int


@dataclass(frozen=True, eq=False)
class Problem:
    run: Run
    settings: ClassifySettings
    graph: Graph
    classes: Classes
    given: Seeds  # one trial, which sees every label
    features: Features | None
    priors: Shards | None  # (nodes, classes); 0 throughout for a node that has none
    potential: Floats | None  # [src class, dst class], if the user set it

    @property
    def runner(self) -> Runner:
        return self.run.runner

    @property
    def label_counts(self) -> Array:
        return self.given.counts[0].sum(axis=0)

    @property
    def work(self) -> int:
        return self.graph.edge_count * len(self.classes)

    @property
    def large(self) -> bool:
        return self.work > LARGE

    def stopping(self, iterations: int, tolerance: float) -> "Stopping":
        """The user's limits, or else these."""
        chosen = self.settings.tolerance
        return Stopping(
            self.settings.iterations or iterations, tolerance if chosen is None else chosen
        )


@dataclass(frozen=True)
class Stopping:
    iterations: int
    tolerance: float

    def met(self, change: float) -> bool:
        return change <= self.tolerance

    def early(self, change: float) -> bool:
        """Whether to leave the loop. A tolerance of 0 runs every iteration."""
        return self.tolerance > 0 and self.met(change)


@dataclass(frozen=True, eq=False)
class Outcome:
    probabilities: Shards  # (nodes, trials, classes); 0 throughout for an unreached node
    changes: list[float]  # one for each iteration
    converged: bool
    resolved: Mapping[str, Any] = field(default_factory=dict)  # settings that were chosen
    details: Mapping[str, Any] = field(default_factory=dict)


def count_labels(labels: Index, nodes: Nodes, classes: int) -> Array:
    """How many nodes of each side have each class."""
    sides = np.split(labels, [nodes.first_dst])
    return np.stack([np.bincount(side[side >= 0], minlength=classes) for side in sides])


def one_hot(labels: Index, classes: int, dtype: Any = np.float32) -> Floats:
    """A last axis of 0s with a 1 at the label. The label -1 gets no 1."""
    return np.eye(classes + 1, classes, dtype=dtype).take(labels, axis=0)


def shares(counts: Array) -> Floats:
    """Each class's share of the labels, as if each had one more."""
    return (counts + 1) / (counts + 1).sum(axis=-1, keepdims=True)


def totals(values: Floats) -> Floats:
    """The sums along the last axis. `sum` is several times slower on a short one."""
    return np.einsum("...c->...", values)


def normalised(values: Floats) -> Floats:
    """Scaled to add up to 1 along the last axis, where they are not all 0."""
    total = totals(values)[..., None]
    return values / np.where(total > 0, total, 1)


def softmax(logs: Floats) -> Floats:
    return normalised(np.exp(logs - highest(logs)))


def highest(values: Floats) -> Floats:
    """The maxima along the last axis, which is kept. `max` is slower on a short one."""
    return np.take_along_axis(values, values.argmax(axis=-1)[..., None], axis=-1)
