"""Sets some edges aside, and scores a Poisson F-NMTF on them."""

from dataclasses import dataclass, replace

import numpy as np

from bcd_spark.communities.fnmtf import State
from bcd_spark.communities.gains import between_groups
from bcd_spark.communities.graph import COLUMNS, ROWS, Graph, Identity, Layer, Nodes
from bcd_spark.engine.blocks import Adjacency
from bcd_spark.engine.kernels import Floats, Keys
from bcd_spark.engine.keys import hashes, uniform
from bcd_spark.engine.rows import join
from bcd_spark.engine.steps import Out, Part, Runner, Shards

SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Split:
    runner: Runner
    training: Graph  # the same nodes and ghosts, so its labels serve the whole graph too
    held: Shards  # the rows' other edges

    def likelihood(self, state: State) -> tuple[float, float]:
        """The mean log of S * M over the held-out edges, and its standard error. Chance is 0."""
        D, E = (side.volumes / self.training.total for side in state.sides)
        expected, unit = np.outer(D, E), self.training.total / self.training.evenness
        # One edge's worth of chance in each block, so that an empty block is not impossible.
        prior = expected * len(D) ** 2 * unit
        ratios = (state.W + prior) / (self.training.total + prior.sum()) / expected
        rows, columns = state.labels
        done = self.runner.step(_score, self.held, rows.own, columns.ghosts, logs=np.log(ratios))
        weight, first, second = done.total
        if not weight:
            return 0.0, 0.0
        mean, edges = first / weight, weight / unit
        return mean, np.sqrt(max(second / weight - mean**2, 0) / edges)


def hold_out(runner: Runner, graph: Graph, seed: int) -> Split:
    """A hashed tenth of the edges, though never the lowest-ranked edge of a node."""
    inputs = [(layer.nodes, layer.edges, layer.identity) for layer in graph.layers]
    floors = [runner.step(_floors, *inputs[side], side=side, seed=seed) for side in (ROWS, COLUMNS)]
    sides = [
        runner.step(
            _split, *inputs[side], floors[side].own, floors[1 - side].ghosts, side=side, seed=seed
        )
        for side in (ROWS, COLUMNS)
    ]
    layers = [
        Layer(done.nodes, done.edges, layer.identity, layer.count)
        for done, layer in zip(sides, graph.layers)
    ]
    edges, total = sides[ROWS].total
    evenness = graph.evenness * edges / graph.edges
    training = replace(graph, layers=layers, entries=2 * edges, total=total, evenness=evenness)
    return Split(runner, training, sides[ROWS].held)


def _ranks(edges: Adjacency, identity: Identity, side: int, seed: int) -> Floats:
    """A random number for each edge, the same from both of its ends."""
    own = np.repeat(hashes(identity.keys, seed, side), edges.counts())
    return uniform(own ^ hashes(identity.ghosts.keys, seed, 1 - side).take(edges.indices))


def _floors(
    part: Part, nodes: Nodes, edges: Adjacency, identity: Identity, *, side: int, seed: int
) -> Out:
    floors = np.minimum.reduceat(_ranks(edges, identity, side, seed), edges.indptr[:-1])
    return Out(own=floors, ghosts=nodes.route.send(floors))


def _split(
    part: Part,
    nodes: Nodes,
    edges: Adjacency,
    identity: Identity,
    floors: Floats,
    far_floors: list[Floats],
    *,
    side: int,
    seed: int,
) -> Out:
    ranks = _ranks(edges, identity, side, seed)
    held = ranks > 1 - SHARE
    held &= (ranks > np.repeat(floors, edges.counts())) & (ranks > join(far_floors)[edges.indices])
    kept, volumes = edges.where(~held), np.zeros_like(nodes.volumes)
    volumes[:, side] = kept.degrees()
    return Out(
        (len(kept.indices), float(volumes.sum())),
        nodes=replace(nodes, volumes=volumes),
        edges=kept,
        held=edges.where(held),
    )


def _score(part: Part, held: Adjacency, own: Keys, far: list[Keys], *, logs: Floats) -> Out:
    between = between_groups(held, own, len(logs), join(far).astype(np.int32), len(logs))
    scores = logs[between.sources(), between.indices]
    return Out(np.array([between.weights @ scores**power for power in range(3)]))
