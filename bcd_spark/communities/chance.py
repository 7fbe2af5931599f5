"""Tells structure from noise. Sparse random graphs have partitions of high modularity too."""

from dataclasses import dataclass

import numpy as np

from bcd_spark.communities.graph import ROWS, Graph, Identity, build_graph, edge_rows
from bcd_spark.engine.blocks import Adjacency
from bcd_spark.engine.keys import hashes
from bcd_spark.engine.rows import Rows, gather, scatter
from bcd_spark.engine.steps import Out, Part, Runner


@dataclass(frozen=True)
class Verdict:
    structure: bool = True
    shuffled: float | None = None  # a shuffle's modularity, unless Q is far above any


def may_be_chance(graph: Graph, modularity: float) -> bool:
    """Whether Q is low enough to be worth a shuffle.

    Random graphs reach about (nodes / edges)^(2/3) (Guimera, Sales-Pardo and Amaral, 2004).
    """
    return modularity < (graph.count / graph.evenness) ** (2 / 3) + 0.03 + margin(graph)


def margin(graph: Graph) -> float:
    """How far Q must lie above a shuffle's to be more than the spread between shuffles."""
    return 0.003 + 0.4 / np.sqrt(graph.evenness)


def shuffled(runner: Runner, graph: Graph, seed: int) -> Graph:
    """The edges with their dst ends dealt out again at random: each node keeps its edge count."""
    rows = graph.layers[ROWS]
    dealt = runner.step(_deal, rows.identity, rows.edges, seed=seed).rows
    return build_graph(runner, runner.step(_swap_ends, dealt, seed=seed).rows)


def _deal(part: Part, identity: Identity, edges: Adjacency, *, seed: int) -> Out:
    rows = edge_rows(identity, edges)
    return Out(rows=scatter(rows, hashes(hashes(rows["src"], seed) ^ rows["dst"]), part.blocks))


def _swap_ends(part: Part, inbox: list[Rows], *, seed: int) -> Out:
    rows = gather(inbox)
    rows = rows | {"dst": np.random.default_rng([seed, part.index]).permutation(rows["dst"])}
    return Out(rows=scatter(rows, rows["src"], part.blocks))
