"""The method that docs/architecture.md adds."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bcd_spark.cli.main import main
from examples import pagerank


@pytest.mark.parametrize("placement", ["driver", "cluster"])
def test_pagerank_equals_the_dense_iteration(spark, tmp_path, placement):
    A = np.random.default_rng(0).random((40, 40)) < 0.15
    A[:5], A[5, :5] = False, True
    src, dst = (np.char.add("n", np.char.zfill(ends.astype(str), 2)) for ends in A.nonzero())
    pq.write_table(pa.table({"src": src, "dst": dst}), tmp_path / "edges.parquet")
    options = {"edges": tmp_path / "edges.parquet", "output": tmp_path / "out", "iterations": 5}
    options |= {"placement": placement, "blocks": 2}
    main(["pagerank", *(f"--{key}={value}" for key, value in options.items())], [pagerank.PAGERANK])

    degrees, rank = A.sum(axis=1, keepdims=True), np.full(40, 1 / 40)
    for _ in range(4):
        rank = 0.15 / 40 + 0.85 * rank @ np.where(degrees > 0, A / np.maximum(degrees, 1), 1 / 40)
    np.testing.assert_allclose(pq.read_table(tmp_path / "out/ranks").sort_by("node")["rank"], rank)
