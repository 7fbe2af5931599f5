from collections import Counter

import numpy as np
import pytest
from scipy.special import expit

import bcd_spark as bcd

pytestmark = pytest.mark.usefixtures("strict")


def ranking_scores(found, relevant):
    rows = []
    for user, wanted in relevant.items():
        hits = np.array([item in wanted for item in found[user]])
        gains = 1 / np.log2(np.arange(10) + 2)
        rows.append(
            (gains[hits].sum() / gains[: len(wanted)].sum(), hits.mean(), hits.sum() / len(wanted))
        )
    return dict(zip(("ndcg", "precision", "recall"), np.mean(rows, axis=0)))


def test_ranking_scores_equal_those_of_the_lists(world, given, lists):
    ratings, test = world["ratings"], world["test"]
    model = bcd.train(ratings, trust=world["trust"], test=test, blocks=3, **given)
    relevant = test.to_pandas().groupby("user").item.agg(set).to_dict()
    seen = ratings.to_pandas().groupby("user").item.agg(set).to_dict()
    counts = Counter(ratings["item"].to_pylist())
    popular = sorted(counts, key=lambda item: (-counts[item], item))
    by = {
        "": lists(bcd.recommend(model, ratings, users=test.select(["user"]))),
        "popularity_": {u: [i for i in popular if i not in seen.get(u, ())][:10] for u in relevant},
    }
    cold = {user: wanted for user, wanted in relevant.items() if len(seen.get(user, ())) < 5}
    for group, users in (("", relevant), ("cold_", cold)):
        assert model.metrics[f"{group}test_users"] == len(users)
        for source, found in by.items():
            for name, value in ranking_scores(found, users).items():
                assert model.metrics[group + source + name] == pytest.approx(value)


@pytest.mark.parametrize("link", ["identity", "logistic"])
def test_predictions_follow_the_formula_and_give_the_scores(world, link):
    ratings, test = world["ratings"], world["test"].to_pandas()
    options = {"objective": "rating", "link": link, "rank": 4, "reg": 0.3, "reg_biases": 1}
    model = bcd.train(ratings, test=test, blocks=3, **options)
    found = bcd.predict(model, test, blocks=2).predictions.to_pandas()
    found = found.merge(test, on=["user", "item"], suffixes=("", "_true"))
    users, items = (t.to_pandas().set_index(t.column_names[0]) for t in (model.users, model.items))
    assert (found.cold == ~(found.user.isin(users.index) & found.item.isin(items.index))).all()

    warm = found[~found.cold]
    left, right = users.loc[warm.user], items.loc[warm.item]
    z = (np.stack(left.factors) * np.stack(right.factors)).sum(1) + model.record["model"]["offset"]
    z += left.bias.to_numpy() + right.bias.to_numpy()
    expected = np.clip(1 + 4 * (expit(z) if link == "logistic" else z), 1, 5)
    assert warm.rating.to_numpy() == pytest.approx(expected, abs=1e-5)

    errors, plain = found.rating - found.rating_true, np.mean(ratings["rating"]) - test.rating
    few = found.user.map(users["count"]).fillna(0) < 5
    assert model.metrics["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-5)
    assert model.metrics["cold_mae"] == pytest.approx(np.abs(errors[few]).mean(), rel=1e-5)
    assert model.metrics["mean_rmse"] == pytest.approx(np.sqrt(np.mean(plain**2)), rel=1e-5)
    assert "Scores on the test table" in model.report()


@pytest.mark.parametrize(("objective", "score"), [("ranking", "ndcg"), ("rating", "rmse")])
def test_cold_pairs_are_counted_and_not_dropped(nested, table, objective, score):
    test = table("user item rating", ("u1", "i4", 4), ("u9", "i1", 3), ("u1", "i9", 2))
    metrics = bcd.train(nested, test=test, objective=objective).metrics
    assert np.isfinite(metrics[score])
    assert (metrics["test_pairs"], metrics["cold_pairs"]) == (3, 2)


@pytest.mark.parametrize("link", [None, "logistic"])
def test_equal_ratings_are_predicted_exactly_and_every_row_gets_one(nested, table, link):
    fours = nested.set_column(2, "rating", [[4] * nested.num_rows])
    pairs = table("user item", ("u4", "i5"), ("u4", "i5"), ("new", "new"))
    found = bcd.predict(bcd.train(fours, objective="rating", link=link), pairs).predictions
    assert found["rating"].to_pylist() == [4, 4, 4]
    assert sorted(found["cold"].to_pylist()) == [False, False, True]


def test_a_ranking_model_predicts_no_ratings(nested):
    with pytest.raises(bcd.InputError, match="--objective rating"):
        bcd.predict(bcd.train(nested), nested)
