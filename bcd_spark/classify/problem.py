"""What every method of `classify` is given, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from bcd_spark.classify.chances import shares
from bcd_spark.classify.graph import Graph, Nodes
from bcd_spark.classify.loop import Loop
from bcd_spark.classify.settings import ClassifySettings
from bcd_spark.engine.kernels import Array, Floats, Index, Keys
from bcd_spark.engine.keys import find
from bcd_spark.engine.steps import Runner, Shards
from bcd_spark.run import Run

# Past this many edges times classes, choices are made on one fold and in few sweeps.
LARGE = 10_000_000
_FINEST_SINGLE = 1e-5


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
    def label_shares(self) -> Floats:
        return shares(self.label_counts).astype(np.float32)

    @property
    def work(self) -> int:
        return self.graph.edge_count * len(self.classes)

    @property
    def large(self) -> bool:
        return self.work > LARGE

    def loop(self, name: str, most: int, tolerance: float) -> Loop:
        return Loop.of(self.run, self.settings, name, most, tolerance)

    def precision(self, loop: Loop) -> str:
        """Single precision halves a large graph's traffic, but cannot meet a fine tolerance."""
        return "float32" if self.large and not 0 < loop.tolerance < _FINEST_SINGLE else "float64"


@dataclass(frozen=True, eq=False)
class Outcome:
    probabilities: Shards  # (nodes, trials, classes); 0 throughout for an unreached node
    loop: Loop
    resolved: Mapping[str, Any] = field(default_factory=dict)  # settings that were chosen
    details: Mapping[str, Any] = field(default_factory=dict)


def count_labels(labels: Index, nodes: Nodes, classes: int) -> Array:
    """How many nodes of each side have each class."""
    sides = (labels[side] for side in nodes.sides)
    return np.stack([np.bincount(side[side >= 0], minlength=classes) for side in sides])
