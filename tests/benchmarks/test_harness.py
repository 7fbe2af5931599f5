import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from benchmarks import compare, scores
from benchmarks.session import Session


def test_modularity_of_two_separate_blocks():
    matrix, halves = sp.csr_matrix(np.kron(np.eye(2), np.ones((2, 2)))), np.array([7, 7, 3, 3])
    assert scores.modularity(matrix, halves, halves) == 0.5
    assert scores.modularity(matrix, halves, halves[::-1]) == -0.5


def test_ndcg_counts_a_user_without_a_list_as_zero():
    lists = pd.DataFrame({"user": [1, 1, 1], "item": [5, 6, 7], "rank": [1, 2, 3]})
    test = pd.DataFrame({"user": [1, 2], "item": [7, 5]})
    assert scores.ndcg(lists, test) == pytest.approx(0.5 / 2)


def test_an_unlabelled_node_counts_as_wrong():
    predictions = pd.DataFrame({"node": [1, 2], "label": ["a", None]})
    assert scores.accuracy(predictions, pd.DataFrame({"node": [1, 2, 3], "label": "a"})) == 1 / 3


def test_a_peer_is_timed_again_only_when_the_experiment_differs(tmp_path):
    ticks = iter(range(9))

    def measure(side, cores=2):
        results = tmp_path / "results.json"
        session = Session({}, None, tmp_path, results, cores, "1g", compare.RETAKE["peers"])
        return session.measure(side, side, tmp_path, lambda: {"seconds": next(ticks)})["seconds"]

    assert [measure("peers"), measure("peers"), measure("ours"), measure("ours")] == [0, 0, 1, 2]
    assert measure("peers", cores=4) == 3
    (tmp_path / "edges.parquet").write_bytes(b"another input")
    assert measure("peers") == 4


def test_rows_are_selected_by_name_group_or_pattern():
    assert compare.select(["spark/train"]) == ["spark/train"]
    assert len(compare.select(["quality/ndcg"])) == 3
    assert {"spark/train", "python/train"} < set(compare.select(["*/train"]))
