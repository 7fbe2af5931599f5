import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bcd_spark.linalg.vectors import as_vectors, dot, load, prefetch, quotient, store, zeros


@numba.njit
def combine(rows):
    prefetch(rows, 1)
    a, b = load(rows, 0), load(rows, 1)
    store(rows, 2, zeros(rows) + a * b - quotient(a, b) * 3)
    return dot(a, b)


@pytest.mark.parametrize("width", [1, 16, 21, 34, 43])
def test_arithmetic_equals_numpy_and_touches_no_other_row(width):
    matrix = np.random.default_rng(width).normal(size=(4, width)).astype(np.float32)
    matrix[1, 2::3] = 0
    a, b, _, after = matrix.copy()
    assert combine(as_vectors(matrix)) == pytest.approx(a @ b, rel=1e-5)
    assert_allclose(matrix[2], a * b - 3 * a / np.where(b == 0, np.inf, b), rtol=1e-5)
    assert_array_equal(matrix[[0, 1, 3]], [a, b, after])


@pytest.mark.parametrize("matrix", [np.zeros((2, 2)), np.zeros((2, 4), np.float32)[:, :2]])
def test_memory_that_kernels_would_misread_is_refused(matrix):
    with pytest.raises(TypeError, match="float32"):
        as_vectors(matrix)
