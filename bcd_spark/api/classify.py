"""The Python face of the `classify` and `fraud` jobs."""

from dataclasses import replace
from typing import Any

from bcd_spark.api.execute import call
from bcd_spark.api.result import Result
from bcd_spark.classify.settings import CLASSIFY, FRAUD, with_classifier


def classify(edges: Any, labels: Any, *, classifier: Any = None, **options: Any) -> Result:
    """Label every node of a graph from a few known labels.

    `edges` (src, dst, weight?) and `labels` (node, label) are Spark DataFrames, Arrow tables,
    pandas frames or Parquet paths; `edges` and `features` may also be SciPy sparse matrices.
    Keywords are the options of `bcd-spark classify`, such as `features`, `method` and `truth`, and
    `classifier`: a scikit-learn classifier to use in place of logistic regression. The result has
    the table `predictions`.
    """
    job = (
        CLASSIFY if classifier is None else replace(CLASSIFY, settings=with_classifier(classifier))
    )
    return call(job, edges=edges, labels=labels, **options)


def score_fraud(ratings: Any, **options: Any) -> Result:
    """Find the raters who disagree with the crowd.

    `ratings` (user, item, rating, timestamp?) is a table of any kind that `classify` takes.
    Keywords are the options of `bcd-spark fraud`. The result has the tables `users`, `items` and
    `ratings`.
    """
    return call(FRAUD, ratings=ratings, **options)
