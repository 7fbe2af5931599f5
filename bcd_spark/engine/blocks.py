"""Cuts an edge table into routed blocks.

A block owns the nodes whose key hashes to it, in key order, and holds their edges as CSR arrays.
The edges point into a table of *ghosts*, the distinct nodes at their far ends: edges a-x, b-x and
b-z need only [x, z]. Edges stay put. Each superstep sends a node's value once to each block that
has it as a ghost, and the messages, concatenated, are the ghost table. The price: a popular node
is copied to every block, and all of one node's edges must fit in one.
"""

from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from bcd_spark import limits
from bcd_spark.engine.kernels import Array, Flags, Floats, Index, Keys, Offsets, kernel
from bcd_spark.engine.keys import distinct, find, group, inverse, owners, union
from bcd_spark.engine.repeats import Repeats
from bcd_spark.engine.rows import join
from bcd_spark.engine.steps import Outbox
from bcd_spark.errors import InputError


@dataclass(frozen=True, eq=False)
class Adjacency:
    """Own node i has edges `indptr[i]:indptr[i + 1]`, in the order of their ghosts."""

    indptr: Offsets
    indices: Index  # places in the ghost table
    weights: Floats = field(default_factory=lambda: np.empty(0))  # empty when all are 1

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @property
    def arrays(self) -> tuple[Offsets, Index, Floats]:
        return self.indptr, self.indices, self.weights

    def weighted(self, weights: Floats) -> "Adjacency":
        return replace(self, weights=weights[:0].copy() if (weights == 1).all() else weights)

    def all_weights(self) -> Floats:
        return self.weights if len(self.weights) else np.ones(len(self.indices), self.weights.dtype)

    def counts(self) -> Offsets:
        """Each node's number of edges."""
        return np.diff(self.indptr)

    def sources(self) -> Index:
        """Each edge's own node."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.counts())

    def degrees(self) -> Floats:
        """Each node's total edge weight."""
        if not len(self.weights):
            return self.counts().astype(np.float64)
        return np.bincount(self.sources(), self.weights, len(self))

    def where(self, kept: Flags) -> "Adjacency":
        """Only the edges that are flagged. The nodes and ghosts stay as they are."""
        places = np.flatnonzero(kept)
        weights = self.weights.take(places) if len(self.weights) else self.weights
        return Adjacency(np.searchsorted(places, self.indptr), self.indices.take(places), weights)

    def transposed(self, ghosts: int) -> "Adjacency":
        """The same edges from each ghost to own nodes."""
        weighted = bool(len(self.weights))
        edges = np.arange(len(self.indices) if weighted else 0, dtype=np.int32)
        indptr, indices, edges = _regroup(self.indices, self.sources(), edges, ghosts)
        return Adjacency(indptr, indices, self.weights.take(edges))


@dataclass(frozen=True, eq=False)
class Ghosts:
    """The nodes at the far end of a block's edges, by owner and then by key."""

    keys: Keys
    bounds: Offsets  # block b owns keys[bounds[b]:bounds[b + 1]]

    def __len__(self) -> int:
        return len(self.keys)

    @staticmethod
    def of(keys: Keys, blocks: int) -> tuple["Ghosts", Index]:
        """The ghost table for these keys, and each key's place in it."""
        found, places = distinct(keys)
        if blocks == 1:
            return Ghosts(found, np.array([0, len(found)])), places
        bounds, order = group(owners(found, blocks), blocks)
        return Ghosts(found[order], bounds), inverse(order).take(places)

    def send(self, values: Array) -> Outbox:
        """Address each ghost's value to its owner."""
        return Outbox(enumerate(values[start:stop] for start, stop in pairwise(self.bounds)))

    def request(self) -> Outbox:
        """Tell each owner which of its nodes this block needs: the input of `Route.to`."""
        return self.send(self.keys)


@dataclass(frozen=True, eq=False)
class Route:
    """Which own nodes each block has as ghosts."""

    wanted: list[Index]

    @staticmethod
    def to(nodes: Keys, requests: list[Keys]) -> "Route":
        """Answer `Ghosts.request`. Every requested key must be among `nodes`."""
        return Route([np.searchsorted(nodes, keys).astype(np.int32) for keys in requests])

    def send(self, values: Array) -> Outbox:
        """Address each own node's value, or row of values, to the blocks that need it."""
        return Outbox(
            enumerate(
                values if len(wanted) == len(values) else values.take(wanted, axis=0)
                for wanted in self.wanted
            )
        )

    def add_up(self, inbox: list[Array], nodes: int) -> Array:
        """Sum, for each own node, what `Ghosts.send` brought."""
        total = np.zeros((nodes, *inbox[0].shape[1:]), inbox[0].dtype)
        for wanted, values in zip(self.wanted, inbox):
            total[slice(None) if len(wanted) == nodes else wanted] += values
        return total


@dataclass(frozen=True, eq=False)
class Linked:
    """A block's edges, sorted and made distinct."""

    nodes: Keys
    edges: Adjacency  # unweighted: `repeats` turns the rows' values into weights
    ghosts: Ghosts
    repeats: Repeats


def link(sources: Keys, targets: Keys, blocks: int, also: Keys | None = None) -> Linked:
    """Build the CSR arrays of the rows that a block was sent. `also` names more own nodes."""
    if len(sources) > limits.EDGES_PER_BLOCK:
        raise InputError(
            f"One block would hold {len(sources):,} edges, and the limit is "
            f"{limits.EDGES_PER_BLOCK:,}. Raise --blocks, or leave out any node with that many."
        )
    nodes, rows = distinct(sources)
    if also is not None:
        with_edges, nodes = nodes, union(nodes, also)
        rows = find(nodes, with_edges).take(rows)
    ghosts, columns = Ghosts.of(targets, blocks)
    # Two stable counting sorts take linear time whatever the largest degree is.
    order = np.arange(len(rows), dtype=np.int32)
    starts, rows, order = _regroup(columns, rows, order, len(ghosts))
    indptr, columns, order = _regroup(rows, Adjacency(starts, rows).sources(), order, len(nodes))
    first = np.empty(len(order), np.bool_)
    count = _drop_repeats(indptr, columns, first)
    return Linked(nodes, Adjacency(indptr, columns[:count]), ghosts, Repeats(order, first))


@dataclass(frozen=True, eq=False)
class Flipped:
    """The edges between one block's nodes and another's, on their way to the other."""

    targets: Keys
    edges: Adjacency  # from targets to sources
    sources: Keys


def flip(nodes: Keys, edges: Adjacency, ghosts: Ghosts) -> tuple[Outbox, Route]:
    """Send a copy of each edge to the owner of its far end, which calls `unflip`.

    The route takes own nodes' values to the ghost tables that `unflip` makes.
    """
    back = edges.transposed(len(ghosts))
    outbox, wanted = Outbox(), []
    for block, (start, stop) in enumerate(pairwise(ghosts.bounds)):
        low, high = back.indptr[start], back.indptr[stop]
        used = np.zeros(len(nodes), np.bool_)
        used[back.indices[low:high]] = True
        places = (np.cumsum(used, dtype=np.int32) - 1).take(back.indices[low:high])
        piece = Adjacency(back.indptr[start : stop + 1] - low, places, back.weights[low:high])
        outbox[block] = Flipped(ghosts.keys[start:stop], piece, nodes[used])
        wanted.append(np.flatnonzero(used).astype(np.int32))
    return outbox, Route(wanted)


def unflip(inbox: list[Flipped], also: Keys | None = None) -> tuple[Keys, Adjacency, Ghosts, Route]:
    """The other side of `flip`: its nodes, edges and ghosts, and the route back to the senders."""
    nodes = union(*(piece.targets for piece in inbox), *([] if also is None else [also]))
    route = Route.to(nodes, [piece.targets for piece in inbox])
    bounds = np.cumsum([0] + [len(piece.sources) for piece in inbox])
    ghosts = Ghosts(join([piece.sources for piece in inbox]), bounds)
    counts = route.add_up([piece.edges.counts() for piece in inbox], len(nodes))
    indptr = np.concatenate([[0], np.cumsum(counts)])
    weighted = any(len(piece.edges.weights) for piece in inbox)
    indices = np.empty(indptr[-1], np.int32)
    weights = np.ones(len(indices) if weighted else 0, inbox[0].edges.weights.dtype)
    cursors = indptr[:-1].copy()
    for piece, rows, offset in zip(inbox, route.wanted, bounds):
        _interleave(*piece.edges.arrays, rows, offset, cursors, indices, weights)
    return nodes, Adjacency(indptr, indices, weights), ghosts, route


def _regroup(
    groups: Index, first: Index, second: Index, count: int
) -> tuple[Offsets, Index, Index]:
    """Sort two columns, of which the second may be empty, stably by group."""
    starts = np.zeros(count + 2, np.int64)
    moved = np.empty((len(first), 2 if len(second) else 1), np.int32)
    _move_into_groups(groups, first, second, starts, moved)
    second = moved[:, 1].copy() if len(second) else second
    return starts[:-1], np.ascontiguousarray(moved[:, 0]), second


@kernel
def _move_into_groups(
    groups: Index, first: Index, second: Index, starts: Offsets, moved: Index
) -> None:
    for target in groups:
        starts[target + 2] += 1
    for target in range(2, len(starts)):
        starts[target] += starts[target - 1]
    for i in range(len(groups)):
        place = starts[groups[i] + 1]
        starts[groups[i] + 1] = place + 1
        # Side by side, so that a row costs one cache miss and not two.
        moved[place, 0] = first[i]
        if len(second):
            moved[place, 1] = second[i]


@kernel
def _drop_repeats(indptr: Offsets, indices: Index, first: Flags) -> int:
    count = start = 0
    for row in range(len(indptr) - 1):
        stop, last = indptr[row + 1], -1
        for e in range(start, stop):
            first[e] = indices[e] != last
            last = indices[e]
            indices[count] = last
            count += first[e]
        start, indptr[row + 1] = stop, count
    return count


@kernel
def _interleave(
    indptr: Offsets,
    indices: Index,
    weights: Floats,
    rows: Index,
    offset: int,
    cursors: Offsets,
    all_indices: Index,
    all_weights: Floats,
) -> None:
    for i in range(len(rows)):
        for e in range(indptr[i], indptr[i + 1]):
            place = cursors[rows[i]] + e - indptr[i]
            all_indices[place] = indices[e] + offset
            if len(weights):
                all_weights[place] = weights[e]
        cursors[rows[i]] += indptr[i + 1] - indptr[i]
