"""NMF, GNMF and BNMTF: least-squares factorisations whose largest factor names a node's community.

All three are solved by coordinate descent from the same SVD-based start, so they differ only in
their objectives. The multiplicative updates in which NMF and GNMF were first published have the
same fixed points, and need many times the iterations.

GNMF: Cai, He, Han and Huang (2011), Graph regularized nonnegative matrix factorization.
BNMTF: Zhang and Yeung (2012), Overlapping community detection via bounded nonnegative matrix
tri-factorization.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from bcd_spark.communities.baselines.partition import Partition, refuse_above
from bcd_spark.engine.kernels import Floats
from bcd_spark.limits import BASELINE_FACTOR_CELLS

ITERATIONS = 1000
TOLERANCE = 1e-4
GRAPH_WEIGHT = 0.1
TINY = 1e-12


@dataclass(frozen=True, eq=False)
class Factors:
    """X ~ F S G', with F (rows, count), S (count, count) and G (columns, count)."""

    F: Floats
    S: Floats
    G: Floats
    iterations: int
    converged: bool


def nmf(
    X: sp.sparray,
    count: int,
    seed: int = 0,
    iterations: int = ITERATIONS,
    tolerance: float = TOLERANCE,
) -> Partition:
    """Minimise |X - F G'|^2 over F, G >= 0, with scikit-learn."""
    _check(X, count, "nmf")
    return _partition(X, _scikit_learn(X, count, seed, iterations, tolerance))


def gnmf(
    X: sp.sparray,
    row_neighbours: sp.sparray,
    column_neighbours: sp.sparray,
    count: int,
    seed: int = 0,
    iterations: int = ITERATIONS,
    tolerance: float = TOLERANCE,
    alpha: float = GRAPH_WEIGHT,
    beta: float = GRAPH_WEIGHT,
) -> Partition:
    """Minimise |X - F G'|^2 + beta tr(F' L_F F) + alpha tr(G' L_G G) over F, G >= 0.

    L = D - W is the Laplacian of a side's symmetric neighbour graph W. Cai et al. smooth one
    side; here both are, as in F-NMTF, since both are clustered.
    """
    _check(X, count, "gnmf")
    graphs = beta * row_neighbours, alpha * column_neighbours
    return _partition(X, fit_gnmf(X, *graphs, count, seed, iterations, tolerance))


def bnmtf(
    X: sp.sparray,
    count: int,
    seed: int = 0,
    iterations: int = ITERATIONS,
    tolerance: float = TOLERANCE,
) -> Partition:
    """Minimise |X - F S G'|^2 over 0 <= F, G <= 1 and S >= 0.

    The published L1 penalty on the memberships is left out: with it there is no minimum to
    converge to, since shrinking F and growing S always lowers the objective.
    """
    _check(X, count, "bnmtf")
    return _partition(X, fit_bnmtf(X, count, seed, iterations, tolerance))


def fit_gnmf(
    X: sp.sparray,
    W_F: sp.sparray,
    W_G: sp.sparray,
    count: int,
    seed: int,
    iterations: int,
    tolerance: float,
) -> Factors:
    """Return GNMF's factors, for neighbour graphs already multiplied by their weights."""
    F, G = _start(X, count, seed)

    def sweeps() -> Iterator[float]:
        while True:
            yield _descend(F, X @ G, G.T @ G, W=W_F) + _descend(G, X.T @ F, F.T @ F, W=W_G)

    return Factors(F, np.eye(count), G, *_settle(sweeps(), iterations, tolerance))


def fit_bnmtf(X: sp.sparray, count: int, seed: int, iterations: int, tolerance: float) -> Factors:
    F, G = _start(X, count, seed)
    F_top, G_top = F.max(axis=0) + TINY, G.max(axis=0) + TINY
    F, S, G = F / F_top, np.diag(F_top * G_top), G / G_top

    def sweeps() -> Iterator[float]:
        while True:
            gain = _descend(F, X @ G @ S.T, S @ (G.T @ G) @ S.T, ceiling=1)
            XtF, FtF = X.T @ F, F.T @ F
            gain += _descend(G, XtF @ S, S.T @ FtF @ S, ceiling=1)
            yield gain + _descend_core(S, XtF.T @ G, FtF, G.T @ G)

    return Factors(F, S, G, *_settle(sweeps(), iterations, tolerance))


def _check(X: sp.sparray, count: int, method: str) -> None:
    cells = (sum(X.shape) + count) * count
    refuse_above(BASELINE_FACTOR_CELLS, cells, "factor entries (nodes x count)", method)


def _scikit_learn(
    X: sp.sparray, count: int, seed: int, iterations: int, tolerance: float
) -> Factors:
    from sklearn.decomposition import non_negative_factorization
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        F, Gt, used = non_negative_factorization(
            sp.csr_array(X, dtype=np.float64),
            n_components=count,
            init="nndsvda",
            max_iter=iterations,
            tol=tolerance,
            random_state=seed % 2**32,
        )
    return Factors(F, np.eye(count), Gt.T, used, used < iterations)


def _start(X: sp.sparray, count: int, seed: int) -> tuple[Floats, Floats]:
    """Return NMF's factors after one sweep, with matching columns equally long."""
    start = _scikit_learn(X, count, seed, 1, 0)
    F_length, G_length = (np.linalg.norm(side, axis=0) + TINY for side in (start.F, start.G))
    balance = np.sqrt(G_length / F_length)
    return np.asfortranarray(start.F * balance), np.asfortranarray(start.G / balance)


def _descend(
    U: Floats, target: Floats, gram: Floats, ceiling: float = np.inf, W: sp.sparray | None = None
) -> float:
    """Lower tr(U gram U') - 2 tr(U' target) + tr(U' (D - W) U) in place, a column at a time.

    A column's entries all move at once. That cannot raise the objective, because D + W is
    positive semi-definite. Returns the sum of curvature x step^2: the objective's fall, without
    W and away from the bounds, and 0 only at a stationary point.
    """
    degrees, gain = 0 if W is None else np.asarray(W.sum(axis=1)).ravel(), 0.0
    for k in range(U.shape[1]):
        column = U[:, k]
        slope = U @ gram[:, k] - target[:, k]
        if W is not None:
            slope += degrees * column - W @ column
        curvature = gram[k, k] + degrees + TINY
        step = np.clip(column - slope / curvature, 0, ceiling) - column
        column += step
        gain += (curvature * step) @ step
    return gain


def _descend_core(S: Floats, FtXG: Floats, FtF: Floats, GtG: Floats) -> float:
    """Lower |X - F S G'|^2 over S >= 0 in place, by projected steps that cannot overshoot.

    The Hessian FtF (x) GtG has no negative entry, so its row sums bound it from above.
    """
    curvature, gain = np.outer(FtF.sum(axis=1), GtG.sum(axis=1)) + TINY, 0.0
    for _ in range(10):
        step = np.maximum(S - (FtF @ S @ GtG - FtXG) / curvature, 0) - S
        S += step
        gain += (curvature * step * step).sum()
    return gain


def _settle(gains: Iterator[float], iterations: int, tolerance: float) -> tuple[int, bool]:
    """Sweep until one gains less than `tolerance` times the mean gain so far."""
    total = 0.0
    for done, gain in zip(range(1, iterations + 1), gains, strict=False):
        total += gain
        if tolerance > 0 and gain <= tolerance * total / done + TINY:
            return done, True
    return iterations, False


def _partition(X: sp.sparray, fit: Factors) -> Partition:
    """Give each node the component that explains most of its edge weight.

    Comparing F's raw entries would depend on how scale happens to be split among the factors.
    Row and column components are then paired by the assignment that maximises modularity.
    """
    from scipy.optimize import linear_sum_assignment

    rows = _strongest(fit.F * (fit.S @ fit.G.sum(axis=0)))
    columns = _strongest(fit.G * (fit.F.sum(axis=0) @ fit.S))
    edges = sp.coo_array(X, dtype=np.float64)
    blocks = sp.coo_array(
        (edges.data, (rows[edges.row], columns[edges.col])), fit.S.shape
    ).toarray()
    excess = blocks - np.outer(blocks.sum(axis=1), blocks.sum(axis=0)) / blocks.sum()
    _, partner = linear_sum_assignment(excess, maximize=True)
    return Partition(partner[rows], columns, fit.iterations, fit.converged)


def _strongest(explained: Floats) -> Floats:
    """A node that no component explains joins the lightest, where it costs least modularity."""
    lightest = explained.sum(axis=0).argmin()
    return np.where(explained.any(axis=1), explained.argmax(axis=1), lightest)
