import numpy as np
import pytest
from numpy.testing import assert_allclose

import bcd_spark as bcd
from bcd_spark.classify import problem
from tests.classify import oracles
from tests.classify.graphs import edges_of, labels_of, probabilities, random_graph, table

GIVEN = {0: 0, 5: 1, 9: 2, 17: 0, 23: 0}


def relational(weights, given, **options):
    return bcd.classify(edges_of(weights), labels_of(given), method="relational", **options)


def path(nodes):
    return np.eye(nodes, k=1) + np.eye(nodes, k=-1)


@pytest.mark.parametrize("blocks", [1, 4])
@pytest.mark.parametrize("weighted", [False, True])
def test_unbalanced_it_is_the_direct_solve(strict, weighted, blocks):
    weights = random_graph(np.random.default_rng(blocks), 60, 40, weighted)
    found = relational(weights, GIVEN, balance=False, tolerance=1e-11, blocks=blocks)
    assert found.converged
    assert_allclose(probabilities(found), oracles.harmonic(weights, GIVEN, 3), atol=1e-9)


@pytest.mark.parametrize("limits", [{}, {"tolerance": 0, "iterations": 400}])
def test_single_precision_on_a_large_graph_solves_it_too(monkeypatch, limits):
    monkeypatch.setattr(problem, "LARGE", 1)
    weights = random_graph(np.random.default_rng(2), 200, 300, weighted=True)
    found = relational(weights, GIVEN, balance=False, blocks=2, **limits)
    assert_allclose(probabilities(found), oracles.harmonic(weights, GIVEN, 3), atol=1e-3)


def test_balancing_scales_each_class_by_its_share_of_the_labels_over_its_mean():
    weights = random_graph(np.random.default_rng(3), 60, 40, weighted=True)
    plain = oracles.harmonic(weights, GIVEN, 3)
    expected = plain * (np.array([3, 1, 1]) + 1) / plain.mean(axis=0)
    found = relational(weights, GIVEN, tolerance=1e-11, blocks=3)
    assert_allclose(probabilities(found), expected / expected.sum(axis=1)[:, None], atol=1e-9)


def test_it_does_not_stop_while_nodes_far_from_the_labels_are_wrong():
    found = relational(path(300), {0: 0, 299: 1}, balance=False)
    assert found.converged
    assert_allclose(probabilities(found)[:, 1], np.linspace(0, 1, 300), atol=1e-3)


def test_reaching_the_cap_is_not_convergence():
    found = relational(path(40), {0: 0, 1: 1}, iterations=5)
    assert (found.iterations, found.converged) == (5, False)
    assert found.metrics["unreached"] == 33
    assert "in 5 iterations" in found.record["notes"][0]


def test_a_bipartite_graph_is_solved_with_its_sides_apart():
    edges = table("src dst", (1, 1), (1, 2), (2, 2), (2, 3))
    labels = table("node label side", (1, "A", "dst"), (3, "Z", "dst"))
    found = bcd.classify(edges, labels, method="relational", bipartite=True, balance=False)
    assert found.converged
    assert_allclose(probabilities(found)[:, 0], [0.75, 0.25, 1, 0.5, 0], atol=1e-4)
