"""Reads an input folder's tables, as they are or as SciPy matrices."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp


class MissingInputError(Exception):
    """A row's input is not there, so the row is skipped."""


def locate(folder: Path, name: str) -> Path:
    """Return the Parquet folder or file that holds the table `name`."""
    for path in (folder / name, folder / f"{name}.parquet"):
        if path.exists():
            return path
    raise MissingInputError(f"no table '{name}' in {folder}")


def read(folder: Path, name: str) -> pa.Table:
    return pq.read_table(locate(folder, name))


def frame(folder: Path, name: str) -> pd.DataFrame:
    return read(folder, name).to_pandas()


def ids(*columns: pd.Series) -> pd.Index:
    """Return the distinct ids in order. An id's position is its row or column in a matrix."""
    return pd.Index(pd.concat(columns).unique()).sort_values()


def matrix(pairs: pd.DataFrame, rows: pd.Index, columns: pd.Index) -> sp.csr_matrix:
    """Return a table of (row id, column id[, value]) as a matrix; values default to 1."""
    values = pairs.iloc[:, 2] if pairs.shape[1] > 2 else np.ones(len(pairs))
    cells = rows.get_indexer(pairs.iloc[:, 0]), columns.get_indexer(pairs.iloc[:, 1])
    return sp.csr_matrix((values, cells), shape=(len(rows), len(columns)), dtype=np.float32)


class Bipartite:
    """An edge table as a matrix, with the classes of its rows where the folder has a `truth`."""

    def __init__(self, folder: Path, weighted: bool = False) -> None:
        edges = frame(folder, "edges")
        edges = edges[
            ["src", "dst", "weight"] if weighted and "weight" in edges else ["src", "dst"]
        ]
        self.rows, self.columns = ids(edges.src), ids(edges.dst)
        self.matrix = matrix(edges, self.rows, self.columns)
        try:
            self.truth = frame(folder, "truth").set_index("node").label.reindex(self.rows)
        except MissingInputError:
            self.truth = None


class Ratings:
    """Training ratings as a matrix over every user and item, and the test pairs by position."""

    def __init__(self, folder: Path) -> None:
        known, test = frame(folder, "ratings"), frame(folder, "test")
        users, items = ids(known.user, test.user), ids(known.item, test.item)
        self.matrix = matrix(known[["user", "item", "rating"]], users, items)
        self.test = test.assign(
            user=users.get_indexer(test.user), item=items.get_indexer(test.item)
        )


class Labelled:
    """An undirected graph as a symmetric matrix, with its labels and truth by position."""

    def __init__(self, folder: Path) -> None:
        edges, labels, truth = (frame(folder, name) for name in ("edges", "labels", "truth"))
        nodes = ids(edges.src, edges.dst, labels.node, truth.node)
        classes = ids(labels.label, truth.label)
        one_way = matrix(edges[["src", "dst"]], nodes, nodes)
        self.matrix = one_way.maximum(one_way.T).tocsr()
        self.labels, self.truth = (
            pd.DataFrame({"node": nodes.get_indexer(t.node), "label": classes.get_indexer(t.label)})
            for t in (labels, truth)
        )
