"""What holds of the tables going in and out, whichever method runs."""

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import f1_score

import bcd_spark as bcd
from bcd_spark import limits
from tests.classify.graphs import by_node, edges_of, labels_of, probabilities, random_graph, table

PAIRS = table("src dst", ("p", "q"), ("r", "s"), ("t", "v"))
KNOWN = labels_of({"p": "A", "r": "Z"})
WEIGHTED = "src dst weight"
EXACT = {"method": "relational", "balance": False, "tolerance": 1e-10}


@pytest.mark.parametrize("blocks", [1, 16])
def test_nodes_that_nothing_reaches_have_no_label(strict, method, blocks):
    found = bcd.classify(PAIRS, KNOWN, method=method, blocks=blocks)
    rows = by_node(found)
    assert {node: (row["label"], row["status"]) for node, row in rows.items()} == {
        "p": ("A", "given"),
        "q": ("A", "inferred"),
        "r": ("Z", "given"),
        "s": ("Z", "inferred"),
        "t": (None, "unreached"),
        "v": (None, "unreached"),
    }
    assert rows["t"]["probability"] is None and rows["t"]["probabilities"] is None
    assert found.converged and found.metrics["classes"] == ["A", "Z"]


def test_a_labelled_node_without_edges_is_in_the_output(method):
    found = bcd.classify(PAIRS, labels_of({"p": "A", "alone": "Z"}), method=method, blocks=3)
    alone = by_node(found)["alone"]
    assert (alone["label"], alone["status"], alone["probabilities"]) == ("Z", "given", [0, 1])


def test_one_class_labels_all_that_it_reaches(method):
    found = bcd.classify(PAIRS, labels_of({"p": "A"}), method=method)
    assert (by_node(found)["q"]["label"], found.metrics["unreached"]) == ("A", 4)


def test_every_method_settles_on_a_bipartite_graph(method):
    src, dst = np.nonzero(np.kron(np.eye(2), np.ones((6, 5))) + np.eye(12, 10, k=5))
    edges, labels = pa.table({"src": src, "dst": dst}), labels_of({0: "A", 1: "A", 7: "Z", 8: "Z"})
    sided = labels.append_column("side", [["src"] * 4])
    results = [
        bcd.classify(edges, sided, bipartite=True, method=method, iterations=cap)
        for cap in (150, 151)
    ]
    assert results[0].converged and results[0].predictions.equals(results[1].predictions)
    rows = by_node(results[0])
    assert len(rows) == 22
    assert [rows["dst", 0]["label"], rows["src", 11]["label"]] == ["A", "Z"]


@pytest.mark.parametrize(
    "classes", [[-3, 10], ["b", "é"], [False, True], [0.5, 2.0], ["007", "7"], ["10", "9"]]
)
def test_labels_keep_their_type_and_are_sorted(classes):
    labels = labels_of({"p": classes[1], "r": classes[0]})
    found = bcd.classify(PAIRS, labels)
    assert found.metrics["classes"] == classes
    assert found.predictions["label"].type == labels["label"].type
    assert by_node(found)["q"]["label"] == classes[1]


@pytest.mark.parametrize(
    "ids", [[1, 4294967297, 9007199254740992, 9007199254740993], ["7", "007", "", "é"]]
)
def test_ids_keep_their_type_and_value(ids):
    edges = table("src dst", ids[:2], ids[2:])
    found = bcd.classify(edges, labels_of({ids[0]: "A", ids[2]: "Z"}), blocks=3)
    assert {node: row["label"] for node, row in by_node(found).items()} == dict(zip(ids, "AAZZ"))


def test_text_labels_find_integer_nodes():
    found = bcd.classify(table("src dst", (1, 2)), labels_of({"1": "A"}))
    assert by_node(found)[2]["label"] == "A"


def test_repeats_add_up_directions_take_the_larger_and_loops_go():
    rows = [
        ("p", "q", 2),
        ("p", "q", 3),
        ("q", "p", 4),
        ("q", "r", 1),
        ("q", "q", 9),
        ("q", "s", 0),
    ]
    found = bcd.classify(table(WEIGHTED, *rows), KNOWN, **EXACT, blocks=3)
    assert_allclose(probabilities(found)[:, 0], [1, 5 / 6, 0])
    counts = found.record["inputs"]["edges"]
    assert (counts["read"], counts["merged"], counts["dropped"]) == (6, 2, 2)


@pytest.mark.parametrize("blocks", [1, 3])
@pytest.mark.parametrize("weighted", [False, True])
def test_listing_both_directions_changes_nothing(strict, weighted, blocks):
    weights = random_graph(np.random.default_rng(1), 40, 30, weighted)
    labels, options = labels_of({0: 0, 7: 1, 99: 1}), EXACT | {"blocks": blocks}
    expected = bcd.classify(edges_of(weights), labels, **options)
    lopsided = np.triu(weights) + np.tril(weights) / 2
    for matrix in (weights, weights + np.eye(40), np.tril(weights), lopsided):
        found = bcd.classify(sparse.csr_array(matrix), labels, **options)
        assert found.predictions.equals(expected.predictions)
        counts = found.record["inputs"]["edges"]
        assert counts["read"] - counts["merged"] - counts["dropped"] == (weights > 0).sum() / 2


def test_a_square_bipartite_table_keeps_both_directions_and_its_diagonal():
    edges = table("src dst", (1, 2), (2, 1), (1, 1))
    labels = table("node label side", (2, "A", "src"), (2, "Z", "dst"))
    found = bcd.classify(edges, labels, bipartite=True, **EXACT, blocks=2)
    assert_allclose(probabilities(found)[:, 0], [1 / 3, 1, 2 / 3, 0])


def test_row_order_and_truth_change_nothing(world, method):
    rng = np.random.default_rng(0)
    shuffled = {name: t.take(rng.permutation(len(t))) for name, t in world.items()}
    first = bcd.classify(**world, method=method, blocks=3)
    second = bcd.classify(**shuffled | {"truth": None}, method=method, blocks=3)
    assert first.predictions.equals(second.predictions)


def test_blocks_change_only_the_last_digits(strict, world, method):
    one, many = (bcd.classify(**world, method=method, blocks=blocks) for blocks in (1, 5))
    assert_allclose(probabilities(one), probabilities(many), atol=5e-3)


def test_scores_count_unreached_as_wrong_and_leave_out_given_labels():
    truth = labels_of({"p": "A", "q": "A", "s": "A", "t": "Z", "elsewhere": "Z"})
    metrics = bcd.classify(PAIRS, KNOWN, truth=truth, blocks=2).metrics
    f1 = f1_score(list("AAZZ"), list("AZ--"), labels=list("AZ"), average="macro")
    assert (metrics["accuracy"], metrics["scored"]) == (0.25, 4)
    assert metrics["macro_f1"] == pytest.approx(f1)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"labels": table("node label", ("p", "A"), ("p", "Z"))}, "'p' has two different labels"),
        ({"labels": KNOWN.slice(0, 0)}, "at least one label"),
        ({"labels": labels_of({"x": "A"})}, "No id in .*'node'.* also in .*'src'"),
        ({"labels": table("node label", ("p", "A"), ("r", None))}, "null in 1 row"),
        ({"labels": table("node label side", ("p", "A", "src"))}, "Add --bipartite"),
        ({"labels": table("node label side", ("p", "A", "up")), "bipartite": True}, "only 'src'"),
        ({"bipartite": True}, "needs a column 'side'"),
        ({"truth": labels_of({"q": "other"})}, "No id in"),
        ({"edges": PAIRS.slice(0, 0)}, "no usable edge"),
        ({"edges": table("src dst", ("p", "p"))}, "no usable edge"),
        ({"edges": table(WEIGHTED, ("p", "q", 0))}, "no usable edge"),
        ({"edges": table(WEIGHTED, ("p", "q", -1))}, "negative in 1 row"),
    ],
)
def test_bad_input_is_refused(given, message):
    with pytest.raises(bcd.InputError, match=message):
        bcd.classify(**{"edges": PAIRS, "labels": KNOWN, "blocks": 2} | given)


@pytest.mark.parametrize(
    ("limit", "message"), [("CLASSES", "distinct labels"), ("CLASS_CELLS_PER_BLOCK", "--blocks")]
)
def test_past_a_limit_the_job_is_refused(monkeypatch, limit, message):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(bcd.InputError, match=message):
        bcd.classify(PAIRS, KNOWN)
