"""Puts node features on a common scale, and smooths them over the graph."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bcd_spark.classify.neighbours import inverse_of, neighbour_sums
from bcd_spark.classify.problem import Problem
from bcd_spark.engine.blocks import Adjacency, Route
from bcd_spark.engine.kernels import Array, Flags, Floats, Index, Offsets
from bcd_spark.engine.rows import Rows, scatter, take
from bcd_spark.engine.steps import Out, Outbox, Part, Shards
from bcd_spark.errors import InputError
from bcd_spark.tables.ids import Names
from bcd_spark.tables.vectors import csr_arrays, to_sparse

# A matrix with a row for each kept column goes to every block. This bounds its cells.
MODEL_CELLS = 1 << 23
RANK = 64  # of smoothed features; half of it on a large graph
_NARROW = 16  # a table of this few columns holds measurements, however many are 0
_OUTLIER = 6  # standard deviations
_RETURN = 0.1  # the share of a node's own features in each step of smoothing


@dataclass(frozen=True, eq=False)
class Sparse:
    """A row of features for each node."""

    data: Floats
    indices: Index
    indptr: Offsets
    width: int
    present: Flags  # whether the node was given any

    @staticmethod
    def of(matrix: sparse.csr_array, present: Flags) -> "Sparse":
        return Sparse(matrix.data, matrix.indices, matrix.indptr, matrix.shape[1], present)

    @property
    def matrix(self) -> sparse.csr_array:
        shape = len(self.present), self.width
        return sparse.csr_array((self.data, self.indices, self.indptr), shape)


def sparse_by_node(rows: Rows, blocks: int) -> Outbox:
    """Drop the zeros of a chunk of the features table before its rows travel."""
    plain = {name: column for name, column in rows.items() if name != "features"}
    return scatter(plain | to_sparse(rows["features"]), rows["node"], blocks)


def place_features(
    rows: Rows, places: Index, nodes: int, width: int, names: Names
) -> tuple[Sparse, int]:
    """The rows in the order of the nodes, and how many were exact repeats."""
    order = np.argsort(places, kind="stable")
    again = np.flatnonzero(np.diff(places[order]) == 0) + 1
    vectors = {name: rows[name] for name in ("indices", "values")}

    def matrix(chosen: Array) -> sparse.csr_array:
        return sparse.csr_array(csr_arrays(take(vectors, chosen)), (len(chosen), width))

    if len(torn := (matrix(order[again]) != matrix(order[again - 1])).nonzero()[0]):
        node = names.spell(rows["node"][order[again[torn[:1]]]])[0].as_py()
        raise InputError(f"Node {node!r} has two different rows in --features. Keep one.")
    kept = np.delete(order, again)
    data, indices, starts = csr_arrays(take(vectors, kept))
    indptr, present = np.zeros(nodes + 1, np.int64), np.zeros(nodes, np.bool_)
    indptr[places[kept] + 1], present[places[kept]] = np.diff(starts), True
    return Sparse(data, indices, indptr.cumsum(), width, present), len(again)


@dataclass(frozen=True, eq=False)
class Scaler:
    """Measurements are standardised. Flags and rarely filled columns are treated as words."""

    measures: Array
    means: Floats
    measure_scales: Floats
    words: Array
    word_scales: Floats
    word_count: float  # in an average row

    @staticmethod
    def fit(sample: sparse.csr_array, classes: int) -> "Scaler":
        rows, width = sample.shape
        columns, places, filled = np.unique(sample.indices, return_inverse=True, return_counts=True)
        values = sample.data.astype(np.float64)
        sums, squares = (np.bincount(places, v, len(columns)) for v in (values, values**2))
        graded = np.bincount(places, values != (sums / filled)[places], len(columns)) > 0
        kept = np.sort(np.argsort(-filled, kind="stable")[: MODEL_CELLS // max(classes, RANK)])
        measured = ((filled > rows / 2) & graded)[kept] | (width <= _NARROW)
        measures, words = kept[measured], kept[~measured]
        spreads = sample[:, columns[measures]].toarray().std(axis=0, dtype=np.float64)
        return Scaler(
            columns[measures],
            sums[measures] / rows,
            inverse_of(spreads),
            columns[words],
            np.sqrt(filled[words] / squares[words]),
            float(filled[words].sum() / rows),
        )

    def apply(self, features: Sparse) -> Sparse:
        """A measurement weighs as much as one of a row's words, and a row has about length 1."""
        matrix = features.matrix
        words = _reweighted(matrix[:, self.words], self.word_scales, self.word_count**0.5)
        scores = (matrix[:, self.measures].toarray() - self.means) * self.measure_scales
        scores = scores.clip(-_OUTLIER, _OUTLIER) * features.present[:, None]
        both = sparse.hstack([sparse.csr_array(scores), words], format="csr", dtype=np.float32)
        both.data /= np.sqrt(len(self.measures) + self.word_count or 1)
        return Sparse.of(both, features.present)


def _reweighted(
    matrix: sparse.csr_array, weights: Floats, lengths: Floats | float
) -> sparse.csr_array:
    """The columns multiplied by these weights, and then the rows brought to these lengths."""
    result = matrix.astype(np.float64)
    result.data *= weights[result.indices]
    result.data *= np.repeat(lengths * inverse_of(_lengths(result)), np.diff(result.indptr))
    return result.astype(np.float32)


def _lengths(matrix: sparse.csr_array) -> Floats:
    return np.sqrt(matrix.multiply(matrix).sum(axis=1))


def smooth(problem: Problem, scaled: Shards, sample: sparse.csr_array, steps: int) -> Shards:
    """H = 0.9 D^-1/2 (W + I) D^-1/2 H + 0.1 E for that many steps, then in unit rows.

    Smoothing fills in sparse rows, so E is the features along their leading singular vectors.
    Columns are first weighted by their rarity (tf-idf), or common words would take up those.
    """
    from sklearn.utils.extmath import randomized_svd

    runner, graph = problem.runner, problem.graph
    rank = RANK // 2 if problem.large else RANK
    filled = np.bincount(sample.indices, minlength=sample.shape[1])
    rarity = 1 + np.log((1 + sample.shape[0]) / (1 + filled))
    sample = _reweighted(sample, rarity, _lengths(sample))
    if sample.shape[1] > rank:
        basis = randomized_svd(sample, rank, n_iter=4, random_state=problem.settings.seed % 2**32)[
            2
        ].T
    else:
        basis = np.eye(sample.shape[1], dtype=np.float32)
    constants = {
        "rarity": rarity,
        "basis": basis,
        "centre": sample.mean(axis=0) @ basis,
        "loop": graph.mean_weight,
    }
    start = done = runner.step(_project, scaled, graph.route, graph.degrees, **constants)
    for step in range(1, steps + 1):
        inputs = graph.edges, graph.route, start.base, done.smoothed, done.inbox
        done = runner.step(_smooth_once, *inputs, loop=graph.mean_weight, last=step == steps)
        problem.run.progress(f"Smoothing the features, step {step}", step, steps)
    return done.smoothed


def _project(
    part: Part,
    inputs: dict[str, Sparse],
    route: Route,
    degrees: Floats,
    *,
    rarity: Floats,
    basis: Floats,
    centre: Floats,
    loop: float,
) -> Out:
    features = inputs["features"]
    weighted = _reweighted(features.matrix, rarity, _lengths(features.matrix))
    own = (weighted @ basis - centre) * features.present[:, None]
    if own.shape[1] <= _NARROW:
        # Beside a constant, a few measurements keep their size when the row is scaled to 1.
        own = np.column_stack([own, features.present])
    own, roots = own.astype(np.float32), ((degrees + loop) ** -0.5).astype(np.float32)[:, None]
    return Out(base=(own, roots), smoothed=own, inbox=route.send(own * roots))


def _smooth_once(
    part: Part,
    edges: Adjacency,
    route: Route,
    base: tuple[Floats, Floats],
    smoothed: Floats,
    inbox: list[Floats],
    *,
    loop: float,
    last: bool,
) -> Out:
    own, roots = base
    around = neighbour_sums(part, edges, inbox) + smoothed * (roots * np.float32(loop))
    smoothed = around * ((1 - _RETURN) * roots) + _RETURN * own
    if last:
        lengths = np.linalg.norm(smoothed, axis=1, keepdims=True)
        return Out(smoothed={"smoothed": smoothed * inverse_of(lengths)})
    return Out(smoothed=smoothed, inbox=route.send(smoothed * roots))
