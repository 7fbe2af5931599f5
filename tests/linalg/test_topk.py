import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from bcd_spark.engine.steps import Part
from bcd_spark.linalg.topk import Best, largest_products


@pytest.mark.parametrize("seed", range(12))
def test_slabs_give_the_brute_force_ranking(seed):
    rng = np.random.default_rng(seed)
    rows, count, rank = rng.integers(1, 200), rng.integers(1, 700), rng.integers(1, 9)
    k = rng.choice([1, 10, 300])
    # Small integers make every score exact, and many of them equal.
    queries = rng.integers(-2, 3, (rows, rank)).astype(np.float32)
    factors = (rng.integers(-2, 3, (count, rank)) * rng.geometric(0.5, (count, 1))).astype("f4")
    biases = rng.integers(-20, 5, count).astype(np.float32)
    keys = rng.permutation(count) - 50
    skipped = rng.random((rows, count)) < rng.random((rows, 1)) * 1.1
    skip = csr_array(skipped)

    best = Best.empty(rows, k)
    for slab in np.array_split(rng.permutation(count), rng.integers(1, 4)):
        place = np.full(count, -1, np.int32)
        place[slab] = np.arange(len(slab))
        barred = skip.indptr, place[skip.indices]
        offered = keys[slab], factors[slab], biases[slab]
        best = largest_products(Part(0, 1, 1 + seed % 2), best, queries, *offered, barred)

    scores = queries @ factors.T + biases
    expected = [
        (row, position, keys[j], scores[row, j])
        for row in range(rows)
        for position, j in enumerate(
            [j for j in np.lexsort((keys, -scores[row])) if not skipped[row, j]][:k]
        )
    ]
    assert_array_equal(np.column_stack(best.ranked()), np.reshape(expected, (-1, 4)))
