"""Checks that ratings and a saved model speak of the same users and items."""

import numpy as np

from bcd_spark.engine.kernels import Keys
from bcd_spark.engine.keys import find, union
from bcd_spark.engine.steps import Out, Part, Runner
from bcd_spark.recommend.model import Factors, Model
from bcd_spark.recommend.ratings import Ratings
from bcd_spark.recommend.scores import ask_for_columns
from bcd_spark.tables.load import require_shared


def require_overlap(runner: Runner, ratings: Ratings, model: Model) -> int:
    """Stop if they share no user or no item. Return how many of the raters the model fitted."""
    asked = runner.step(ask_for_columns, ratings.matrix)
    users, items, fitted = runner.step(
        _count_shared, asked.rows, asked.requests, model.users, model.items
    ).total
    require_shared(users, ratings.ids["user"], model.ids["users"])
    require_shared(items, ratings.ids["item"], model.ids["items"])
    return fitted


def _count_shared(
    part: Part, raters: Keys, rated: list[Keys], users: Factors, items: Factors
) -> Out:
    pairs = (
        (users.keys, raters),
        (items.keys, union(*rated)),
        (users.keys[users.counts > 0], raters),
    )
    return Out(tuple(int(np.count_nonzero(find(known, keys) >= 0)) for known, keys in pairs))
