"""Merges any number of communities down to r, as a start for F-NMTF."""

import numpy as np

from bcd_spark.communities.gains import between_groups
from bcd_spark.communities.graph import COLUMNS, ROWS, Graph, Labels, Nodes
from bcd_spark.communities.numbering import NUMBER, Numbered
from bcd_spark.engine.blocks import Adjacency
from bcd_spark.engine.kernels import Floats, Index, Keys
from bcd_spark.engine.rows import join
from bcd_spark.engine.steps import Out, Part, Runner
from bcd_spark.engine.totals import add_shares, share_out

# The driver merges this many more than r. Smaller communities are first dealt into the spare ones.
SPARE = 400

Places = tuple[Keys, list[Index]]


def merge_to(runner: Runner, graph: Graph, numbered: Numbered, count: int) -> list[Labels]:
    """Labels in [0, count), by the merges that lose least modularity."""
    kept, inputs = min(numbered.count, count + SPARE), (numbered.questions, numbered.answers)
    sums = runner.step(_between, graph.layers[ROWS].edges, *inputs, kept=kept).sums
    W = np.concatenate(runner.step(add_shares, sums).stats) / graph.total
    targets = _agglomerate(W - np.outer(W.sum(axis=1), W.sum(axis=0)), count)
    return [
        Labels.of(runner.step(_relabel, layer.nodes, *inputs, side=side, targets=targets))
        for side, layer in enumerate(graph.layers)
    ]


def _bins(answers: list[Floats], kept: int) -> Index:
    numbers = join(answers)[:, NUMBER].astype(np.int64)
    return np.where(numbers < kept, numbers, kept - 1 - numbers % (SPARE // 2)).astype(np.int32)


def _between(
    part: Part, edges: Adjacency, question: Places, answers: list[Floats], *, kept: int
) -> Out:
    bins, places = _bins(answers, kept), question[1]
    own, far = bins.take(places[ROWS]), bins.take(places[2 + COLUMNS])
    between, W = between_groups(edges, own, kept, far, kept), np.zeros((kept, kept))
    W[between.sources(), between.indices] = between.weights
    return Out(sums=share_out(W, part.blocks))


def _agglomerate(modularity: Floats, count: int) -> Keys:
    gains, targets = modularity + modularity.T, np.arange(len(modularity))
    np.fill_diagonal(gains, -np.inf)
    for _ in range(len(gains) - count):
        kept, gone = np.unravel_index(gains.argmax(), gains.shape)
        gains[kept] = gains[:, kept] = gains[kept] + gains[gone]
        gains[gone] = gains[:, gone] = -np.inf
        targets[targets == gone] = kept
    return np.unique(targets, return_inverse=True)[1]


def _relabel(
    part: Part, nodes: Nodes, question: Places, answers: list[Floats], *, side: int, targets: Keys
) -> Out:
    return nodes.labelled(targets.take(_bins(answers, len(targets))).take(question[1][side]))
