"""Holds the ratings and the trust twice, by user and by column, with the routes between."""

from dataclasses import dataclass, replace

import numpy as np

from bcd_spark.engine.blocks import Adjacency, Flipped, Route, flip, unflip
from bcd_spark.engine.kernels import Keys
from bcd_spark.engine.keys import find, union
from bcd_spark.engine.steps import Out, Part, Runner, Shards
from bcd_spark.recommend.ratings import Ratings, Scale
from bcd_spark.recommend.sparse import Sparse


@dataclass(frozen=True, eq=False)
class Side:
    """One table's cells in a block, by user or by column, and the route to those who need them."""

    keys: Keys
    edges: Adjacency
    route: Route


@dataclass(frozen=True, eq=False)
class Layout:
    """The ratings, and the trust if it is used, held both ways. Any number of fits can share it."""

    users: Shards  # a `Side` for each table. They share a route, so that a user travels once
    columns: Shards
    means: list[float]  # of each table's values, on [0, 1]
    scale: Scale


def lay_out(runner: Runner, ratings: Ratings, trust: Shards | None) -> Layout:
    """Only users with ratings are fitted, so the trust of the others is left out."""
    matrices = [ratings.matrix] if trust is None else [ratings.matrix, trust]
    users = runner.step(_by_user, *matrices, scale=ratings.scale)
    columns = runner.step(_by_column, *(users.outputs[f"flipped{t}"] for t in range(len(matrices))))
    means = [float(total / max(count, 1)) for total, count in users.total]
    return Layout(users.sides, columns.sides, means, ratings.scale)


def _by_user(part: Part, ratings: Sparse, trust: Sparse | None = None, *, scale: Scale) -> Out:
    unit = scale.to_unit(ratings.edges.all_weights())
    tables = [replace(ratings, edges=ratings.edges.weighted(unit))]
    if trust is not None:
        trust = trust.over(ratings.rows)
        tables.append(replace(trust, edges=trust.edges.weighted(trust.edges.weights.astype("f4"))))
    routes, flipped, sums = [], {}, []
    for number, table in enumerate(tables):
        flipped[f"flipped{number}"], route = flip(table.rows, table.edges, table.columns)
        routes.append(route.wanted)
        sums.append((table.edges.all_weights().sum(dtype=np.float64), len(table.edges.indices)))
    shared = Route([union(*wanted).astype(np.int32) for wanted in zip(*routes)])
    sides = [Side(table.rows, table.edges, shared) for table in tables]
    return Out(tuple(sums), sides=sides, **flipped)


def _by_column(part: Part, *inboxes: list[Flipped]) -> Out:
    tables = map(list, zip(*map(_with_shared_users, zip(*inboxes))))
    return Out(sides=[Side(keys, edges, route) for keys, edges, _, route in map(unflip, tables)])


def _with_shared_users(pieces: tuple[Flipped, ...]) -> list[Flipped]:
    """One block's pieces of each table, pointing into one list of its users."""
    users = union(*(piece.sources for piece in pieces))

    def renumbered(piece: Flipped) -> Flipped:
        if len(piece.sources) == len(users):
            return piece
        indices = find(users, piece.sources).take(piece.edges.indices)
        return Flipped(piece.targets, replace(piece.edges, indices=indices), users)

    return list(map(renumbered, pieces))
