import json

import pandas as pd
import pyarrow.parquet as pq
import pytest

import bcd_spark as bcd
from bcd_spark.cli.main import main

CLUSTER = {"placement": "cluster", "blocks": 2}


def assert_same(frame, table, order):
    left, right = (t.sort_values(order, ignore_index=True) for t in (frame, table.to_pandas()))
    pd.testing.assert_frame_equal(left, right, check_dtype=False, atol=1e-5)


@pytest.fixture
def paths(world, tmp_path):
    """The generated tables, with text ids, as files."""
    for name, table in world.items():
        frame = table.to_pandas()
        ids = [column for column in frame if column not in ("rating", "timestamp")]
        frame.assign(**{column: "id" + frame[column].astype(str) for column in ids}).to_parquet(
            tmp_path / f"{name}.parquet"
        )
    return {name: str(tmp_path / f"{name}.parquet") for name in world}


def test_spark_trains_and_serves_as_this_process_does(spark, paths, given, tmp_path):
    options = given | {"objective": "rating", "link": "logistic", "reg": 0.2, "iterations": 2}
    local = bcd.train(**paths, **options, blocks=2)
    frames = {name: spark.read.parquet(path) for name, path in paths.items()}
    with bcd.train(**frames, **options, **CLUSTER) as model:
        assert model.metrics == pytest.approx(local.metrics, rel=1e-5)
        model.save(tmp_path / "model")

    loaded = bcd.load_model(tmp_path / "model", spark)
    expected = bcd.recommend(bcd.load_model(tmp_path / "model"), paths["ratings"], top=3)
    with bcd.recommend(loaded, frames["ratings"], top=3, **CLUSTER) as top:
        assert_same(top.recommendations.toPandas(), expected.recommendations, ["user", "rank"])
    with bcd.predict(loaded, frames["test"], **CLUSTER) as found:
        expected = bcd.predict(local, paths["test"]).predictions
        assert_same(found.predictions.toPandas(), expected, ["user", "item"])


def test_the_command_line_scores_trust_on_the_cluster(spark, paths, tmp_path):
    inputs = ["--trust", paths["trust"], "--groups", paths["groups"]]
    main(
        [
            "trust",
            *inputs,
            "--placement",
            "cluster",
            "--blocks",
            "2",
            "--output",
            str(tmp_path / "o"),
        ]
    )
    expected = bcd.score_trust(paths["trust"], paths["groups"])
    assert_same(pq.read_table(tmp_path / "o/trust").to_pandas(), expected.trust, ["src", "dst"])
    assert json.loads((tmp_path / "o/run.json").read_text())["metrics"] == expected.metrics
