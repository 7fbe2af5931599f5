import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import average_precision_score, roc_auc_score

import bcd_spark as bcd
from bcd_spark.generate.reviews import reviews
from bcd_spark.generate.settings import ReviewsSettings
from tests.classify import oracles
from tests.classify.graphs import table

RATED = "user item rating"
FEW = table(RATED, ("a", "x", 5), ("b", "x", 5), ("c", "x", 1), ("a", "y", 1), ("c", "y", 5))


@pytest.fixture(scope="module")
def shop():
    return reviews(ReviewsSettings(users=300, items=60, ratings=2500, frauds=0.1))


def fairness(result):
    return result.users.sort_by("user")["fairness"].to_numpy()


@pytest.mark.parametrize(
    "options", [{}, {"gamma1": 0.5, "gamma2": 2}, {"user_prior": 2, "item_prior": 3}]
)
@pytest.mark.parametrize(("blocks", "iterations", "whole"), [(1, 1, True), (4, 7, False)])
def test_it_equals_the_dense_iteration(strict, options, blocks, iterations, whole):
    rng = np.random.default_rng(0)
    ratings = rng.uniform(-10, 10, (30, 12)).round(0 if whole else 9)
    user, item = np.nonzero(
        (rng.random(ratings.shape) < 0.3) | np.tile(np.eye(6, dtype=bool), (5, 2))
    )
    scores = np.full(ratings.shape, np.nan)
    scores[user, item] = ratings[user, item] / 10
    rows = pa.table({"user": user, "item": item, "rating": ratings[user, item]})
    limits = {"iterations": iterations, "tolerance": 0, "blocks": blocks}
    found = bcd.score_fraud(rows, scale=(-10, 10), **limits, **options)

    expected_fairness, goodness, reliability = oracles.rev2(scores, iterations, **options)
    assert (found.iterations, found.converged) == (iterations, False)
    assert_allclose(fairness(found), expected_fairness, atol=1e-12)
    assert_allclose(found.items.sort_by("item")["goodness"], goodness, atol=1e-12)
    each = found.ratings.sort_by([("user", "ascending"), ("item", "ascending")])
    assert_allclose(each["reliability"], reliability[user, item], atol=1e-12)
    assert found.users.sort_by("user")["ratings"].to_pylist() == np.bincount(user).tolist()


def test_planted_liars_are_least_fair_and_the_scores_are_scikit_learns(shop):
    found = bcd.score_fraud(**shop, blocks=3)
    known = found.users.join(shop["truth"], "user", "node").to_pandas()
    scored = known.label == "fraud", -known.fairness
    assert found.converged
    assert found.metrics["average_precision"] == pytest.approx(average_precision_score(*scored))
    assert found.metrics["auc"] == pytest.approx(roc_auc_score(*scored))
    assert found.metrics["auc"] > 0.9


def test_truth_and_row_order_change_nothing(shop):
    shuffled = shop["ratings"].take(np.random.default_rng(0).permutation(len(shop["ratings"])))
    first, second = bcd.score_fraud(**shop, blocks=3), bcd.score_fraud(shuffled, blocks=3)
    assert first.ratings.equals(second.ratings) and first.users.equals(second.users)


def test_a_repeated_rating_keeps_the_latest_or_else_the_mean():
    expected = fairness(bcd.score_fraud(FEW, scale=(0, 5)))
    others = FEW.slice(0, 4).to_pylist()
    twice = pa.Table.from_pylist(
        [*others, *({"user": "c", "item": "y", "rating": r} for r in (5, 0))]
    )
    latest = bcd.score_fraud(twice.append_column("timestamp", [[1, 1, 1, 1, 9, 2]]), scale=(0, 5))
    assert_allclose(fairness(latest), expected)
    assert latest.record["inputs"]["ratings"]["merged"] == 1
    halved = FEW.set_column(2, "rating", [[5, 5, 1, 1, 2.5]])
    assert_allclose(*(fairness(bcd.score_fraud(rows, scale=(0, 5))) for rows in (twice, halved)))


def test_equal_ratings_make_everyone_fair():
    found = bcd.score_fraud(FEW.set_column(2, "rating", [[4] * 5]))
    assert found.converged and (fairness(found) == 1).all()


def test_the_report_lists_the_least_fair_first_and_as_text():
    script = "<script>alert(1)</script>"
    found = bcd.score_fraud(FEW.set_column(0, "user", [["a", "b", script, "a", script]]), blocks=5)
    assert found.sections[0].rows[0][0] == script
    assert script not in found.report() and "&lt;script&gt;alert(1)" in found.report()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": (2, 5)}, "runs from 1 to 5"),
        ({"scale": (5, 1)}, "MIN must be below MAX"),
        ({"gamma1": 0, "gamma2": 0}, "both 0"),
        ({"ratings": FEW.slice(0, 0)}, "no usable rating"),
        ({"ratings": FEW.set_column(2, "rating", [[1, 2, 3, 4, np.nan]])}, "NaN in 1 row"),
        ({"truth": table("node label", ("a", "odd"))}, "neither 'fair' nor 'fraud'"),
        ({"truth": table("node label", ("a", "fair"), ("a", "fraud"))}, "both fair and fraud"),
        ({"truth": table("node label", ("nobody", "fair"))}, "No id in"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(bcd.InputError, match=message):
        bcd.score_fraud(**{"ratings": FEW} | options)
