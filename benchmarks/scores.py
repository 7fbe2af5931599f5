"""Scores a result, ours or a peer's, with code that neither shares."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.metrics import normalized_mutual_info_score

from benchmarks.inputs import Bipartite

Figures = dict[str, float]
Labels = NDArray[np.integer[Any]]


def modularity(matrix: sp.csr_matrix, rows: Labels, columns: Labels) -> float:
    """Return Barber's Q = sum_c (inside_c / M - D_c E_c / M^2), for side volumes D and E."""
    _, dense = np.unique(np.concatenate([rows, columns]), return_inverse=True)
    edges = matrix.tocoo()
    left, right = dense[edges.row], dense[len(rows) + edges.col]
    share = edges.data.astype(np.float64) / edges.data.sum(dtype=np.float64)
    volumes = [np.bincount(side, share, dense.max() + 1) for side in (left, right)]
    return float(share[left == right].sum() - volumes[0] @ volumes[1])


def partition(graph: Bipartite, rows: Labels, columns: Labels) -> Figures:
    figures = {"modularity": modularity(graph.matrix, rows, columns), "count": len(np.unique(rows))}
    if graph.truth is not None:
        known = graph.truth.notna().to_numpy()
        figures["nmi"] = normalized_mutual_info_score(graph.truth[known], rows[known])
    return figures


def communities_of(nodes: pd.DataFrame, order: pd.Index) -> Labels:
    """Return a (node, community) table's communities in the given order; -1 where absent."""
    return np.asarray(nodes.set_index("node").community.reindex(order, fill_value=-1))


def labels_of(found: Any, shape: tuple[int, int]) -> tuple[Labels, Labels]:
    """Return the row and column communities that `find_communities` found for a matrix."""
    return (
        communities_of(found.src_nodes.to_pandas(), pd.RangeIndex(shape[0])),
        communities_of(found.dst_nodes.to_pandas(), pd.RangeIndex(shape[1])),
    )


def ndcg(lists: pd.DataFrame, test: pd.DataFrame) -> float:
    """Return the mean NDCG@10 of (user, item, rank) over all test users, listed or not."""
    relevant = test[["user", "item"]].drop_duplicates()
    hits = lists.merge(relevant)
    gain = (1 / np.log2(hits["rank"] + 1.0)).groupby(hits.user).sum()
    wanted = relevant.groupby("user").size().clip(upper=10)
    ideal = np.cumsum(1 / np.log2(np.arange(2, 12)))[wanted - 1]
    return float((gain.reindex(wanted.index, fill_value=0) / ideal).mean())


def rmse(predictions: pd.DataFrame, test: pd.DataFrame) -> float:
    both = test.merge(predictions, "left", on=["user", "item"], suffixes=("", "_predicted"))
    return float(np.sqrt(((both.rating - both.rating_predicted) ** 2).mean(skipna=False)))


def accuracy(predictions: pd.DataFrame, truth: pd.DataFrame) -> float:
    """Return the share of `truth` predicted rightly; a node without a label counts as wrong."""
    return len(truth.merge(predictions[["node", "label"]].dropna())) / len(truth)
