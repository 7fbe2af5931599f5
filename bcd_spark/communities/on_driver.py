"""Brings the graph to the driver for a baseline, and takes its labels back to the blocks."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from bcd_spark.communities.baselines import BASELINES
from bcd_spark.communities.graph import COLUMNS, ROWS, Graph, Identity, Labels, Nodes, edge_rows
from bcd_spark.communities.neighbours import neighbour_graph
from bcd_spark.communities.settings import CommunitySettings
from bcd_spark.engine.blocks import Adjacency
from bcd_spark.engine.kernels import Keys
from bcd_spark.engine.keys import distinct, find
from bcd_spark.engine.rows import gather, join
from bcd_spark.engine.steps import Out, Part, Runner
from bcd_spark.linalg.eigen import Factor


def run_baseline(
    runner: Runner, settings: CommunitySettings, graph: Graph, count: int | None
) -> tuple[list[Labels], int, bool]:
    """The labels, the number of iterations, and whether they converged."""
    baseline, rows = BASELINES[settings.method], graph.layers[ROWS]
    edges = gather(runner.step(_report_edges, rows.identity, rows.edges).stats)
    (src, row_of), (dst, column_of) = distinct(edges["src"]), distinct(edges["dst"])
    keys, cells = (src, dst), (row_of, column_of)
    arguments: list[Any] = [sp.csr_array((edges["weight"], cells))]
    if baseline.needs_neighbours:
        for side in (ROWS, COLUMNS):
            factor = neighbour_graph(runner, graph, side, settings.neighbours, settings.seed)
            pairs = gather(
                runner.step(_report_pairs, factor, runner.step(_send_keys, factor).keys).stats
            )
            ends = [find(keys[side], pairs[end]) for end in ("src", "dst")]
            arguments.append(sp.csr_array((np.ones(len(ends[0])), ends), (len(keys[side]),) * 2))
    given = {"count": count, "iterations": settings.iterations, "tolerance": settings.tolerance}
    if baseline.needs_neighbours:
        given |= {"alpha": settings.alpha, "beta": settings.beta}
    found = baseline.fit(
        *arguments, seed=settings.seed, **{k: v for k, v in given.items() if v is not None}
    )
    labels = [
        Labels.of(runner.step(_look_up, layer.nodes, layer.identity, keys=known, labels=values))
        for layer, known, values in zip(graph.layers, keys, (found.rows, found.columns))
    ]
    return labels, found.iterations, found.converged


def _report_edges(part: Part, identity: Identity, edges: Adjacency) -> Out:
    return Out(edge_rows(identity, edges))


def _send_keys(part: Part, factor: Factor) -> Out:
    return Out(keys=factor.route.send(factor.keys))


def _report_pairs(part: Part, factor: Factor, ghosts: list[Keys]) -> Out:
    edges = factor.edges
    return Out({"src": factor.keys.take(edges.sources()), "dst": join(ghosts).take(edges.indices)})


def _look_up(part: Part, nodes: Nodes, identity: Identity, *, keys: Keys, labels: Keys) -> Out:
    return nodes.labelled(labels.take(find(keys, identity.keys)).astype(np.int64))
