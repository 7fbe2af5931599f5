"""The Spark runner gives what the in-process runner does, to the last bit."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql import Row
from sklearn.naive_bayes import GaussianNB

import bcd_spark as bcd
from bcd_spark.cli.main import main
from bcd_spark.generate.reviews import reviews
from bcd_spark.generate.settings import ReviewsSettings

CLUSTER = {"placement": "cluster", "blocks": 2}
SLOW = pytest.mark.slow


def written(tables, folder):
    """The tables as files, with text ids."""
    for name, table in tables.items():
        frame = table.to_pandas()
        for column in {"src", "dst", "node", "user", "item"} & set(frame):
            frame[column] = "id" + frame[column].astype(str)
        frame.to_parquet(folder / f"{name}.parquet")
    return {name: str(folder / f"{name}.parquet") for name in tables}


def assert_same(found, expected):
    rows = found.to_pylist() if isinstance(found, pa.Table) else map(Row.asDict, found.collect())
    assert sorted(map(repr, rows)) == sorted(map(repr, expected.to_pylist()))


@pytest.mark.parametrize(
    "options",
    [
        {"method": "relational"},
        {"method": "belief", "strength": 1.0},
        pytest.param({"method": "auto", "smoothing": 2}, marks=SLOW),
        pytest.param({"method": "iterative", "classifier": GaussianNB()}, marks=SLOW),
    ],
    ids=lambda options: options["method"],
)
def test_classify(spark, world, plain_world, tmp_path, options):
    tables = plain_world if options["method"] in ("relational", "belief") else world
    paths, options = written(tables, tmp_path), options | {"iterations": 2}
    expected = bcd.classify(**paths, **options, blocks=2)
    frames = {name: spark.read.parquet(path) for name, path in paths.items()}
    with bcd.classify(**frames, **options, **CLUSTER) as found:
        assert found.metrics == expected.metrics
        assert_same(found.predictions, expected.predictions)


@pytest.mark.parametrize("placement", ["driver", pytest.param("cluster", marks=SLOW)])
def test_spark_ml_vectors_sparse_and_dense(spark, world, plain_world, placement):
    rows = [
        (row["node"], np.where(np.abs(row["features"]) < 0.5, 0, row["features"]))
        for row in world["features"].to_pylist()
    ]
    vectors = [
        (node, Vectors.dense(x) if node % 2 else Vectors.sparse(8, x.nonzero()[0], x[x != 0]))
        for node, x in rows
    ]
    options = {"method": "iterative", "smoothing": 0, "iterations": 2, "blocks": 2}
    arrays = pa.table(list(zip(*rows)), names=["node", "features"])
    expected = bcd.classify(**plain_world, features=arrays, **options)
    frame = spark.createDataFrame(vectors, ["node", "features"])
    with bcd.classify(**plain_world, features=frame, placement=placement, **options) as found:
        assert_same(found.predictions, expected.predictions)


def test_fraud_from_the_command_line(spark, tmp_path):
    paths = written(reviews(ReviewsSettings(users=200, items=50, ratings=1500)), tmp_path)
    options = {"iterations": 2, "blocks": 2, **paths}
    flags = options | {"placement": "cluster", "scale": "1,5", "output": tmp_path / "out"}
    main(["fraud", *(word for name, value in flags.items() for word in (f"--{name}", str(value)))])
    expected = bcd.score_fraud(**options)
    assert json.loads((tmp_path / "out/run.json").read_text())["metrics"] == expected.metrics
    for name, table in expected.tables.items():
        assert_same(pq.read_table(tmp_path / "out" / name), table)
