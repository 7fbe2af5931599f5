"""Leading eigenvectors of a sparse symmetric operator, by subspace iteration in the blocks.

Each round multiplies the vectors by a Chebyshev polynomial of the operator, which damps the
unwanted end of the spectrum far faster than a power does, and then makes them orthonormal Ritz
vectors (Zhou, Saad, Tiago and Chelikowsky, 2006). The driver sees only two small Gram matrices.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bcd_spark.engine.blocks import Adjacency, Route
from bcd_spark.engine.kernels import Floats, Index, Keys, Offsets, kernel
from bcd_spark.engine.keys import frozen, hashes, mix
from bcd_spark.engine.rows import join
from bcd_spark.engine.steps import Out, Part, Runner, Shards

# Directions that float32 cannot tell from nothing are dropped.
RANK_TOLERANCE = 1e-10
SLAB_ROWS = 1 << 14


@dataclass(frozen=True, eq=False)
class Factor:
    """A block's rows of a sparse matrix."""

    keys: Keys
    edges: Adjacency  # float32
    route: Route  # takes its product to where the next factor needs it


@dataclass(frozen=True, eq=False)
class Eigen:
    values: Floats  # falling
    vectors: Shards  # (n, len(values)) float32 in each block
    ghosts: Shards  # the same, sent along the last factor's route


def leading_eigenvectors(
    runner: Runner,
    factors: Sequence[Shards],
    width: int,
    seed: int,
    *,
    lowest: float,
    rounds: int,
    degree: int = 4,
    tolerance: float = 1e-4,
) -> Eigen:
    """The operator applies the `Factor`s in turn, and its eigenvalues are `lowest` or more.

    Fewer than `width` pairs come back if the operator has fewer.
    """

    def multiply(ghosts: Shards) -> Shards:
        for factor in factors[:-1]:
            ghosts = runner.step(_multiply, factor, ghosts).ghosts
        return ghosts

    done = runner.step(_random_start, factors[-1], width=width, seed=seed)
    values, top, cut = np.empty(0), 1.0, (1 + lowest) / 2 if lowest < 0 else 0.0
    for _ in range(rounds):
        # The polynomial is small on [lowest, cut] and 1 at `top`.
        centre, radius = (cut + lowest) / 2, max((cut - lowest) / 2, 0.02 * (top - lowest))
        earlier, ratio = None, 0.0
        for _ in range(degree):
            shrink = 1 / ((1 if earlier is None else 2) * (top - centre) / radius - ratio)
            gain = (1 if earlier is None else 2) * shrink / radius
            terms = gain, -gain * centre, -shrink * ratio
            inputs = factors[-1], multiply(done.ghosts), done.vectors, earlier
            earlier, ratio, done = done.vectors, shrink, runner.step(_recur, *inputs, terms=terms)
        grams = runner.step(_grams, factors[-1], multiply(done.ghosts), done.vectors).total
        before, (values, rotation) = values, _ritz(*grams)
        done = runner.step(_rotate, factors[-1], done.vectors, rotation=rotation)
        if not len(values) or values[0] <= lowest + 1e-9:
            break
        top, cut = values[0], min(values[-1], lowest + 0.98 * (values[0] - lowest))
        if len(before) == len(values) and np.abs(values - before).max() <= tolerance * abs(top):
            break
    return Eigen(values, done.vectors, done.ghosts)


def _ritz(gram: Floats, projected: Floats) -> tuple[Floats, Floats]:
    """From X'X and X'AX, the Ritz values and the R for which XR are their vectors."""
    scale = np.divide(1, np.sqrt(np.diag(gram)), np.zeros(len(gram)), where=np.diag(gram) > 0)
    spread, axes = np.linalg.eigh(gram * np.outer(scale, scale))
    kept = spread > RANK_TOLERANCE * spread.max(initial=0)
    whiten = scale[:, None] * axes[:, kept] / np.sqrt(spread[kept])
    values, vectors = np.linalg.eigh(whiten.T @ (projected + projected.T) @ whiten / 2)
    return values[::-1].copy(), whiten @ vectors[:, ::-1]


def _sent(factor: Factor, vectors: Floats) -> Out:
    return Out(vectors=vectors, ghosts=factor.route.send(vectors))


def _random_start(part: Part, factor: Factor, *, width: int, seed: int) -> Out:
    vectors = np.empty((len(factor.keys), width), np.float32)
    _fill_randomly(hashes(factor.keys, seed), vectors)
    return _sent(factor, vectors)


def _multiply(part: Part, factor: Factor, ghosts: list[Floats]) -> Out:
    return Out(ghosts=factor.route.send(product(part, factor.edges, join(ghosts))))


def _recur(
    part: Part,
    factor: Factor,
    ghosts: list[Floats],
    current: Floats,
    earlier: Floats | None,
    *,
    terms: tuple[float, float, float],
) -> Out:
    vectors = product(part, factor.edges, join(ghosts))
    earlier = current if earlier is None else earlier
    _combine(vectors, current, earlier, np.array(terms, np.float32))
    return _sent(factor, vectors)


def _grams(part: Part, factor: Factor, ghosts: list[Floats], vectors: Floats) -> Out:
    applied, width = product(part, factor.edges, join(ghosts)), vectors.shape[1]
    gram, projected = np.zeros((2, width, width))
    for start in range(0, len(vectors), SLAB_ROWS):
        slab = vectors[start : start + SLAB_ROWS].astype(np.float64)
        gram += slab.T @ slab
        projected += slab.T @ applied[start : start + SLAB_ROWS]
    return Out((gram, projected))


def _rotate(part: Part, factor: Factor, vectors: Floats, *, rotation: Floats) -> Out:
    return _sent(factor, vectors @ rotation.astype(np.float32))


def product(part: Part, edges: Adjacency, ghosts: Floats) -> Floats:
    """A sparse float32 matrix times a dense one."""
    result, ghosts = np.zeros((len(edges), ghosts.shape[1]), np.float32), frozen(ghosts)
    cost = len(edges.indices) * ghosts.shape[1] / 8
    part.split(lambda *rows: _product(*rows, *edges.arrays, ghosts, result), len(edges), cost)
    return result


@kernel(_nrt=False)
def _product(
    start: int,
    stop: int,
    indptr: Offsets,
    indices: Index,
    weights: Floats,
    ghosts: Floats,
    result: Floats,
) -> None:
    for row in range(start, stop):
        for e in range(indptr[row], indptr[row + 1]):
            weight, ghost = weights[e], indices[e]
            for column in range(ghosts.shape[1]):
                result[row, column] += weight * ghosts[ghost, column]


@kernel(_nrt=False)
def _combine(applied: Floats, current: Floats, earlier: Floats, terms: Floats) -> None:
    a, b, c = terms[0], terms[1], terms[2]
    for i in range(applied.shape[0]):
        for j in range(applied.shape[1]):
            applied[i, j] = a * applied[i, j] + b * current[i, j] + c * earlier[i, j]


@kernel(_nrt=False)
def _fill_randomly(seeds: Keys, vectors: Floats) -> None:
    for i in range(vectors.shape[0]):
        for j in range(vectors.shape[1]):
            vectors[i, j] = np.int64(mix(seeds[i] + j)) * 2.0**-63
