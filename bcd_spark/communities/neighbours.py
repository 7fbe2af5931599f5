"""F-NMTF's regulariser: each side's nearest-neighbour graph W, and its eigenvector basis.

W links two nodes if either is among the other's k nearest by cosine. The basis is
B = P Sigma^(1/2), from the leading eigenpairs of D^(-1/2) W D^(-1/2).
"""

from dataclasses import replace

import numpy as np

from bcd_spark.communities.graph import Graph, Identity, Nodes
from bcd_spark.engine.blocks import Adjacency, Ghosts, Route, link
from bcd_spark.engine.kernels import Floats, Keys
from bcd_spark.engine.rows import Rows, gather, join, scatter
from bcd_spark.engine.steps import Out, Part, Runner, Shards
from bcd_spark.linalg import two_hop
from bcd_spark.linalg.eigen import Factor, leading_eigenvectors

MOST_COLUMNS = 64
# Candidate pairs for each side: so many, or 32 for each edge if that is more.
CANDIDATES = 50_000_000
# Rounds of subspace iteration: as many as fit this many numbers, within these bounds.
EIGEN_WORK, ROUNDS = 6_000_000, (2, 12)


def neighbour_graph(
    runner: Runner, graph: Graph, side: int, k: int, seed: int, weighted: bool = True
) -> Shards:
    """D^(-1/2) W D^(-1/2) as a `Factor` in each block. Unless `weighted`, each edge counts as 1."""
    own, other = graph.layers[side], graph.layers[graph.opposite(side)]
    measured = runner.step(_lengths, own.nodes, own.edges, weighted=weighted)
    bound = two_hop.affordable_bound(runner.step(_work, other.edges).total, CANDIDATES)
    inputs = other.nodes, other.edges, other.identity, measured.lengths
    offers = runner.step(_offer, *inputs, bound=bound, seed=seed, weighted=weighted).offers
    inputs = own.nodes, own.edges, own.identity, offers
    pairs = runner.step(_nearest, *inputs, k=k, weighted=weighted).pairs
    linked = runner.step(_link, own.identity, pairs)
    routed = runner.step(_route, linked.draft, linked.requests)
    return runner.step(_normalise, routed.factor, routed.degrees).factor


def basis(
    runner: Runner, factor: Shards, nodes: int, count: int, seed: int, unit_rows: bool
) -> Shards:
    """B, of at most min(count, 64) columns. A node with no neighbour has a zero row."""
    width = min(count, MOST_COLUMNS)
    rounds = int(np.clip(EIGEN_WORK // (nodes * width), *ROUNDS))
    # A few spare columns speed up the last wanted ones, where they cost little.
    spare = 4 if rounds > ROUNDS[0] else 0
    found = leading_eigenvectors(runner, [factor], width + spare, seed, lowest=-1, rounds=rounds)
    roots = np.sqrt(np.maximum(found.values[:width], 0)).astype(np.float32)
    return runner.step(_scale, factor, found.vectors, roots=roots, unit_rows=unit_rows).basis


def _counted(edges: Adjacency, weighted: bool) -> Adjacency:
    return edges if weighted else Adjacency(edges.indptr, edges.indices)


def _row_lengths(nodes: Nodes, edges: Adjacency) -> Floats:
    if not len(edges.weights):
        return np.sqrt(edges.counts())
    shares = edges.weights / nodes.degrees.take(edges.sources())  # squares of these cannot overflow
    return nodes.degrees * np.sqrt(replace(edges, weights=shares**2).degrees())


def _lengths(part: Part, nodes: Nodes, edges: Adjacency, *, weighted: bool) -> Out:
    return Out(lengths=nodes.route.send(_row_lengths(nodes, _counted(edges, weighted))))


def _work(part: Part, edges: Adjacency) -> Out:
    return Out(two_hop.work_by_bound(edges))


def _divided(edges: Adjacency, by: Floats) -> Adjacency:
    return replace(edges, weights=(edges.all_weights() / by).astype(np.float32))


def _offer(
    part: Part,
    nodes: Nodes,
    edges: Adjacency,
    identity: Identity,
    lengths: list[Floats],
    *,
    bound: int,
    seed: int,
    weighted: bool,
) -> Out:
    unit = _divided(_counted(edges, weighted), join(lengths).take(edges.indices))
    arguments = identity.keys, unit, identity.ghosts, nodes.route
    return Out(offers=two_hop.offer(*arguments, bound=bound, seed=seed))


def _nearest(
    part: Part,
    nodes: Nodes,
    edges: Adjacency,
    identity: Identity,
    offers: list[Rows],
    *,
    k: int,
    weighted: bool,
) -> Out:
    edges = _counted(edges, weighted)
    unit = _divided(edges, _row_lengths(nodes, edges).take(edges.sources()))
    found = two_hop.strongest(part, identity.keys, unit, offers, k=k)
    own = identity.keys.take(found.rows)
    both = {"src": np.concatenate([own, found.keys]), "dst": np.concatenate([found.keys, own])}
    return Out(pairs=scatter(both, both["src"], part.blocks))


def _link(part: Part, identity: Identity, inbox: list[Rows]) -> Out:
    pairs = gather(inbox)
    linked = link(pairs["src"], pairs["dst"], part.blocks, also=identity.keys)
    return Out(draft=(linked.nodes, linked.edges, linked.ghosts), requests=linked.ghosts.request())


def _route(part: Part, draft: tuple[Keys, Adjacency, Ghosts], requests: list[Keys]) -> Out:
    keys, edges, _ = draft
    route = Route.to(keys, requests)
    return Out(factor=Factor(keys, edges, route), degrees=route.send(edges.degrees()))


def _normalise(part: Part, factor: Factor, far: list[Floats]) -> Out:
    edges = factor.edges
    products = edges.degrees().take(edges.sources()) * join(far).take(edges.indices)
    return Out(factor=replace(factor, edges=_divided(edges, np.sqrt(products))))


def _scale(part: Part, factor: Factor, vectors: Floats, *, roots: Floats, unit_rows: bool) -> Out:
    rows = vectors[:, : len(roots)] * roots
    rows[factor.edges.counts() == 0] = 0
    return Out(basis=unit(rows) if unit_rows else rows)


def unit(rows: Floats) -> Floats:
    """Rows of length 1, or 0 where there is only rounding noise."""
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    return rows * np.divide(1, lengths, np.zeros_like(lengths), where=lengths > 1e-7)[:, None]
