"""Predicts pairs, and scores a model on test ratings beside a baseline that needs no model."""

from dataclasses import replace

import numpy as np

from bcd_spark.engine.kernels import Flags, Floats
from bcd_spark.engine.keys import find
from bcd_spark.engine.steps import Out, Part, Runner
from bcd_spark.recommend.lists import Lists, top_lists
from bcd_spark.recommend.model import Factors, Form, Model, fetch
from bcd_spark.recommend.ratings import Ratings
from bcd_spark.recommend.sparse import Sparse, at

CUTOFF = 10
FEW_RATINGS = 5  # a user with fewer is cold
PAIRS_AT_ONCE = 1 << 14

Metrics = dict[str, float | None]


def score(runner: Runner, model: Model, seen: Ratings, test: Ratings) -> Metrics:
    """Ranking: ndcg, precision, recall and popularity_*. Rating: rmse, mae and mean_*.

    Each also comes with the prefix cold_, for users with fewer than five ratings in the model.
    """
    metrics = accuracy(runner, model, seen, test)
    if model.form.objective == "ranking":
        made = runner.step(_popularity, model.users, model.items)
        popular = Model(replace(model.form, newcomer=[]), made.users, made.items)
        baseline = accuracy(runner, popular, seen, test)
        for name in ("ndcg", "precision", "recall"):
            metrics[f"popularity_{name}"] = baseline[name]
            metrics[f"cold_popularity_{name}"] = baseline[f"cold_{name}"]
    return metrics


def accuracy(runner: Runner, model: Model, seen: Ratings, test: Ratings) -> Metrics:
    """As `score`, without the cost of the popularity list."""
    asked = runner.step(ask_for_columns, test.matrix)
    items = fetch(runner, model.items, asked.requests)
    if model.form.objective == "ranking":
        lists = top_lists(runner, model, seen.matrix, CUTOFF, users=asked.rows).lists
        done, counted = runner.step(_hits, test.matrix, items, lists), "users"
    else:
        done = runner.step(_errors, test.matrix, items, model.users, form=model.form)
        counted = "pairs"
    groups, unknown = done.total
    metrics: Metrics = {}
    for prefix, (count, sums) in groups.items():
        for name, total in sums.items():
            power = 0.5 if name.endswith("rmse") else 1
            metrics[prefix + name] = (total / count) ** power if count else None
        metrics[f"{prefix}test_{counted}"] = count
    return metrics | {"test_pairs": test.count, "cold_pairs": unknown}


def ask_for_columns(part: Part, pairs: Sparse) -> Out:
    return Out(rows=pairs.rows, requests=pairs.columns.request())


def predict_pairs(
    pairs: Sparse, users: Factors, inbox: list[Factors], form: Form
) -> tuple[Floats, Flags]:
    """Each pair's rating, and whether the model has no rating of its user or none of its item.

    `inbox` is what `fetch` brought for the columns of `pairs`.
    """
    users, items = users.of(pairs.rows, np.array(form.newcomer)), Factors.joined(inbox)
    rows, columns = pairs.edges.sources(), pairs.edges.indices
    scores = users.biases[rows] + items.biases[columns]
    for start in range(0, len(rows), PAIRS_AT_ONCE):
        span = slice(start, start + PAIRS_AT_ONCE)
        left, right = users.vectors.take(rows[span], 0), items.vectors.take(columns[span], 0)
        scores[span] += np.einsum("ij,ij->i", left, right)
    return form.outcome(scores), (users.counts[rows] == 0) | (items.counts[columns] == 0)


def _errors(part: Part, test: Sparse, inbox: list[Factors], users: Factors, *, form: Form) -> Out:
    truth, counts = test.edges.all_weights(), at(users.counts, find(users.keys, test.rows))
    predicted, unknown = predict_pairs(test, users, inbox, form)
    errors, plain = predicted - truth, form.scale.from_unit(np.array(form.mean)) - truth
    values = {"rmse": errors**2, "mae": abs(errors), "mean_rmse": plain**2, "mean_mae": abs(plain)}
    return _sums(values, counts[test.edges.sources()], unknown)


def _hits(part: Part, test: Sparse, inbox: list[Factors], lists: Lists) -> Out:
    """Every test pair is relevant, and every test user counts, even with an empty list."""
    rows, (_, wanted, _), sizes = test.edges.sources(), test.cells(), test.edges.counts()
    listed = np.zeros((len(sizes), CUTOFF), np.int64)
    listed[lists.rows, lists.ranks] = lists.catalogue.keys[lists.items]
    lengths = np.bincount(lists.rows, minlength=len(sizes))
    discounts = 1 / np.log2(np.arange(CUTOFF) + 2)
    hits, gains = np.zeros(len(sizes)), np.zeros(len(sizes))
    for rank, discount in enumerate(discounts):
        found = rows[listed[rows, rank] == wanted]
        found = found[lengths[found] > rank]
        hits[found] += 1
        gains[found] += discount
    ideal = discounts.cumsum()[np.minimum(sizes, CUTOFF) - 1]
    values = {"ndcg": gains / ideal, "precision": hits / CUTOFF, "recall": hits / sizes}
    unknown = (lists.counts[rows] == 0) | (Factors.joined(inbox).counts[test.edges.indices] == 0)
    return _sums(values, lists.counts, unknown)


def _sums(values: dict[str, Floats], ratings: Floats, unknown: Flags) -> Out:
    groups = {
        prefix: (int(members.sum()), {name: float(v[members].sum()) for name, v in values.items()})
        for prefix, members in (("", ratings >= 0), ("cold_", ratings < FEW_RATINGS))
    }
    return Out((groups, int(unknown.sum())))


def _popularity(part: Part, users: Factors, items: Factors) -> Out:
    """A model without factors, in which an item scores its number of ratings."""
    return Out(
        users=replace(users, vectors=users.vectors[:, :0]),
        items=replace(items, vectors=items.vectors[:, :0], biases=items.counts.astype(np.float32)),
    )
