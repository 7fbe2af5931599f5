"""Collapses groups of nodes into a coarser level, and brings that level's labels back down."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bcd_spark.communities.gains import between_groups
from bcd_spark.communities.graph import Identity, Labels, Layer, Level, Nodes
from bcd_spark.engine.blocks import Adjacency, Ghosts, Route
from bcd_spark.engine.kernels import Floats, Index, Keys, Offsets
from bcd_spark.engine.keys import distinct
from bcd_spark.engine.rows import join
from bcd_spark.engine.steps import Done, Out, Outbox, Part, Runner, Shards
from bcd_spark.engine.totals import add_rows


@dataclass(frozen=True, eq=False)
class Piece:
    """What one block knows of some groups, or of some nodes."""

    keys: Keys
    volumes: Floats
    start: Keys  # each one's community, or nothing
    counts: Offsets  # of edges
    targets: Index  # places in `far`
    weights: Floats
    far: Keys


@dataclass(frozen=True, eq=False)
class Collapsed:
    level: Level
    start: list[Labels] | None
    places: list[Shards]  # for each fine layer, where its nodes' groups stand in the reply
    routes: Shards  # for each fine layer, from the groups' owners back to their members


def collapse(
    runner: Runner, level: Level, groups: list[Labels], start: list[Labels] | None
) -> Collapsed:
    """Each group becomes a node. It lies within one community of `start`, and inherits that."""
    outlined = [
        runner.step(
            _outline,
            layer.nodes,
            layer.edges,
            groups[side].own,
            groups[level.opposite(side)].ghosts,
            start[side].own if start else None,
        )
        for side, layer in enumerate(level.layers)
    ]
    merged = runner.step(_merge, *(done.pieces for done in outlined))
    routed = runner.step(_route, merged.draft, merged.requests)
    count, entries = merged.total
    coarse = Level(
        [Layer(routed.nodes, merged.edges, merged.identity, count)], entries, level.total
    )
    places = [done.places for done in outlined]
    return Collapsed(coarse, [Labels.of(routed)] if start else None, places, merged.routes)


def project(
    runner: Runner, level: Level, places: list[Shards], routes: Shards, labels: Labels
) -> list[Labels]:
    """Give each node of the finer level the label of its group."""
    return receive(runner, level, runner.step(_send_down, routes, labels.own), places)


def receive(
    runner: Runner, level: Level, sent: Done, places: list[Shards] | None = None
) -> list[Labels]:
    """The labels that a step has mailed to each layer."""
    return [
        Labels.of(runner.step(_receive, layer.nodes, inbox, places[side] if places else None))
        for side, (layer, inbox) in enumerate(zip(level.layers, sent.outputs.values()))
    ]


def _outline(
    part: Part, nodes: Nodes, edges: Adjacency, own: Keys, ghosts: list[Keys], start: Keys | None
) -> Out:
    table, places = Ghosts.of(np.concatenate([own, *ghosts]), part.blocks)
    mine, far = np.split(places, [len(own)])
    between = between_groups(edges, mine, len(table), far, len(table), loops=False)
    held, mine = distinct(mine)
    volumes, counts = add_rows(mine, nodes.volumes, len(held)), between.counts().take(held)
    communities = np.empty(0 if start is None else len(held), np.int64)
    if start is not None:
        communities[mine] = start
    pieces = Outbox()
    for owner, bounds in enumerate(pairwise(table.bounds)):
        rows, entries = slice(*np.searchsorted(held, bounds)), slice(*between.indptr[list(bounds)])
        used, targets = distinct(between.indices[entries])
        pieces[owner] = Piece(
            table.keys.take(held[rows]),
            volumes[rows],
            communities[rows],
            counts[rows],
            targets,
            between.weights[entries],
            table.keys.take(used),
        )
    return Out(places=mine, pieces=pieces)


def stack(pieces: list[Piece]) -> tuple[Adjacency, Keys]:
    """The pieces' edges, one after another, and the keys that they point at."""
    indptr = np.concatenate([[0], np.cumsum(join([piece.counts for piece in pieces]))])
    offsets = np.cumsum([0] + [len(piece.far) for piece in pieces]).tolist()
    targets = join([piece.targets + offset for piece, offset in zip(pieces, offsets)])
    edges = Adjacency(indptr, targets, join([piece.weights for piece in pieces]))
    return edges, join([piece.far for piece in pieces])


def _merge(part: Part, *inboxes: list[Piece]) -> Out:
    pieces = [piece for inbox in inboxes for piece in inbox]
    keys, rows = distinct(join([piece.keys for piece in pieces]))
    stacked, far = stack(pieces)
    ghosts, far_places = Ghosts.of(far, part.blocks)
    edges = between_groups(stacked, rows, len(keys), far_places, len(ghosts))
    volumes = add_rows(rows, join([piece.volumes for piece in pieces]), len(keys))
    start = keys.copy()
    if len(inherited := join([piece.start for piece in pieces])):
        start[rows] = inherited
    wanted = np.split(rows, np.cumsum([len(piece.keys) for piece in pieces])[:-1])
    routes = [Route(wanted[low : low + part.blocks]) for low in range(0, len(wanted), part.blocks)]
    return Out(
        (len(keys), len(edges.indices)),
        edges=edges,
        identity=Identity(keys, ghosts),
        routes=routes,
        draft=(keys, volumes, start),
        requests=ghosts.request(),
    )


def _route(part: Part, draft: tuple[Keys, Floats, Keys], requests: list[Keys]) -> Out:
    keys, volumes, start = draft
    nodes = Nodes(
        volumes, Route.to(keys, requests), np.arange(len(keys)) * part.blocks + part.index
    )
    return nodes.labelled(start, nodes=nodes)


def _send_down(part: Part, routes: list[Route], labels: Keys) -> Out:
    return Out(**{f"layer{side}": route.send(labels) for side, route in enumerate(routes)})


def _receive(part: Part, nodes: Nodes, inbox: list[Keys], places: Index | None) -> Out:
    labels = join(inbox)
    return nodes.labelled(labels if places is None else labels.take(places))
