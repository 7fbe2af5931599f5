"""Improves a start for F-NMTF by a few sweeps in which a node may be unsure of its cluster.

Where structure is weak, one-hot labels lock in the start's mistakes: a doubtful node speaks as
loudly as a certain one. These are mean-field updates of the Poisson model, with S held still.
"""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from bcd_spark.communities.fnmtf import Model
from bcd_spark.communities.graph import COLUMNS, ROWS, Labels, Nodes
from bcd_spark.engine.blocks import Adjacency
from bcd_spark.engine.kernels import Array, Floats
from bcd_spark.engine.rows import join
from bcd_spark.engine.steps import Out, Part
from bcd_spark.linalg.eigen import product

SWEEPS = 4


def soften(model: Model, labels: list[Labels]) -> list[Labels]:
    graph, state = model.graph, model.start(labels)
    # As in the spectrum, weights count as repeated edges. The 1 keeps an empty block possible.
    scale = graph.evenness / graph.total
    W = state.W * scale + 1
    logs = np.log(W * W.sum() / np.outer(W.sum(axis=1), W.sum(axis=0)))
    labels, heard, volumes = state.labels, state.labels[COLUMNS].ghosts, W.sum(axis=0)
    for side in (ROWS, COLUMNS) * SWEEPS:
        layer, table = graph.layers[side], logs.T if side == ROWS else logs
        constants = {"table": table, "shares": volumes / volumes.sum(), "scale": scale}
        done = model.runner.step(_weigh, layer.nodes, layer.edges, heard, **constants)
        labels[side], heard, volumes = Labels.of(done), done.chances, done.total
    return labels


def _weigh(
    part: Part,
    nodes: Nodes,
    edges: Adjacency,
    inbox: list[Array],
    *,
    table: Floats,
    shares: Floats,
    scale: float,
) -> Out:
    """`inbox` holds the other side's chances or, at first, its labels."""
    far = join(inbox)
    far = far if far.ndim == 2 else np.eye(len(table), dtype=np.float32)[far]
    scaled = replace(edges, weights=(edges.all_weights() * scale).astype(np.float32))
    excess = product(part, scaled, far) - np.outer(nodes.degrees * scale, shares)
    chances = softmax(excess @ table, axis=1).astype(np.float32)
    labels, volumes = chances.argmax(axis=1), nodes.degrees @ chances
    return nodes.labelled(labels, volumes, chances=nodes.route.send(chances))
