import pyarrow.parquet as pq
import pytest

import bcd_spark as bcd
from benchmarks.rows.public_data import MODULARITY


@pytest.mark.parametrize(("name", "target"), MODULARITY.items())
def test_modularity(data, name, target):
    edges = pq.read_table(data / name / "edges.parquet", columns=["src", "dst"])
    assert round(bcd.find_communities(edges).metrics["modularity"], 4) >= target


def test_modularity_in_four_blocks(data):
    found = bcd.find_communities(data / "condmat/edges.parquet", blocks=4)
    assert found.metrics["modularity"] >= MODULARITY["condmat"]


@pytest.mark.parametrize(
    ("name", "count", "floor"), [("cstr", 4, 0.78), ("webace", 20, 0.63), ("classic3", 3, 0.93)]
)
def test_documents(data, name, count, floor):
    tables = {table: data / name / f"{table}.parquet" for table in ("edges", "truth")}
    assert bcd.find_communities(**tables, count=count).metrics["nmi"] >= floor
