"""The graph in its blocks.

A level is a symmetric graph whose nodes each have a row volume and a column volume. The input is
a level of two layers, rows and columns, each with its edges to the other. A coarser level, whose
nodes are groups of these, is one layer with edges to itself.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bcd_spark.engine.blocks import Adjacency, Flipped, Ghosts, Route, flip, link, unflip
from bcd_spark.engine.kernels import Floats, Keys
from bcd_spark.engine.rows import Rows, gather
from bcd_spark.engine.steps import Done, Out, Part, Runner, Shards
from bcd_spark.errors import InputError

ROWS, COLUMNS = 0, 1


@dataclass(frozen=True, eq=False)
class Nodes:
    """A block's nodes of one layer."""

    volumes: Floats  # (n, 2): a row has (degree, 0) and a column (0, degree)
    route: Route  # to the blocks that hold the other end of their edges
    alone: Keys  # a label for each that no other node has

    def __len__(self) -> int:
        return len(self.alone)

    @property
    def degrees(self) -> Floats:
        return self.volumes[:, 0] + self.volumes[:, 1]

    def labelled(self, labels: Keys, stats: object = None, **more: object) -> Out:
        """A step's result that `Labels.of` takes."""
        return Out(stats, own=labels, ghosts=self.route.send(labels), **more)


@dataclass(frozen=True, eq=False)
class Identity:
    """Which nodes and ghosts those are. Few steps need to know."""

    keys: Keys
    ghosts: Ghosts


@dataclass(frozen=True, eq=False)
class Layer:
    nodes: Shards
    edges: Shards
    identity: Shards
    count: int  # of nodes


@dataclass(frozen=True, eq=False)
class Labels:
    """A label for each node of a layer."""

    own: Shards
    ghosts: Shards  # the same, delivered to the ghost tables of the layer opposite

    @classmethod
    def of(cls, done: Done) -> Self:
        return cls(done.own, done.ghosts)


@dataclass(frozen=True, eq=False)
class Level:
    layers: list[Layer]
    entries: int  # each edge counts from both ends
    total: float  # M, the input's total weight

    def opposite(self, side: int) -> int:
        return len(self.layers) - 1 - side

    @property
    def count(self) -> int:
        return sum(layer.count for layer in self.layers)


@dataclass(frozen=True, eq=False)
class Graph(Level):
    """The input."""

    merged: int  # rows that repeated an edge
    evenness: float  # M^2 / sum(w^2): the number of edges, or less when a few are heavy

    @property
    def edges(self) -> int:
        return self.entries // 2


def build_graph(runner: Runner, rows: Shards) -> Graph:
    """`rows` is an inbox of (src, dst, weight?), sent to the owners of src."""
    left = runner.step(_build_rows, rows)
    count, edges, merged, total = left.total
    if not 0 < total < np.inf:
        raise InputError(
            "The edge weights add up to more than a float can hold. Scale them down."
            if total
            else "There is no usable edge: the table has no rows, or every weight is 0."
        )
    right = runner.step(_build_columns, left.flipped, total=total)
    columns, squares = right.total
    layers = [
        Layer(left.nodes, left.edges, left.identity, count),
        Layer(right.nodes, right.edges, right.identity, columns),
    ]
    return Graph(layers, 2 * edges, total, merged, 1 / squares)


def _build_rows(part: Part, inbox: list[Rows]) -> Out:
    rows = gather(inbox)
    linked = link(rows["src"], rows["dst"], part.blocks)
    edges, repeats = linked.edges, linked.repeats
    if "weight" in rows:
        edges = edges.weighted(repeats.sum(rows["weight"]))
    elif repeats.merged:
        edges = edges.weighted(repeats.count())
    flipped, route = flip(linked.nodes, edges, linked.ghosts)
    degrees = edges.degrees()
    return Out(
        (len(edges), len(edges.indices), repeats.merged, float(degrees.sum())),
        nodes=_nodes(part, ROWS, degrees, route),
        edges=edges,
        identity=Identity(linked.nodes, linked.ghosts),
        flipped=flipped,
    )


def _build_columns(part: Part, inbox: list[Flipped], *, total: float) -> Out:
    keys, edges, ghosts, route = unflip(inbox)
    shares = edges.weights / total
    squares = float(shares @ shares) if len(shares) else len(edges.indices) / total / total
    return Out(
        (len(keys), squares),
        nodes=_nodes(part, COLUMNS, edges.degrees(), route),
        edges=edges,
        identity=Identity(keys, ghosts),
    )


def _nodes(part: Part, side: int, degrees: Floats, route: Route) -> Nodes:
    volumes = np.zeros((len(degrees), 2))
    volumes[:, side] = degrees
    return Nodes(volumes, route, (2 * np.arange(len(degrees)) + side) * part.blocks + part.index)


def singletons(runner: Runner, level: Level) -> list[Labels]:
    """Every node in a community of its own."""
    return [Labels.of(runner.step(_alone, layer.nodes)) for layer in level.layers]


def _alone(part: Part, nodes: Nodes) -> Out:
    return nodes.labelled(nodes.alone)


def edge_rows(identity: Identity, edges: Adjacency) -> Rows:
    """A block's edges of the row layer as (src, dst, weight)."""
    return {
        "src": np.repeat(identity.keys, edges.counts()),
        "dst": identity.ghosts.keys.take(edges.indices),
        "weight": edges.all_weights(),
    }
