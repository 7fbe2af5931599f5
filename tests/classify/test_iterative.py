import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC

import bcd_spark as bcd
from bcd_spark.classify import examples
from tests.classify.graphs import by_node, labels_of, planted, table

EDGES, KNOWN = table("src dst", (0, 1), (2, 3)), labels_of({0: "A", 2: "Z"})


def iterative(tables, **options):
    return bcd.classify(**tables | options, method="iterative")


def vectors(rows, nodes=None):
    nodes = range(len(rows)) if nodes is None else nodes
    return pa.table({"node": list(nodes), "features": [list(row) for row in rows]})


def classes_of(tables):
    return pa.concat_tables([tables["labels"], tables["truth"]]).sort_by("node")["label"].to_numpy()


@pytest.fixture(scope="module")
def dense(world):
    return np.stack(world["features"].sort_by("node")["features"].to_pylist())


def test_features_and_neighbours_together_beat_either(world, plain_world):
    both = iterative(world)
    neighbours_only = iterative(plain_world)
    features_only = bcd.classify(**world, homophily=1 / 3)
    assert both.converged
    for alone in (neighbours_only, features_only):
        assert both.metrics["accuracy"] > alone.metrics["accuracy"] + 0.03


def test_every_form_of_features_gives_the_same_result(world, dense):
    dense = np.where(np.abs(dense) < 0.3, 0, dense)
    columns = pa.table({"node": range(len(dense)), **{f"x{i}": x for i, x in enumerate(dense.T)}})
    forms = vectors(dense), columns, sparse.csr_array(dense)
    first, *others = (iterative(world, features=form, smoothing=0, blocks=2) for form in forms)
    assert all(other.predictions.equals(first.predictions) for other in others)


def test_the_unit_of_a_measurement_does_not_matter(world, dense):
    plain, rescaled = (
        iterative(world, features=vectors(rows)).metrics["accuracy"]
        for rows in (dense, dense * np.logspace(-3, 6, 8) + np.logspace(-2, 7, 8))
    )
    assert rescaled == pytest.approx(plain, abs=0.01)


def test_a_million_sparse_columns_stay_sparse(plain_world):
    classes, rng = classes_of(plain_world), np.random.default_rng(0)
    words = (rng.integers(30, size=(600, 6)) + 20 * classes[:, None]) * 10_007
    cells = np.ones(words.size), words.ravel(), np.arange(601) * 6
    found = iterative(plain_world, features=sparse.csr_array(cells, (600, 1 << 20)))
    assert found.metrics["accuracy"] > 0.9


def test_smoothing_is_declined_where_neighbours_are_random():
    rng = np.random.default_rng(0)
    tables = planted(rng, np.ones((3, 3)), 600, 3000, known=0.3)
    features = vectors(3 * np.eye(3)[classes_of(tables)] + rng.normal(size=(600, 3)))
    found = iterative(tables, features=features)
    assert found.settings["smoothing"] == 0 and found.metrics["accuracy"] > 0.93


def test_labels_two_hops_away_are_used_where_neighbours_say_nothing():
    """Each node has a taste for one class, unrelated to its own."""
    rng = np.random.default_rng(0)
    classes, tastes = rng.integers(2, size=(2, 1000))
    src, dst = rng.integers(1000, size=(2, 30_000))
    kept = (tastes[src] == classes[dst]) & (tastes[dst] == classes[src])
    everyone = pa.table({"node": range(1000), "label": classes})
    edges = pa.table({"src": src[kept], "dst": dst[kept]})
    found = iterative({"edges": edges, "labels": everyone[:200], "truth": everyone[200:]})
    assert "far" in found.record["classifier"]["inputs"]
    assert found.metrics["accuracy"] > 0.9


def test_features_reach_a_node_that_no_label_does():
    features = vectors([[1, 0], [0, 1], [0.9, 0.1]], nodes=[0, 2, 7])
    rows = by_node(bcd.classify(EDGES, KNOWN, features=features, method="iterative"))
    assert [rows[node]["label"] for node in (1, 3, 7)] == ["A", "Z", "A"]


@pytest.mark.parametrize(
    "classifier", [RandomForestClassifier(10, random_state=0), GaussianNB(), LinearSVC()]
)
def test_any_scikit_learn_classifier_can_be_used(world, classifier):
    found = iterative(world, classifier=classifier, smoothing=0)
    assert found.metrics["accuracy"] > 0.65
    assert not hasattr(classifier, "classes_")


def test_the_driver_trains_on_a_bounded_sample(monkeypatch, world):
    monkeypatch.setattr(examples, "SAMPLE_ROWS", 100)
    found = iterative(world, labels=world["truth"], truth=world["labels"])
    assert found.record["classifier"]["trained_on"] < 140
    assert found.metrics["accuracy"] > 0.8


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"features": vectors([[1.0], [1.0, 2.0]])}, "1 to 2 places"),
        ({"features": vectors([[1.0], [np.nan]])}, "NaN or infinite in 1 row"),
        ({"features": vectors([[1.0], [None]])}, "partly null"),
        ({"features": vectors([[1.0], [2.0]], nodes=[0, 0])}, "0 has two different rows"),
        ({"features": vectors([[1.0]], nodes=[9])}, "No id in"),
        ({"features": table("node features", (0, "red"))}, "cannot be used"),
        ({"features": sparse.csr_array((4, 1 << 25))}, "Hash the features"),
        ({"classifier": GaussianNB}, "must be a scikit-learn classifier"),
    ],
)
def test_bad_features_are_refused(given, message):
    with pytest.raises(bcd.InputError, match=message):
        bcd.classify(EDGES, KNOWN, **given)


def test_labels_on_one_side_reach_the_other():
    """No two labelled nodes are neighbours, so nothing shows the classifier what those mean."""
    rng = np.random.default_rng(0)
    src = np.repeat(np.arange(600), 5)
    dst = 3 * rng.integers(50, size=len(src)) + src % 3
    known = pa.table({"node": np.arange(90), "label": np.arange(90) % 3, "side": ["src"] * 90})
    edges = pa.table({"src": src, "dst": dst})
    rows = by_node(bcd.classify(edges, known, bipartite=True, method="iterative"))
    assert [row["label"] for row in rows.values()] == [node % 3 for _, node in rows]
