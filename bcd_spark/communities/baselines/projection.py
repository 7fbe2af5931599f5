"""Guimera, Sales-Pardo and Amaral (2007), Module identification in bipartite and directed networks.

Rows are grouped by the columns that they share, to maximise

    M_B = sum over rows i != j of one community of [C_ij / sum_{i != j} C_ij - d_i d_j / M^2],

where C = X X' counts shared columns, d is X's row sums and M its total. The paper searches by
simulated annealing, which takes hours beyond a few thousand rows. Here the same objective is
climbed by moving and merging, from several random orders, until neither move helps.
"""

import numpy as np
import scipy.sparse as sp

from bcd_spark.communities.baselines.partition import Partition, refuse_above
from bcd_spark.engine.kernels import Array, Floats, Index, Offsets, kernel
from bcd_spark.limits import PROJECTION_PAIRS

ITERATIONS = 100
TOLERANCE = 1e-6
MAX_RESTARTS = 20
RESTART_PAIRS = 5_000_000  # restarts stop once they have covered this many pairs of rows


def guimera(
    X: sp.sparray, seed: int = 0, iterations: int = ITERATIONS, tolerance: float = TOLERANCE
) -> Partition:
    """Return the rows' modules; each column joins the one that holds most of its weight."""
    X = sp.csr_array(X, dtype=np.float64)
    members = np.bincount(X.indices).astype(np.float64)
    pairs = int(min(members @ members, X.shape[0] ** 2))
    refuse_above(PROJECTION_PAIRS, pairs, "pairs of src nodes with a shared neighbour", "guimera")

    shared = _without_diagonal(X @ X.T)
    shared.data /= shared.data.sum()
    shares, rng = X.sum(axis=1) / X.sum(), np.random.default_rng(seed % 2**32)
    restarts = np.clip(RESTART_PAIRS // (shared.nnz + X.shape[0]), 1, MAX_RESTARTS)
    climbs = (_climb(shared, shares, rng, iterations, tolerance) for _ in range(restarts))
    _, rows, used, converged = max(climbs, key=lambda climb: climb[0])
    columns = np.asarray((X.T @ _one_hot(rows)).argmax(axis=1)).ravel()
    return Partition(rows, columns, used, converged)


def _climb(
    shared: sp.csr_array, shares: Floats, rng: np.random.Generator, limit: int, tolerance: float
) -> tuple[float, Array, int, bool]:
    """Repeat cycles of moving rows and then ever larger groups; return the gain in M_B first."""
    rows, total = np.arange(len(shares)), 0.0
    for cycle in range(1, limit + 1):
        graph, volumes, labels, gain = shared, shares, rows, 0.0
        node = np.arange(len(shares))  # each row's node at the current level
        while True:
            csr = graph.indptr.astype(np.int64), graph.indices.astype(np.int32), graph.data
            gain += _move(*csr, volumes, labels, rng.permutation(len(labels)))
            distinct, labels = np.unique(labels, return_inverse=True)
            node = labels[node]
            if len(distinct) == len(labels):
                break
            groups = _one_hot(labels)
            graph, volumes = _without_diagonal(groups.T @ graph @ groups), groups.T @ volumes
            labels = np.arange(len(distinct))
        rows, total = node, total + gain
        if gain < tolerance:
            return total, rows, cycle, True
    return total, rows, limit, False


def _one_hot(labels: Array) -> sp.csr_array:
    return sp.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))


def _without_diagonal(matrix: sp.sparray) -> sp.csr_array:
    return sp.csr_array(matrix - sp.diags_array(matrix.diagonal()))


@kernel
def _move(
    indptr: Offsets, indices: Index, weights: Floats, shares: Floats, labels: Array, order: Array
) -> float:
    """Move nodes to their best neighbouring community until none gains; return the total gain."""
    volume, link = np.zeros(len(labels)), np.zeros(len(labels))
    for i in range(len(labels)):
        volume[labels[i]] += shares[i]
    total, moved = 0.0, True
    while moved:
        moved = False
        for i in order:
            for e in range(indptr[i], indptr[i + 1]):
                link[labels[indices[e]]] += weights[e]
            best = own = labels[i]
            volume[own] -= shares[i]
            top = stay = link[own] - shares[i] * volume[own]
            for e in range(indptr[i], indptr[i + 1]):
                c = labels[indices[e]]
                score = link[c] - shares[i] * volume[c]
                link[c] = 0
                if score > top + 1e-14:  # the margin keeps rounding from moving a node for ever
                    best, top = c, score
            volume[best] += shares[i]
            labels[i] = best
            total += 2 * (top - stay)
            moved |= best != own
    return total
