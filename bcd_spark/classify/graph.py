"""Builds the undirected graph that labels spread over.

Each block holds every edge of its nodes, so an edge is stored at both of its ends. A bipartite
graph is one graph too: a block numbers its src nodes first and its dst nodes after them.

Most tables list an edge once, and a reversed copy is sent to its far end. One that lists both
directions of every edge, as a symmetric matrix does, needs no copies.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bcd_spark.engine.blocks import Adjacency, Flipped, Ghosts, Route, flip, link, unflip
from bcd_spark.engine.kernels import Flags, Floats, Index, Keys, Offsets, kernel
from bcd_spark.engine.keys import distinct, find, frozen, mix, union
from bcd_spark.engine.rows import Rows, gather, scatter
from bcd_spark.engine.steps import Out, Outbox, Part, Shards
from bcd_spark.errors import InputError
from bcd_spark.run import Run
from bcd_spark.tables.load import IdColumn

# Weights are kept in single precision, with room left for their sums.
_WEIGHT_RANGE = 1e-30, 1e30


@dataclass(frozen=True, eq=False)
class Nodes:
    """The nodes that one block owns."""

    keys: Keys
    first_dst: int  # past the end, unless the graph is bipartite

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def sides(self) -> tuple[slice, slice]:
        return slice(self.first_dst), slice(self.first_dst, None)

    def on_dst(self) -> Flags:
        return np.arange(len(self)) >= self.first_dst

    def find(self, keys: Keys, on_dst: Flags) -> Index:
        """Each node's place, or -1."""
        places = find(self.keys[: self.first_dst], keys)
        among_dst = find(self.keys[self.first_dst :], keys[on_dst])
        places[on_dst] = np.where(among_dst < 0, -1, among_dst + self.first_dst)
        return places


@dataclass(frozen=True, eq=False)
class Graph:
    nodes: Shards
    edges: Shards  # an Adjacency
    ghosts: Shards
    route: Shards
    degrees: Shards  # each node's total weight
    node_count: int
    edge_count: int
    mean_weight: float
    most_nodes: int  # in one block
    most_edges: int
    ids: dict[str, IdColumn]


class _Read(NamedTuple):
    merged: int
    loops: int
    directed: int  # distinct edges, each direction counted
    symmetric: bool


class _Size(NamedTuple):
    nodes: int
    ends: int  # of edges
    weight: float


def read_graph(run: Run, mentions: list[Shards], bipartite: bool) -> Graph:
    """`mentions` are rows of other tables, whose nodes are added."""
    loaded = run.load("edges", by=_by_src)
    out = run.runner.step(_link_out, loaded.rows, *mentions, bipartite=bipartite)
    if out.stats[0].symmetric:
        done = run.runner.step(_add_route, out.outgoing, out.requests)
    else:
        done = run.runner.step(_add_reverse, out.outgoing, out.flipped, bipartite=bipartite)
    read, size = out.total, done.total
    if not size.ends:
        raise InputError(
            f"{run.sources['edges'].label} has no usable edge. An edge needs a weight above 0 "
            "and, without --bipartite, two different nodes."
        )
    run.count("edges", merged=read.merged + read.directed - size.ends // 2, dropped=read.loops)
    return Graph(
        **done.outputs,
        node_count=size.nodes,
        edge_count=size.ends // 2,
        mean_weight=size.weight / size.ends,
        most_nodes=max(block.nodes for block in done.stats),
        most_edges=max(block.ends for block in done.stats) // 2,
        ids=loaded.ids,
    )


def _by_src(rows: Rows, blocks: int) -> Outbox:
    """Each block also gets the chunk's skew, so all can tell whether the table is symmetric."""
    weights = rows.get("weight", np.empty(0)).view(np.int64)
    skew = np.array([_skew(frozen(rows["src"]), frozen(rows["dst"]), frozen(weights))], np.uint64)
    mail = scatter(rows, rows["src"], blocks)
    return Outbox({block: own | {"skew": skew} for block, own in mail.items()})


@kernel
def _skew(src: Keys, dst: Keys, weights: Keys) -> np.uint64:
    """A sum of 64-bit hashes, in which a row cancels only its own reverse."""
    skew = np.uint64(0)
    for e in range(len(src)):
        pair = np.int64(mix(min(src[e], dst[e]))) ^ max(src[e], dst[e])
        mark = mix(np.int64(mix(pair)) ^ weights[e]) if len(weights) else mix(pair)
        skew += mark * np.uint64(np.int64(src[e] < dst[e]) - np.int64(src[e] > dst[e]))
    return skew


@dataclass(frozen=True, eq=False)
class _Outgoing:
    nodes: Keys
    edges: Adjacency
    ghosts: Ghosts
    route: Route
    other_dst: Keys  # dst nodes that only another table names


def _link_out(part: Part, inbox: list[Rows], *mentions: Rows, bipartite: bool) -> Out:
    rows = gather(inbox)
    symmetric = not (rows.pop("skew").sum() or bipartite)
    others = [table["node"][~table["on_dst"]] for table in mentions]
    loops = 0
    if not bipartite and (looped := rows["src"] == rows["dst"]).any():
        loops = int(looped.sum())
        others.append(rows["src"][looped])
        rows = {name: column[~looped] for name, column in rows.items()}
    linked = link(rows["src"], rows["dst"], part.blocks, union(*others))
    weights = np.empty(0)
    if "weight" in rows:
        weights = linked.repeats.sum(rows["weight"])
    elif linked.repeats.merged:
        weights = linked.repeats.count()
    edges = linked.edges.weighted(weights.clip(*_WEIGHT_RANGE).astype(np.float32))
    read = _Read(linked.repeats.merged, loops, len(edges.indices), symmetric)
    if symmetric:
        whole = linked.nodes, edges, linked.ghosts
        return Out(read, outgoing=whole, requests=linked.ghosts.request())
    flipped, route = flip(linked.nodes, edges, linked.ghosts)
    other_dst = union(*(table["node"][table["on_dst"]] for table in mentions))
    outgoing = _Outgoing(linked.nodes, edges, linked.ghosts, route, other_dst)
    return Out(read, outgoing=outgoing, flipped=flipped)


def _add_route(part: Part, out: tuple[Keys, Adjacency, Ghosts], requests: list[Keys]) -> Out:
    keys, edges, ghosts = out
    return _finished(Nodes(keys, len(keys)), edges, ghosts, Route.to(keys, requests))


def _add_reverse(part: Part, out: _Outgoing, inbox: list[Flipped], *, bipartite: bool) -> Out:
    in_nodes, in_edges, in_ghosts, in_route = unflip(inbox, out.other_dst)
    keys, out_rows, in_rows = _combine(out.nodes, in_nodes, bipartite)
    ghosts, in_columns, out_columns = _combine_ghosts(in_ghosts, out.ghosts, bipartite)
    wanted = []
    for senders, receivers in zip(out.route.wanted, in_route.wanted):
        needed = np.zeros(len(keys), np.bool_)
        needed[out_rows[senders]] = needed[in_rows[receivers]] = True
        wanted.append(np.flatnonzero(needed).astype(np.int32))
    edges = _overlay(
        _renumber(out.edges, out_rows, out_columns, len(keys)),
        _renumber(in_edges, in_rows, in_columns, len(keys)),
    )
    nodes = Nodes(keys, len(out.nodes) if bipartite else len(keys))
    return _finished(nodes, edges, ghosts, Route(wanted))


def _finished(nodes: Nodes, edges: Adjacency, ghosts: Ghosts, route: Route) -> Out:
    degrees = edges.degrees()
    size = _Size(len(nodes), len(edges.indices), float(degrees.sum()))
    return Out(size, nodes=nodes, edges=edges, ghosts=ghosts, route=route, degrees=degrees)


def _combine(src: Keys, dst: Keys, bipartite: bool) -> tuple[Keys, Index, Index]:
    """One list of nodes from two sorted ones, and the new places of each."""
    keys = np.concatenate([src, dst])
    keys, places = (keys, np.arange(len(keys), dtype=np.int32)) if bipartite else distinct(keys)
    return keys, places[: len(src)], places[len(src) :]


def _combine_ghosts(src: Ghosts, dst: Ghosts, bipartite: bool) -> tuple[Ghosts, Index, Index]:
    keys, src_places, dst_places = zip(
        *(
            _combine(src.keys[slice(*left)], dst.keys[slice(*right)], bipartite)
            for left, right in zip(pairwise(src.bounds), pairwise(dst.bounds))
        )
    )
    bounds = np.cumsum([0, *map(len, keys)])
    src_all, dst_all = (
        np.concatenate([piece + int(start) for piece, start in zip(places, bounds)])
        for places in (src_places, dst_places)
    )
    return Ghosts(np.concatenate(keys), bounds), src_all, dst_all


def _renumber(edges: Adjacency, rows: Index, columns: Index, count: int) -> Adjacency:
    """Both maps rise, so each row stays sorted."""
    indptr = np.zeros(count + 1, np.int64)
    indptr[rows + 1] = edges.counts()
    return Adjacency(indptr.cumsum(), columns.take(edges.indices), edges.weights)


def _overlay(first: Adjacency, second: Adjacency) -> Adjacency:
    """The edges of either. One that is in both gets the larger weight."""
    most = len(first.indices) + len(second.indices)
    weighted = len(first.weights) or len(second.weights)
    indptr, indices = np.zeros_like(first.indptr), np.empty(most, np.int32)
    weights = np.empty(most if weighted else 0, np.float32)
    _merge_rows(*first.arrays, *second.arrays, indptr, indices, weights)
    return Adjacency(indptr, indices[: indptr[-1]], weights[: indptr[-1]])


@kernel
def _merge_rows(
    a_indptr: Offsets,
    a_indices: Index,
    a_weights: Floats,
    b_indptr: Offsets,
    b_indices: Index,
    b_weights: Floats,
    indptr: Offsets,
    indices: Index,
    weights: Floats,
) -> None:
    a = b = count = 0
    past_all = 2**31
    for row in range(1, len(indptr)):
        while a < a_indptr[row] or b < b_indptr[row]:
            left = a_indices[a] if a < a_indptr[row] else past_all
            right = b_indices[b] if b < b_indptr[row] else past_all
            indices[count] = min(left, right)
            if len(weights):
                weights[count] = 0
                if left <= right:
                    weights[count] = a_weights[a] if len(a_weights) else 1
                if right <= left:
                    weights[count] = max(weights[count], b_weights[b] if len(b_weights) else 1)
            a += left <= right
            b += right <= left
            count += 1
        indptr[row] = count
