"""The Python face of the `trust`, `train`, `recommend` and `predict` jobs.

A table is a Spark DataFrame, an Arrow table, a pandas frame, a SciPy sparse matrix or a Parquet
path. Keywords are the options of the job of the same name.
"""

import os
from typing import TYPE_CHECKING, Any

from bcd_spark.api.execute import call
from bcd_spark.api.result import Result, load_result
from bcd_spark.errors import InputError
from bcd_spark.recommend.model import Form
from bcd_spark.recommend.settings import MODEL, PREDICT, RECOMMEND, SCORE_TRUST, TRAIN

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def score_trust(trust: Any = None, groups: Any = None, **options: Any) -> Result:
    """Turn `trust` (src, dst, value?) and `groups` (owner, group, member) into trust values.

    Either may be left out. The result has the table `trust` (src, dst, kind, value).
    """
    return call(SCORE_TRUST, trust=trust, groups=groups, **options)


def train(ratings: Any, **options: Any) -> Result:
    """Fit a model to `ratings` (user, item, rating?, timestamp?), and to `trust` or `groups`.

    Regularisation, confidence, trust weight and link are chosen on held-out ratings unless given,
    and are in the model's `settings`. `test` scores it and `previous` is a model to start from.
    It has the tables `users`, `items` and `trustees`, and `save(path)`.
    """
    return call(TRAIN, ratings=ratings, **options)


def recommend(model: Any, ratings: Any, **options: Any) -> Result:
    """List each user's `top` best items among those that they have not rated.

    `model` comes from `train` or `load_model`, or is its folder; with None, one is trained first.
    `users`, `items` and `exclude` narrow the lists. The result has the table `recommendations`
    (user, rank, item, score, basis).
    """
    return call(RECOMMEND, model=model, ratings=ratings, **options)


def predict(model: Any, pairs: Any, **options: Any) -> Result:
    """Predict the rating of each row of `pairs` (user, item), by a model of objective `rating`.

    The result has the table `predictions` (user, item, rating, cold).
    """
    return call(PREDICT, model=model, pairs=pairs, **options)


def load_model(path: "str | os.PathLike[str]", spark: "SparkSession | None" = None) -> Result:
    """Open a saved model: as DataFrames if a session is given, else as Arrow tables."""
    model = load_result(path, spark)
    if model.record["job"] not in MODEL.jobs:
        raise InputError(f"{path} is the output of {model.record['job']}. Give that of train.")
    Form.from_record(model.record, "model")
    return model
