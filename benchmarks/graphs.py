"""Inputs that the rows make for themselves, once, under the work folder."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp

from benchmarks.inputs import ids, read
from benchmarks.scores import Labels

HUB_DEGREE = 2_000_000
FILES = 4


def planted(
    size: int, groups: int, p_in: float, p_out: float, seed: int
) -> tuple[sp.csr_matrix, Labels]:
    """Return a size x size graph of equal groups, and the group of each row (and column)."""
    rng = np.random.default_rng(seed)
    group = rng.permutation(size) % groups
    chance = np.where(group[:, None] == group, p_in, p_out)
    return sp.csr_matrix(rng.random((size, size)) < chance, dtype=np.float64), group


def _made(folder: Path, make: Callable[[], Mapping[str, pa.Table]]) -> Path:
    """Write the tables unless an earlier call did. The folder appears only when it is whole."""
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        for name, table in make().items():
            (partial / name).mkdir(parents=True, exist_ok=True)
            rows = -(-len(table) // FILES)
            for part in range(FILES):
                pq.write_table(table.slice(part * rows, rows), partial / name / f"{part}.parquet")
        partial.rename(folder)
    return folder


def weak_planted(work: Path) -> Path:
    def make() -> dict[str, pa.Table]:
        matrix, group = planted(1000, 5, 0.1, 0.05, seed=0)
        return {
            "edges": pa.table(matrix.nonzero(), names=["src", "dst"]),
            "truth": pa.table({"node": np.arange(1000), "label": group}),
        }

    return _made(work / "weak", make)


def skewed(work: Path, hub: bool) -> Path:
    """Eight million edges in 100 groups; with `hub`, a quarter of them end at one node.

    The same pairs serve as edges and as ratings, so that every job can run on them.
    """

    def make() -> dict[str, pa.Table]:
        rng = np.random.default_rng(0)
        src = np.tile(np.arange(HUB_DEGREE), 4)
        group = np.where(rng.random(len(src)) < 0.8, src % 100, rng.integers(100, size=len(src)))
        dst = HUB_DEGREE + 100 * rng.integers(400, size=len(src)) + group
        if hub:
            dst[:HUB_DEGREE] = HUB_DEGREE
        order, known = rng.permutation(len(src)), np.arange(0, HUB_DEGREE, 49)
        src, dst, stars = src[order], dst[order], rng.integers(1, 6, len(src)).astype(np.float32)
        return {
            "edges": pa.table({"src": src, "dst": dst}),
            "ratings": pa.table({"user": src, "item": dst, "rating": stars}),
            "labels": pa.table({"node": known, "label": known % 5}),
        }

    return _made(work / ("hub" if hub else "even"), make)


def ten_times_the_users(work: Path, folder: Path) -> Path:
    """The folder's ratings with every user repeated under ten ids, and the same items."""

    def make() -> dict[str, pa.Table]:
        ratings = read(folder, "ratings").select(["user", "item", "rating"])
        users = ratings["user"].to_pandas()
        number = ids(users).get_indexer(users)
        copies = [ratings.set_column(0, "user", pa.array(10 * number + k)) for k in range(10)]
        return {"ratings": pa.concat_tables(copies)}

    return _made(work / f"{folder.name}-users-x10", make)
