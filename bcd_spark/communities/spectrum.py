"""The graph's regularised spectrum, which counts weak communities and gives F-NMTF a start.

The Bethe Hessian (rho^2 - 1) I - rho A + D has one negative eigenvalue for each community that can
be detected (Saade, Krzakala and Zdeborova, 2014). On a bipartite graph those are the singular
values above 1 / rho of N = (D + tau)^(-1/2) X (E + tau)^(-1/2), with tau = rho^2 - 1, where rho^4
is the product of the two sides' mean excess degrees.
"""

from dataclasses import dataclass, replace

import numpy as np

from bcd_spark.communities.graph import COLUMNS, ROWS, Graph, Identity, Labels, Nodes
from bcd_spark.communities.neighbours import unit
from bcd_spark.engine.blocks import Adjacency
from bcd_spark.engine.kernels import Floats
from bcd_spark.engine.keys import uniform
from bcd_spark.engine.rows import join
from bcd_spark.engine.steps import Out, Part, Runner, Shards
from bcd_spark.engine.totals import add_rows
from bcd_spark.linalg.eigen import Factor, leading_eigenvectors, product

SAMPLE = 20_000  # rows that k-means sees, on the driver
EIGEN_WORK, ROUNDS = 100_000_000, (3, 12)


@dataclass(frozen=True, eq=False)
class Spectrum:
    runner: Runner
    graph: Graph
    values: Floats  # singular values times rho, falling
    vectors: list[Shards]  # by side

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.values > 1))

    def cluster(self, count: int, seed: int) -> list[Labels]:
        """Labels in [0, count), from k-means on the directions of the leading vectors."""
        from sklearn.cluster import kmeans_plusplus

        rows, width = self.graph.layers[ROWS], min(count, len(self.values))
        share = max(SAMPLE, 10 * count) / rows.count
        drawn = self.runner.step(
            _sample, rows.identity, self.vectors[ROWS], width=width, share=share, seed=seed
        )
        order = np.argsort(np.concatenate([ranks for ranks, _ in drawn.stats]))
        points = np.concatenate([points for _, points in drawn.stats])[order]
        centres = kmeans_plusplus(points, min(count, len(points)), random_state=seed % 2**32)[0]
        centres = _spherical_k_means(points, centres)
        return [
            Labels.of(self.runner.step(_nearest_centre, layer.nodes, vectors, centres=centres))
            for layer, vectors in zip(self.graph.layers, self.vectors)
        ]


def spectrum_of(runner: Runner, graph: Graph, width: int, seed: int) -> Spectrum:
    # Weights count as repeated edges, in the unit that gives them a Poisson count's variance.
    scale = graph.evenness / graph.total
    shared = [runner.step(_share_degrees, layer.nodes, scale=scale) for layer in graph.layers]
    excess = [max(done.total / graph.evenness - 1, 0) for done in shared]
    rho = max(np.prod(excess) ** 0.25, 1.1)
    factors = [
        runner.step(
            _normalise,
            layer.nodes,
            layer.edges,
            layer.identity,
            shared[1 - side].degrees,
            scale=scale,
            rho=rho,
        ).factor
        for side, layer in enumerate(graph.layers)
    ]
    rounds = int(np.clip(EIGEN_WORK // (graph.edges * width), *ROUNDS))
    found = leading_eigenvectors(
        runner, factors[::-1], width, seed, lowest=0, rounds=rounds, degree=3, tolerance=1e-3
    )
    values = np.sqrt(np.maximum(found.values, 1e-12))
    right = runner.step(_right_vectors, factors[COLUMNS], found.ghosts, values=values).vectors
    return Spectrum(runner, graph, rho * values, [found.vectors, right])


def _share_degrees(part: Part, nodes: Nodes, *, scale: float) -> Out:
    degrees = nodes.degrees * scale
    return Out(float(degrees @ degrees), degrees=nodes.route.send(degrees))


def _normalise(
    part: Part,
    nodes: Nodes,
    edges: Adjacency,
    identity: Identity,
    far: list[Floats],
    *,
    scale: float,
    rho: float,
) -> Out:
    own, other = ((degrees + rho**2 - 1) ** -0.5 for degrees in (nodes.degrees * scale, join(far)))
    weights = edges.all_weights() * scale * own.take(edges.sources()) * other.take(edges.indices)
    normalised = replace(edges, weights=weights.astype(np.float32))
    return Out(factor=Factor(identity.keys, normalised, nodes.route))


def _right_vectors(part: Part, factor: Factor, left: list[Floats], *, values: Floats) -> Out:
    return Out(vectors=product(part, factor.edges, join(left)) / values.astype(np.float32))


def _sample(
    part: Part, identity: Identity, vectors: Floats, *, width: int, share: float, seed: int
) -> Out:
    ranks = uniform(identity.keys, seed)
    return Out((ranks[ranks < share], unit(vectors[ranks < share, :width])))


def _spherical_k_means(points: Floats, centres: Floats, iterations: int = 20) -> Floats:
    for _ in range(iterations):
        sums = add_rows((points @ centres.T).argmax(axis=1), points, len(centres))
        before, centres = centres, unit(sums).astype(np.float32)
        if np.array_equal(before, centres):
            break
    return centres


def _nearest_centre(part: Part, nodes: Nodes, vectors: Floats, *, centres: Floats) -> Out:
    slabs = np.array_split(vectors[:, : centres.shape[1]], 1 + len(nodes) * len(centres) // 2**20)
    return nodes.labelled(np.concatenate([(slab @ centres.T).argmax(axis=1) for slab in slabs]))
