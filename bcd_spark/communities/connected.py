"""Splits each community into its connected pieces.

Every column starts as a piece, and a row joins the pieces of its columns in its own community.
Each block finds those joins for its own rows. When all blocks' joins are few enough, the driver
puts them together. Until then, each column takes the lowest piece that any block joined it to,
which leaves far fewer joins in the next round.
"""

import numpy as np

from bcd_spark.communities.graph import COLUMNS, ROWS, Graph, Identity, Labels, Nodes, singletons
from bcd_spark.engine.blocks import Adjacency
from bcd_spark.engine.kernels import Index, Keys, Offsets, kernel
from bcd_spark.engine.keys import distinct, find
from bcd_spark.engine.rows import join
from bcd_spark.engine.steps import Out, Part, Runner

DRIVER_JOINS = 1_000_000


def split_disconnected(runner: Runner, graph: Graph, labels: list[Labels]) -> list[Labels]:
    rows, columns = graph.layers
    pieces = singletons(runner, graph)[COLUMNS]
    while True:
        joined = runner.step(
            _join,
            rows.edges,
            rows.identity,
            labels[ROWS].own,
            labels[COLUMNS].ghosts,
            pieces.ghosts,
        )
        if all(joins is not None for joins in joined.stats):
            break
        pieces = Labels.of(runner.step(_take_lowest, columns.nodes, pieces.own, joined.lowest))
    keys, ends = distinct(np.concatenate(joined.stats).ravel())
    roots = np.arange(len(keys), dtype=np.int32)
    _unite(ends[0::2].copy(), ends[1::2].copy(), roots)
    renaming = keys, keys.take(roots)
    return [
        Labels.of(runner.step(_rename, layer.nodes, own, renaming=renaming))
        for layer, own in ((rows, joined.pieces), (columns, pieces.own))
    ]


def _join(
    part: Part,
    edges: Adjacency,
    identity: Identity,
    own: Keys,
    far: list[Keys],
    far_pieces: list[Keys],
) -> Out:
    keys, pieces = distinct(join(far_pieces))
    roots, anchors = np.arange(len(keys), dtype=np.int32), np.full(len(edges), -1, np.int32)
    _unite_by_rows(edges.indptr, edges.indices, own, join(far), pieces, anchors, roots)
    lowest = keys.take(roots)
    joins = np.column_stack([keys, lowest])[keys != lowest]
    return Out(
        joins if len(joins) <= DRIVER_JOINS // part.blocks else None,
        pieces=np.append(lowest, -1).take(anchors),
        lowest=identity.ghosts.send(lowest.take(pieces)),
    )


def _take_lowest(part: Part, nodes: Nodes, pieces: Keys, inbox: list[Keys]) -> Out:
    pieces = pieces.copy()
    for wanted, lowest in zip(nodes.route.wanted, inbox):
        pieces[wanted] = np.minimum(pieces[wanted], lowest)
    return nodes.labelled(pieces)


def _rename(part: Part, nodes: Nodes, pieces: Keys, *, renaming: tuple[Keys, Keys]) -> Out:
    """A row with no piece, -1, has no column in its community, and stands alone."""
    places = find(renaming[0], pieces)
    pieces = np.where(pieces < 0, nodes.alone, pieces)
    return nodes.labelled(np.where(places < 0, pieces, np.append(renaming[1], 0).take(places)))


@kernel(_nrt=False)
def _merge(roots: Index, left: int, right: int) -> None:
    while roots[left] != left:
        roots[left] = roots[roots[left]]
        left = roots[left]
    while roots[right] != right:
        roots[right] = roots[roots[right]]
        right = roots[right]
    roots[max(left, right)] = min(left, right)


@kernel(_nrt=False)
def _unite(left: Index, right: Index, roots: Index) -> None:
    """Afterwards each entry of `roots` is the lowest member of its set."""
    for i in range(len(left)):
        _merge(roots, left[i], right[i])
    for i in range(len(roots)):
        roots[i] = roots[roots[i]]


@kernel(_nrt=False)
def _unite_by_rows(
    indptr: Offsets,
    indices: Index,
    own: Keys,
    far: Keys,
    pieces: Index,
    anchors: Index,
    roots: Index,
) -> None:
    for row in range(len(own)):
        for e in range(indptr[row], indptr[row + 1]):
            if far[indices[e]] == own[row]:
                if anchors[row] < 0:
                    anchors[row] = pieces[indices[e]]
                _merge(roots, anchors[row], pieces[indices[e]])
    _unite(anchors[:0], anchors[:0], roots)
