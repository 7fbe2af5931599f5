from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from scipy.sparse import coo_array

import bcd_spark as bcd
from bcd_spark.api.inputs import open_inputs
from bcd_spark.engine.local import LocalRunner
from bcd_spark.recommend.ratings import hold_out, read_ratings
from bcd_spark.recommend.settings import TRAIN, TrainSettings
from bcd_spark.run import Run


def start(ratings, blocks=2):
    sources = open_inputs(TRAIN, {"ratings": ratings}, None).sources
    return Run(LocalRunner(blocks), TrainSettings(), sources, {})


def cells(run, ratings):
    blocks = run.runner.collect(ratings.matrix)
    return {(user, item): value for block in blocks for user, item, value in zip(*block.cells())}


@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        ("user item rating timestamp", {}, {(1, 1): 2, (2, 1): 0}),
        ("user item rating timestamp", {"until": 15}, {(1, 1): 5, (2, 1): 0}),
        ("user item rating", {}, {(1, 1): 3.5, (2, 1): 0}),
        ("user item rating", {"counts": True}, {(1, 1): 7}),
        ("user item", {}, {(1, 1): 2, (2, 1): 1}),
    ],
)
def test_repeated_pairs_are_merged(table, columns, options, expected):
    run = start(table(columns, (1, 1, 2, 20), (1, 1, 5, 10), (2, 1, 0, 10)))
    assert cells(run, read_ratings(run, **options)) == expected
    counts = run.inputs["ratings"]
    assert counts["merged"] == ("until" not in options)
    assert counts["read"] == len(expected) + counts["merged"] + counts["dropped"]


def test_a_held_out_pair_stays_held_out_as_the_data_grows(world):
    def split(ratings, blocks):
        run = start(ratings, blocks)
        whole = read_ratings(run)
        kept, held = (cells(run, side) for side in hold_out(run.runner, whole, 0.2, salt=7))
        assert kept | held == cells(run, whole) and len(kept) + len(held) == whole.count
        return kept.keys(), held.keys()

    (kept, held), (more_kept, more_held) = (
        split(world["ratings"][:900], 1),
        split(world["ratings"], 4),
    )
    assert kept < more_kept and held < more_held
    assert len(more_held) / world["ratings"].num_rows == pytest.approx(0.2, abs=0.03)


def test_counts_are_fitted_as_logarithms_and_predicted_as_counts(table):
    rows = [(user, item, 1 + 99 * item) for user in range(30) for item in (0, 1)]
    ratings = table("user item rating", *rows)
    model = bcd.train(ratings, feedback="counts", objective="rating", reg_biases=0.001)
    found = bcd.predict(model, table("user item", (0, 0), (0, 1))).predictions.sort_by("item")
    assert found["rating"].to_pylist() == pytest.approx([1, 100], rel=0.01)


@pytest.mark.parametrize("ids", [[1, 2**32 + 1, 2**53, 2**53 + 1], ["7", "007", "7.0", " 7"]])
def test_ids_stay_distinct_and_keep_their_type_on_both_sides(lists, ids):
    ratings = pa.table({"user": ids, "item": ids})
    top = bcd.recommend(bcd.train(ratings, blocks=3), ratings, blocks=2)
    assert {u: set(items) for u, items in lists(top).items()} == {u: set(ids) - {u} for u in ids}
    assert top.recommendations["item"].type == ratings["item"].type


@pytest.mark.parametrize("kind", [pa.int32(), pa.float32(), pa.decimal128(4, 1)])
def test_column_types_and_row_order_change_nothing(nested, kind):
    ratings = pa.array([Decimal(int(r)) for r in nested["rating"].to_pylist()]).cast(kind)
    retyped = pa.table(
        {"user": nested["user"].dictionary_encode(), "item": nested["item"], "rating": ratings}
    )
    retyped = retyped.take(np.arange(nested.num_rows)[::-1])
    assert bcd.train(retyped, rank=4, reg=0.1).items == bcd.train(nested, rank=4, reg=0.1).items


def test_a_sparse_matrix_is_a_ratings_table(lists):
    matrix = coo_array(np.array([[5, 0], [3, 1]]))
    assert lists(bcd.recommend(bcd.train(matrix), matrix)) == {0: [1]}


def test_trust_is_matched_across_types_and_must_share_a_user(table):
    ratings = table("user item", (1, 1), (2, 2))
    model = bcd.train(ratings, trust=table("src dst", ("1", "2"), ("3", "1")))
    assert sorted(model.users["user"].to_pylist()) == [1, 2, 3]
    with pytest.raises(bcd.InputError, match=r"'src' of trust .* 'user' of ratings"):
        bcd.train(ratings, trust=table("src dst", ("a", "b")))


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        (("u", "i", np.nan), {}, "'rating' is NaN in 1 row"),
        (("u", "i", np.inf), {}, "'rating' is infinite in 1 row"),
        (("u", "i", 1e200), {}, "Rescale"),
        ((None, "i", 1.0), {}, "'user' is null in 1 row"),
        (("u", "i", -1.0), {"feedback": "counts"}, "cannot be negative"),
        (("u", "i", 1.0), {"objective": "rating", "ratings_columns": "user,item"}, "rating column"),
    ],
)
def test_bad_ratings_are_refused(table, row, options, message):
    with pytest.raises(bcd.InputError, match=message):
        bcd.train(table("user item rating", ("v", "i", 2.0), row), **options)


def test_no_rows_are_refused(nested):
    with pytest.raises(bcd.InputError, match="no usable"):
        bcd.train(nested[:0])
