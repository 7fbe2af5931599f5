from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import bcd_spark as bcd
from bcd_spark import limits

LIMITS = {name: value for name, value in vars(limits).items() if name.isupper()}


@pytest.mark.parametrize("name", LIMITS)
def test_the_docs_state_each_limit(name):
    page = (Path(__file__).parents[2] / "docs/limits.md").read_text()
    (row,) = [line for line in page.splitlines() if f"`{name}`" in line]
    assert f"| {LIMITS[name]:,} |" in row


def test_a_million_distinct_labels_are_refused():
    nodes = np.arange(1_000_000)
    edges, labels = pa.table({"src": [0], "dst": [1]}), pa.table({"node": nodes, "label": nodes})
    with pytest.raises(bcd.InputError, match=f"{limits.CLASSES:,}"):
        bcd.classify(edges, labels)


def test_too_many_edges_in_one_block_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "EDGES_PER_BLOCK", 99)
    star = pa.table({"src": [0] * 100, "dst": range(100)})
    with pytest.raises(bcd.InputError, match="100 edges, and the limit is 99"):
        bcd.find_communities(star, blocks=4)


@pytest.mark.parametrize(
    ("limit", "placement"), [("DRIVER_ROWS", "driver"), ("EDGES_PER_BLOCK", "cluster")]
)
def test_the_row_count_alone_can_refuse_a_placement(spark, monkeypatch, limit, placement):
    monkeypatch.setattr(limits, limit, 99)
    edges = spark.range(100).selectExpr("id as src", "id as dst")
    with pytest.raises(bcd.InputError, match=r"100 rows.*limit.* 99"):
        bcd.find_communities(edges, placement=placement, blocks=1)
