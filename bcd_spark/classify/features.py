"""Keeps node features as sparse rows, and puts them on a common scale."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bcd_spark.classify.chances import inverse_of
from bcd_spark.engine.kernels import Array, Flags, Floats, Index, Offsets
from bcd_spark.engine.rows import Rows, scatter, take
from bcd_spark.engine.steps import Outbox
from bcd_spark.errors import InputError
from bcd_spark.tables.ids import Names
from bcd_spark.tables.vectors import csr_arrays, to_sparse

# A matrix with a row for each kept column goes to every block. This bounds its cells.
MODEL_CELLS = 1 << 23
RANK = 128  # of smoothed features; a quarter of it on a large graph
NARROW = 16  # a table of this few columns holds measurements, however many are 0
_OUTLIER = 6  # standard deviations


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


def order_features(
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
        measured = ((filled > rows / 2) & graded)[kept] | (width <= NARROW)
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
        words = reweighted(matrix[:, self.words], self.word_scales, self.word_count**0.5)
        scores = (matrix[:, self.measures].toarray() - self.means) * self.measure_scales
        scores = scores.clip(-_OUTLIER, _OUTLIER) * features.present[:, None]
        both = sparse.hstack([sparse.csr_array(scores), words], format="csr", dtype=np.float32)
        both.data /= np.sqrt(len(self.measures) + self.word_count or 1)
        return Sparse.of(both, features.present)


def reweighted(
    matrix: sparse.csr_array, weights: Floats, lengths: Floats | float
) -> sparse.csr_array:
    """The columns multiplied by these weights, and then the rows brought to these lengths."""
    result = matrix.astype(np.float64)
    result.data *= weights[result.indices]
    result.data *= np.repeat(lengths * inverse_of(row_lengths(result)), np.diff(result.indptr))
    return result.astype(np.float32)


def row_lengths(matrix: sparse.csr_array) -> Floats:
    return np.sqrt(matrix.multiply(matrix).sum(axis=1))
