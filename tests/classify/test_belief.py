import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import bcd_spark as bcd
from bcd_spark import limits
from bcd_spark.classify import problem
from tests.classify import oracles
from tests.classify.graphs import (
    by_node,
    cells_of,
    edges_of,
    labels_of,
    planted,
    probabilities,
    random_graph,
    random_tree,
    table,
)

PRIORS, POTENTIAL = "node label probability", "src_label dst_label value"
PATH = table("src dst", ("p", "q"), ("q", "r"))


def belief(weights, given, priors, psi, **options):
    tables = {"priors": cells_of(priors, PRIORS), "potential": cells_of(psi, POTENTIAL)}
    return bcd.classify(edges_of(weights), labels_of(given), method="belief", **tables, **options)


def homophilous(edges, labels, **options):
    """Homophily 0.9, with uniform priors over A and Z."""
    nodes = {*edges["src"].to_pylist(), *edges["dst"].to_pylist()}
    priors = table(PRIORS, *((node, label, 0.5) for node in nodes for label in "AZ"))
    return bcd.classify(edges, labels, priors=priors, method="belief", homophily=0.9, **options)


def symmetric(rng, low):
    psi = rng.uniform(low, 1, (3, 3))
    return psi + psi.T


@pytest.mark.parametrize("seed", range(8))
def test_on_a_tree_it_equals_enumeration(strict, seed):
    rng = np.random.default_rng(seed)
    weights, psi = random_tree(rng, 8, weighted=seed % 2), symmetric(rng, 0.02)
    priors, given = rng.dirichlet([1, 1, 1], 8), {0: 1, 7: 2}
    priors[3, 0] = 0
    found = belief(weights, given, priors, psi, tolerance=1e-11, blocks=1 + seed % 3)
    assert found.converged
    expected = oracles.marginals(weights, oracles.clamped(priors, given), psi)
    assert_allclose(probabilities(found), expected, atol=1e-9)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_on_loops_it_equals_a_plain_implementation(monkeypatch, weighted, large):
    monkeypatch.setattr(problem, "LARGE", 1 if large else problem.LARGE)
    rng = np.random.default_rng(weighted)
    weights, psi = random_graph(rng, 14, 12, weighted), symmetric(rng, 0.2)
    priors, given = rng.dirichlet([2, 2, 2], 14), {2: 0}
    found = belief(weights, given, priors, psi, tolerance=1e-5 if large else 1e-11, blocks=3)
    assert found.converged
    expected = oracles.loopy_beliefs(weights, oracles.clamped(priors, given), psi)
    assert_allclose(probabilities(found), expected, atol=1e-4 if large else 1e-9)


def test_a_bipartite_potential_may_be_asymmetric(strict):
    pairs = [(0, 0), (0, 1), (1, 1), (1, 2), (2, 1)]
    psi = np.random.default_rng(0).uniform(0.1, 1, (3, 3))
    weights = np.zeros((6, 6))
    for src, dst in pairs:
        weights[src, 3 + dst] = 1
    labels = table("node label side", (0, 2, "src"), (2, 1, "dst"))
    options = {"potential": cells_of(psi, POTENTIAL), "tolerance": 1e-11, "blocks": 2}
    found = bcd.classify(table("src dst", *pairs), labels, bipartite=True, **options)
    expected = oracles.marginals(weights, oracles.clamped(np.ones((6, 3)), {0: 2, 5: 1}), psi)
    assert_allclose(probabilities(found), expected, atol=1e-9)


def test_a_hub_weighs_thousands_of_messages():
    leaves = np.arange(1, 4002)
    edges = pa.table({"src": 0 * leaves, "dst": leaves})
    labels = pa.table({"node": leaves, "label": ["A"] * 2001 + ["Z"] * 2000})
    hub = by_node(homophilous(edges, labels, blocks=3))[0]
    assert hub["probabilities"][0] == pytest.approx(0.9, abs=1e-4)


def test_belief_fades_along_a_path():
    found = homophilous(PATH, labels_of({"p": "A"}))
    assert_allclose(probabilities(found)[:, 0], [1, 0.9, 0.82], atol=1e-4)
    found = homophilous(PATH, labels_of({"p": "A", "r": "Z"}))
    assert_allclose(probabilities(found)[:, 0], [1, 0.5, 0], atol=1e-4)


@pytest.mark.parametrize(("homophily", "weight"), [(1.0, 1.0), (0.9, 1e6)])
def test_labels_that_the_potential_forbids_give_no_nan(homophily, weight):
    edges = PATH.append_column("weight", [[weight] * 2])
    found = bcd.classify(edges, labels_of({"p": "A", "r": "Z"}), homophily=homophily)
    assert_allclose(probabilities(found)[:, 0], [1, 0.5, 0], atol=1e-4)


def test_priors_alone_can_stand_for_labels():
    priors = table(PRIORS, ("p", "A", 0.8), ("p", "Z", 0.2))
    none = labels_of({"p": "A"}).slice(0, 0)
    found = bcd.classify(PATH, none, priors=priors, homophily=0.9)
    assert_allclose(probabilities(found)[:, 0], [0.8, 0.74, 0.692], atol=1e-3)
    assert bcd.classify(PATH, none, priors=priors).metrics["inferred"] == 3


def test_features_serve_as_priors(world, plain_world):
    options = {"method": "belief", "homophily": 1 / 3}
    blind, informed = (bcd.classify(**tables, **options) for tables in (plain_world, world))
    assert informed.metrics["accuracy"] > blind.metrics["accuracy"] + 0.15


def test_reaching_the_cap_is_not_convergence(plain_world):
    found = bcd.classify(**plain_world, method="belief", homophily=0.7, iterations=3)
    assert (found.iterations, found.converged) == (3, False)


@pytest.mark.parametrize(
    "affinity",
    [
        [[1, 6], [6, 1]],
        [[1, 8, 1], [8, 1, 1], [1, 1, 8]],
        [[1, 9, 2, 1], [9, 1, 1, 2], [2, 1, 1, 9], [1, 2, 9, 1]],
    ],
)
def test_a_learned_potential_comes_within_two_points_of_the_true_one(affinity):
    affinity = np.array(affinity, float)
    tables = planted(np.random.default_rng(0), affinity, 4000, 20_000, known=0.05)
    true = bcd.classify(**tables, potential=cells_of(affinity, POTENTIAL))
    learned = bcd.classify(**tables)
    assert learned.metrics["method"] == "belief"
    assert learned.metrics["accuracy"] >= true.metrics["accuracy"] - 0.02
    assert (np.argmax(learned.record["potential"], axis=1) == affinity.argmax(axis=1)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"potential": table(POTENTIAL, ("A", "A", 1), ("Z", "Z", 1))}, r"no row for \('A', 'Z'\)"),
        ({"potential": table(POTENTIAL, ("A", "Z", 1), ("Z", "A", 2))}, "two values"),
        ({"potential": table(POTENTIAL, ("A", "A", 0), ("A", "Z", 0), ("Z", "Z", 0))}, "is 0"),
        ({"potential": table(POTENTIAL, ("A", "A", 1)), "homophily": 0.9}, "Give only one"),
        ({"homophily": 0.9, "method": "relational"}, "is for --method belief"),
        ({"priors": table(PRIORS, ("q", "A", 0.0))}, "'q' has probability 0"),
        ({"priors": table(PRIORS, ("q", "A", -1.0))}, "negative"),
        ({"damping": 1}, "below 1"),
    ],
)
def test_a_model_that_makes_no_sense_is_refused(options, message):
    with pytest.raises(bcd.InputError, match=message):
        bcd.classify(PATH, labels_of({"p": "A", "r": "Z"}), **options)


def test_past_its_limit_it_is_refused_and_auto_leaves_it_out(monkeypatch, plain_world):
    monkeypatch.setattr(limits, "BELIEF_CLASSES", 2)
    with pytest.raises(bcd.InputError, match="limit for belief propagation is 2"):
        bcd.classify(**plain_world, method="belief")
    assert set(bcd.classify(**plain_world).metrics["validation"]) == {"relational", "iterative"}
