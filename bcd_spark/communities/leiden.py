"""Searches a level that fits one task, with immediate updates.

A pass is Traag, Waltman and van Eck's Leiden algorithm. Several independent searches are combined
through Ovelgoenne and Geyer-Schulz's core groups: nodes that every search put together become one
node, and the smaller graph is searched again.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bcd_spark.communities import gains
from bcd_spark.engine.blocks import Adjacency
from bcd_spark.engine.kernels import Floats, Index
from bcd_spark.engine.keys import distinct
from bcd_spark.engine.steps import Part
from bcd_spark.engine.totals import add_rows

# The fixed cost of a pass, in edges, which is what bounds the search of a tiny graph.
PASS_OVERHEAD = 2_000
MOST_TRIES = 16


@dataclass(frozen=True, eq=False)
class Whole:
    """A whole level: its edges point at its own nodes, and there are no loops."""

    edges: Adjacency
    volumes: Floats
    price: float
    inertia: float = 0.0

    def __len__(self) -> int:
        return len(self.edges)

    def alone(self) -> Index:
        return np.arange(len(self), dtype=np.int32)

    def collapse(self, groups: Index, count: int) -> "Whole":
        edges = gains.between_groups(self.edges, groups, count, groups, count, loops=False)
        return replace(self, edges=edges, volumes=add_rows(groups, self.volumes, count))

    def score(self, labels: Index) -> float:
        """M * Q, less the weight inside the nodes themselves."""
        totals = add_rows(labels, self.volumes, len(self))
        inside = gains.weight_inside(self.edges, labels, labels).sum() / 2
        return float(inside - ((self.price * totals[:, 0]) * totals[:, 1]).sum())

    def move(self, labels: Index, seed: int, within: Index | None = None) -> tuple[Index, int]:
        """Move nodes while any gains. Returns labels from 0, and their count."""
        count, labels, queue = len(self), labels.copy(), self.alone()
        gains.shuffle(queue, seed)
        fence = gains.NO_FENCE if within is None else (within.astype(np.int64),) * 2
        room = 2 * count if within is None else count
        totals, waiting = add_rows(labels, self.volumes, room), np.ones(count, np.bool_)
        ranks, scratch = np.zeros(room, np.int64), gains.scratch_for(room)
        gains.move_in_turn(
            queue, waiting, labels, self.edges.arrays, fence, self.volumes, totals,
            (self.price, self.inertia), ranks, scratch,
        )  # fmt: skip
        used, labels = distinct(labels)
        return labels, len(used)


def leiden_pass(graph: Whole, labels: Index, seed: int) -> Index:
    """Move nodes, split each community into tight groups, and repeat with those as the nodes."""
    labels, count = graph.move(labels, seed)
    if count == len(graph):
        return labels
    groups, size = graph.move(graph.alone(), seed + 1, within=labels)
    if size == len(graph):
        groups, size = labels, count
    coarse = leiden_pass(graph.collapse(groups, size), _of_groups(labels, groups, size), seed + 2)
    return coarse.take(groups)


def improve(graph: Whole, labels: Index, seed: int, passes: int) -> Index:
    for number in range(passes):
        labels = leiden_pass(graph, labels, seed + 1000 * number)
    return labels


def search(part: Part, graph: Whole, start: Index | None, seed: int, work: int) -> Index:
    """The best labels that about `work` visits to edges find. Never worse than `start`."""
    passes = work // (len(graph.edges.indices) + PASS_OVERHEAD)
    tries = min(passes // 4, MOST_TRIES)
    seeds = np.random.default_rng(seed).integers(2**62, size=tries + 2).tolist()
    if tries < 2:
        return improve(graph, graph.alone() if start is None else start, seeds[0], max(2, passes))
    starts = [graph.alone() if start is None or number else start for number in range(tries)]
    found = part.each(partial(improve, graph, passes=2 if tries > 6 else 1), starts, seeds[:tries])
    best = cores = max(found, key=graph.score)
    for labels in found:
        pairs, cores = distinct(cores.astype(np.int64) * (labels.max() + 1) + labels)
    if len(pairs) < 0.9 * len(graph):
        coarse, coarse_start = (
            graph.collapse(cores, len(pairs)),
            _of_groups(best, cores, len(pairs)),
        )
        best = search(part, coarse, coarse_start, seeds[-1], work // 2).take(cores)
    return improve(graph, best, seeds[-2], passes=2)


def _of_groups(labels: Index, groups: Index, count: int) -> Index:
    """The label of each group, whose members all share one."""
    found = np.empty(count, np.int32)
    found[groups] = labels
    return found
