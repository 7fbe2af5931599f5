"""Quality with default settings."""

import pytest

import bcd_spark as bcd

SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "features", "least"),
    [
        ("cora", False, 0.72),
        ("citeseer", False, 0.49),
        ("cora", True, 0.825),
        pytest.param("pubmed", False, 0.71, marks=SLOW),
        pytest.param("cornell5", False, 0.66, marks=SLOW),
        pytest.param("citeseer", True, 0.705, marks=SLOW),
        pytest.param("pubmed", True, 0.795, marks=SLOW),
        pytest.param("wisconsin", True, 0.82, marks=SLOW),
        pytest.param("cornell5", True, 0.72, marks=SLOW),
    ],
)
def test_accuracy(data, name, features, least):
    tables = ["edges", "labels", "truth", *["features"] * features]
    found = bcd.classify(**{table: data / name / f"{table}.parquet" for table in tables})
    # Another processor's rounding can tip a close choice. The benchmark holds the exact target.
    assert found.metrics["accuracy"] >= least - 0.01


def test_low_fairness_finds_the_frauds_of_bitcoin_otc(data):
    tables = {name: data / "bitcoin_otc" / f"{name}.parquet" for name in ("ratings", "truth")}
    assert bcd.score_fraud(**tables).metrics["average_precision"] >= 0.84
