"""The k best candidates of each row, and the search for those of the largest inner product.

Better means a higher score and, at equal scores, a lower key, so the result does not depend on
the order in which candidates arrive.
"""

from dataclasses import dataclass

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from bcd_spark.engine.kernels import Floats, Index, Keys, Offsets, kernel
from bcd_spark.engine.keys import frozen
from bcd_spark.engine.steps import Part
from bcd_spark.linalg.vectors import Vectors, as_vectors, lanes_reaching, load, store

PANEL = 64  # candidates scored at once, a lane each
TILE = 64  # rows that share a panel while it is in the cache: one bit each in a word
ROUNDING = 1e-4  # float32 scores can exceed their exact bound by this share of it


@dataclass(frozen=True, eq=False)
class Best:
    """A heap for each row, whose worst entry is first. Unfilled places score minus infinity."""

    scores: Floats  # (rows, k)
    keys: Keys  # (rows, k)

    @classmethod
    def empty(cls, rows: int, k: int, dtype: type = np.float32) -> "Best":
        return cls(np.full((rows, k), -np.inf, dtype), np.zeros((rows, k), np.int64))

    def ranked(self) -> tuple[Index, Index, Keys, Floats]:
        """Return the row, rank from 0, key and score of each entry, by row and best first."""
        scores, keys = self.scores.copy(), self.keys.copy()
        _sort_heaps(scores, keys)
        filled = scores > -np.inf
        rows, ranks = np.nonzero(filled)
        return rows.astype(np.int32), ranks.astype(np.int32), keys[filled], scores[filled]


@kernel
def beats(score: float, key: int, other_score: float, other_key: int) -> bool:
    return (score > other_score) | ((score == other_score) & (key < other_key))


@kernel
def replace_worst(scores: Floats, keys: Keys, row: int, size: int, score: float, key: int) -> None:
    """Put a candidate in place of the worst of the first `size` entries of a row's heap."""
    at = 0
    while 2 * at + 1 < size:
        left, right = 2 * at + 1, min(2 * at + 2, size - 1)
        worse = beats(scores[row, left], keys[row, left], scores[row, right], keys[row, right])
        child = right if worse else left
        if not beats(score, key, scores[row, child], keys[row, child]):
            break
        scores[row, at], keys[row, at] = scores[row, child], keys[row, child]
        at = child
    scores[row, at], keys[row, at] = score, key


@kernel
def _sort_heaps(scores: Floats, keys: Keys) -> None:
    for row in range(scores.shape[0]):
        for last in range(scores.shape[1] - 1, 0, -1):
            worst = scores[row, 0], keys[row, 0]
            replace_worst(scores, keys, row, last, scores[row, last], keys[row, last])
            scores[row, last], keys[row, last] = worst


def largest_products(
    part: Part,
    best: Best,
    queries: Floats,
    keys: Keys,
    factors: Floats,
    biases: Floats,
    skip: tuple[Offsets, Index],
) -> Best:
    """Return `best` after offering row i each candidate j at queries[i].factors[j] + biases[j].

    queries (n, rank); keys (m,), factors (m, rank) and biases (m,) are one slab of candidates.
    skip is (indptr, positions): the candidates that each row must not get, -1 standing for none.

    No score exceeds |queries[i]| |factors[j]| + biases[j]. Candidates are taken in falling order
    of that bound for a typical row, and a row is finished once all that remain are bounded below
    its k-th score. The result is exact.
    """
    best = Best(best.scores.copy(), best.keys.copy())
    if not len(keys) or not best.scores.size:
        return best
    lengths, norms = _norms(queries), _norms(factors)
    order = np.lexsort((keys, -(lengths.mean() * norms + biases)))
    place = np.full(len(keys) + 1, -1, np.int32)
    place[order] = np.arange(len(keys))

    # A panel holds its candidates side by side, a lane each. NaN in the padding reaches no floor.
    columns = np.full((len(keys) + -len(keys) % PANEL, factors.shape[1] + 1), np.nan, np.float32)
    columns[: len(keys), :-1], columns[: len(keys), -1] = factors[order], biases[order]
    panels = columns.reshape(-1, PANEL, columns.shape[1]).transpose(0, 2, 1).reshape(-1, PANEL)
    norm_left, bias_left = (
        np.maximum.accumulate(bound[order[::-1]])[::-1][::PANEL].copy()
        for bound in (norms * (1 + ROUNDING), biases + ROUNDING * np.abs(biases))
    )
    slab = as_vectors(np.ascontiguousarray(panels)), keys[order], norm_left, bias_left
    indptr, skipped = frozen(skip[0], np.int64), place[skip[1]]

    def search(first: int, last: int) -> None:
        heaps = best.scores[first:last], best.keys[first:last]
        rows = frozen(queries[first:last], np.float32), lengths[first:last]
        barred = indptr[first : last + 1], skipped, np.zeros(len(keys), np.int64)
        scratch = _aligned(columns.shape[1] + 1, PANEL)
        _scan(heaps, rows, slab, barred, as_vectors(scratch), scratch[-1])

    part.split(search, len(queries), len(queries) * len(keys))
    return best


def _norms(matrix: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", matrix, matrix, dtype=np.float64)).astype(np.float32)


def _aligned(rows: int, width: int) -> Floats:
    """Return a matrix that starts on a cache line, so that no load straddles two."""
    memory = np.empty(rows * width + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][: rows * width].reshape(rows, width)


@kernel
def _scan(
    best: tuple[Floats, Keys],
    rows: tuple[Floats, Floats],
    slab: tuple[Vectors, Keys, Floats, Floats],
    skip: tuple[Offsets, Index, Keys],
    panel: Vectors,
    found: Floats,
) -> None:
    """Fill the heaps. `panel` is scratch, and `found` is the memory of its last row."""
    (scores, keys), (queries, lengths) = best, rows
    (panels, slab_keys, norm_left, bias_left), (indptr, skipped, barred) = slab, skip
    rank = queries.shape[1]
    for first in range(0, len(queries), TILE):
        last = min(first + TILE, len(queries))
        unfinished = 0
        for row in range(first, last):
            unfinished |= 1 << (row - first)
            for cell in range(indptr[row], indptr[row + 1]):
                if skipped[cell] >= 0:
                    barred[skipped[cell]] |= 1 << (row - first)

        for number in range(len(norm_left)):
            if not unfinished:
                break
            for k in range(rank + 1):
                store(panel, k, load(panels, number * (rank + 1) + k))
            waiting = unfinished
            while waiting:
                bit = trailing_zeros(waiting)
                waiting &= waiting - 1
                row = first + bit
                if lengths[row] * norm_left[number] + bias_left[number] < scores[row, 0]:
                    unfinished ^= 1 << bit
                    continue
                products = load(panel, rank)
                for k in range(rank):
                    products += load(panel, k) * queries[row, k]
                reaching = lanes_reaching(products, scores[row, 0])
                if reaching:
                    store(panel, rank + 1, products)
                while reaching:
                    lane = trailing_zeros(reaching)
                    reaching &= reaching - 1
                    score, key = found[lane], slab_keys[number * PANEL + lane]
                    allowed = not (barred[number * PANEL + lane] >> bit) & 1
                    if allowed and beats(score, key, scores[row, 0], keys[row, 0]):
                        replace_worst(scores, keys, row, scores.shape[1], score, key)

        for cell in range(indptr[first], indptr[last]):
            barred[max(skipped[cell], 0)] = 0
