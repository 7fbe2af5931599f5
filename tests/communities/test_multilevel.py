import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

import bcd_spark as bcd
from bcd_spark.communities import chance, connected, multilevel
from bcd_spark.communities.graph import ROWS, edge_rows
from bcd_spark.communities.moves import sweep
from tests.communities.graphs import Blocked, barber, edges_of, labels_of, planted


def pieces(X, rows, columns):
    inside = sp.csr_array(X * (rows[:, None] == columns))
    return connected_components(sp.block_array([[None, inside], [inside.T, None]]))[1]


def best_moves(X, own, far, resolution):
    """Each row's best among its own label and those of its columns."""
    to = X @ np.eye(10)[far]
    gains = to - resolution * np.outer(X.sum(axis=1), to.sum(axis=0)) / X.sum()
    return np.where((to > 0) | (np.arange(10) == own[:, None]), gains, -np.inf).argmax(axis=1)


@pytest.mark.parametrize("seed", range(6))
def test_a_sweep_equals_the_dense_argmax_and_never_lowers_modularity(seed, strict):
    rng, resolution = np.random.default_rng(seed), (1.0, 0.5, 2.0)[seed % 3]
    X = planted(40, 30, 3, 0.3, 0.08, seed, weighted=True)
    blocked, before = Blocked(X, 1 + seed % 4), (rng.integers(10, size=40), np.arange(30) % 10)
    swept = sweep(blocked.runner, blocked.graph, blocked.label(*before), resolution, seed)
    rows = best_moves(X, *before, resolution)
    columns = best_moves(X.T, before[1], rows, resolution)
    np.testing.assert_equal(blocked.read(swept.labels), [rows, columns])
    assert swept.modularity == pytest.approx(barber(X, rows, columns, resolution))
    assert swept.modularity >= barber(X, *before, resolution)


@pytest.mark.parametrize("driver_joins", [0, 10**6])
@pytest.mark.parametrize("seed", range(4))
def test_splitting_gives_the_connected_pieces(seed, driver_joins, monkeypatch, strict):
    monkeypatch.setattr(connected, "DRIVER_JOINS", driver_joins)
    X, rng = planted(90, 70, 1, 0.04, 0, seed), np.random.default_rng(seed)
    blocked, labels = Blocked(X, 1 + seed), (rng.integers(2, size=90), rng.integers(2, size=70))
    split = connected.split_disconnected(blocked.runner, blocked.graph, blocked.label(*labels))
    assert adjusted_rand_score(np.concatenate(blocked.read(split)), pieces(X, *labels)) == 1


@pytest.mark.parametrize("one_task", [150, 10**6])
@pytest.mark.parametrize("blocks", [1, 4])
def test_planted_groups_are_found_however_many_levels_stay_in_the_blocks(
    blocks, one_task, monkeypatch, strict
):
    monkeypatch.setattr(multilevel, "ONE_TASK", one_task)
    X = planted(400, 320, 8, 0.25, 0.004, seed=0)
    found = bcd.find_communities(edges_of(X), blocks=blocks)
    rows = labels_of(found)[0]
    assert normalized_mutual_info_score(np.arange(400) % 8, rows) > 0.98
    assert found.metrics["structure"] and found.converged


@pytest.mark.parametrize("seed", range(4))
def test_communities_are_connected(seed):
    X = planted(300, 260, 1, 0.006, 0, seed)
    found = bcd.find_communities(edges_of(X), blocks=1 + seed, resolution=0.5 + seed / 2)
    assert pieces(X, *labels_of(found)).max() + 1 == found.metrics["count"]


def test_weak_structure_is_found_with_no_count():
    found = bcd.find_communities(edges_of(planted(1000, 1000, 5, 0.1, 0.05, seed=0)))
    assert found.metrics["count"] == 5 and found.metrics["structure"]
    assert normalized_mutual_info_score(np.arange(1000) % 5, labels_of(found)[0]) > 0.6


@pytest.mark.parametrize("density", [0.01, 0.05, 0.3])
def test_noise_is_reported_as_no_structure(density):
    X = np.random.default_rng(0).random((300, 300)) < density
    found = bcd.find_communities(edges_of(X.astype(float)))
    assert found.metrics["structure"] is False
    assert "No community structure" in found.record["notes"][0]


def test_a_shuffle_keeps_each_degree():
    X = planted(50, 40, 2, 0.4, 0.01, seed=0)
    blocked, shuffled = Blocked(X, 3), np.zeros_like(X)
    layer = chance.shuffled(blocked.runner, blocked.graph, 0).layers[ROWS]
    for block in zip(*map(blocked.runner.collect, (layer.identity, layer.edges))):
        rows = edge_rows(*block)
        shuffled[rows["src"], rows["dst"]] = rows["weight"]
    np.testing.assert_equal([shuffled.sum(0), shuffled.sum(1)], [X.sum(0), X.sum(1)])
    assert barber(shuffled, np.arange(50) % 2, np.arange(40) % 2) < 0.1
