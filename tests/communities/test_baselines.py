from itertools import product

import numpy as np
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from sklearn.metrics import adjusted_rand_score

from bcd_spark.communities.baselines import BASELINES, guimera, nmf
from bcd_spark.communities.baselines.factorisations import fit_bnmtf, fit_gnmf
from bcd_spark.errors import InputError


def neighbours(X, k=3):
    unit = X / np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1e-9)
    cosine = unit @ unit.T - 2 * np.eye(len(X))
    W = (cosine >= np.sort(cosine)[:, [-min(k, len(X))]]) & (cosine > 0)
    return (W | W.T).astype(float)


def fit(name, X, count, **options):
    baseline = BASELINES[name]
    graphs = [neighbours(X), neighbours(X.T)] if baseline.needs_neighbours else []
    counts = [count] if baseline.needs_count else []
    return baseline.fit(*map(sp.csr_array, [X, *graphs]), *counts, **options)


def planted(rows, columns, groups, p_in, p_out, seed=0):
    rng = np.random.default_rng(seed)
    left, right = rng.permutation(rows) % groups, rng.permutation(columns) % groups
    chance = np.where(left[:, None] == right, p_in, p_out)
    return (rng.random(chance.shape) < chance).astype(float), np.concatenate([left, right])


def labels(found):
    return np.concatenate([found.rows, found.columns])


def assert_stationary(factor, gradient, ceiling=np.inf):
    """No move against the gradient stays inside the bounds."""
    np.testing.assert_allclose(np.clip(factor - gradient, 0, ceiling), factor, atol=2e-3)


@pytest.mark.parametrize("name", BASELINES)
def test_two_separate_blocks(name):
    found = fit(name, np.kron(np.eye(2), np.ones((2, 2))), 2)
    assert adjusted_rand_score(labels(found), [0, 0, 1, 1, 0, 0, 1, 1]) == 1


@pytest.mark.parametrize("name", BASELINES)
def test_planted_groups_are_recovered_on_both_sides(name):
    X, truth = planted(90, 120, 3, 0.6, 0.05)
    found = fit(name, X, 3, seed=1)
    assert adjusted_rand_score(labels(found), truth) == 1
    assert found.converged
    np.testing.assert_array_equal(labels(fit(name, X, 3, seed=1)), labels(found))


@pytest.mark.parametrize("name", BASELINES)
def test_the_iteration_cap_is_not_convergence(name):
    found = fit(name, planted(40, 50, 3, 0.4, 0.2)[0], 3, iterations=2, tolerance=0)
    assert (found.iterations, found.converged) == (2, False)


@pytest.mark.parametrize("name", BASELINES)
@pytest.mark.parametrize(
    ("X", "count"),
    [(np.ones((1, 1)), 1), (np.eye(3), 2), (np.ones((3, 4)), 3), (np.diag([1.0, 0, 5]), 2)],
)
def test_degenerate_graphs_get_a_label_for_every_node(name, X, count):
    found = fit(name, X, count)
    assert (len(found.rows), len(found.columns)) == X.shape
    assert 0 <= labels(found).min() <= labels(found).max() < len(X)


def test_nmf_splits_an_exact_product_of_overlapping_parts():
    F = np.array([[9, 0], [5, 1], [1, 5], [0, 2.0]])
    G = np.array([[1, 0], [3, 1], [1, 3], [0, 1.0]])
    found = nmf(sp.csr_array(F @ G.T), 2)
    assert adjusted_rand_score(labels(found), [0, 0, 1, 1, 0, 0, 1, 1]) == 1


def test_gnmf_descends_to_a_stationary_point_of_its_objective():
    X = planted(20, 25, 3, 0.6, 0.2)[0]
    W_F, W_G = 0.7 * neighbours(X), 0.2 * neighbours(X.T)
    L_F, L_G = (np.diag(W.sum(axis=1)) - W for W in (W_F, W_G))
    fits = [fit_gnmf(*map(sp.csr_array, (X, W_F, W_G)), 3, 0, n, 0) for n in (1, 2, 3, 10, 1000)]
    losses = [
        ((X - f.F @ f.G.T) ** 2).sum() + np.trace(f.F.T @ L_F @ f.F) + np.trace(f.G.T @ L_G @ f.G)
        for f in fits
    ]
    assert losses == sorted(losses, reverse=True)
    F, G = fits[-1].F, fits[-1].G
    assert_stationary(F, (F @ G.T - X) @ G + L_F @ F)
    assert_stationary(G, (F @ G.T - X).T @ F + L_G @ G)


def test_bnmtf_descends_to_a_stationary_point_within_its_bounds():
    X = planted(20, 25, 3, 0.6, 0.2)[0]
    fits = [fit_bnmtf(sp.csr_array(X), 3, 0, n, 0) for n in (1, 2, 3, 10, 1000)]
    losses = [((X - f.F @ f.S @ f.G.T) ** 2).sum() for f in fits]
    assert losses == sorted(losses, reverse=True)
    F, S, G = fits[-1].F, fits[-1].S, fits[-1].G
    assert 0 <= min(F.min(), G.min(), S.min()) <= max(F.max(), G.max()) <= 1
    residual = F @ S @ G.T - X
    assert_stationary(F, residual @ G @ S.T, 1)
    assert_stationary(G, residual.T @ F @ S, 1)
    assert_stationary(S, F.T @ residual @ G)


@pytest.mark.parametrize("seed", range(5))
def test_guimera_finds_the_best_of_all_partitions(seed):
    X = planted(6, 12, 3, 0.7, 0.25, seed)[0]
    team, degree = X.sum(axis=0), X.sum(axis=1)
    excess = X @ X.T / (team * (team - 1)).sum() - np.outer(degree, degree) / team.sum() ** 2
    np.fill_diagonal(excess, 0)
    every = np.array(list(product(*(range(i + 1) for i in range(6)))))
    best = ((every[:, :, None] == every[:, None, :]) * excess).sum(axis=(1, 2)).max()
    rows = guimera(sp.csr_array(X), seed).rows
    assert ((rows[:, None] == rows) * excess).sum() == pytest.approx(best)


def test_guimera_splits_the_southern_women_in_two(data):
    edges = pq.read_table(data / "southern_women" / "edges.parquet").to_pandas()
    cells = edges.src.factorize()[0], edges.dst.factorize()[0]
    found = guimera(sp.csr_array((np.ones(len(edges)), cells)))
    assert len(set(found.rows)) == 2


@pytest.mark.parametrize("name", BASELINES)
def test_too_many_edges_are_refused_with_a_pointer_to_auto(name):
    baseline = BASELINES[name]
    baseline.check_size(baseline.max_edges)
    with pytest.raises(InputError, match=f"{name} .* {baseline.max_edges:,} edges.*--method auto"):
        baseline.check_size(baseline.max_edges + 1)


def test_a_hub_is_refused_before_its_pairs_are_formed():
    with pytest.raises(InputError, match=r"pairs.*--method auto"):
        guimera(sp.csr_array(np.ones((50_000, 1))))


def test_factors_too_large_for_the_driver_are_refused():
    with pytest.raises(InputError, match=r"nodes x count.*--method auto"):
        nmf(sp.eye_array(100_000), 5000)
