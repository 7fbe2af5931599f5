"""The in-process peers, each timed from a SciPy matrix to its result."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from benchmarks import scores
from benchmarks.inputs import Bipartite, Labelled, Ratings
from benchmarks.scores import Figures, Labels
from benchmarks.timing import timed


def _partition(graph: Bipartite, seconds: float, labels: Labels) -> Figures:
    """Score labels that list the rows and then the columns."""
    return {"seconds": seconds, **scores.partition(graph, *np.split(labels, [len(graph.rows)]))}


def networkit_plm(folder: Path) -> Figures:
    import networkit as nk

    def search() -> Labels:
        edges, (m, n) = graph.matrix.tocoo(), graph.matrix.shape
        ends = edges.row.astype(np.uint64), (edges.col + m).astype(np.uint64)
        plm = nk.community.PLM(nk.GraphFromCoo(ends, n=m + n))
        return np.array(plm.run().getPartition().getVector())

    graph = Bipartite(folder)
    return _partition(graph, *timed(search))


def sknetwork_louvain(folder: Path, weighted: bool = False) -> Figures:
    from sknetwork.clustering import Louvain

    def search() -> Labels:
        louvain = Louvain(return_probs=False, return_aggregate=False, random_state=0)
        louvain.fit(graph.matrix, force_bipartite=True)
        return np.concatenate([louvain.labels_row_, louvain.labels_col_])

    graph = Bipartite(folder, weighted)
    return _partition(graph, *timed(search))


def leidenalg(folder: Path) -> Figures:
    import igraph
    import leidenalg as la

    def search() -> Labels:
        # With every edge pointing from src to dst, directed modularity is Barber's.
        edges, (m, n) = graph.matrix.tocoo(), graph.matrix.shape
        directed = igraph.Graph(m + n, np.column_stack([edges.row, edges.col + m]), directed=True)
        return np.array(
            la.find_partition(directed, la.ModularityVertexPartition, seed=0).membership
        )

    graph = Bipartite(folder)
    return _partition(graph, *timed(search))


def sklearn_nmf(folder: Path, count: int) -> Figures:
    from sklearn.decomposition import NMF

    def search() -> Labels:
        nmf = NMF(count, random_state=0)
        return np.vstack([nmf.fit_transform(graph.matrix), nmf.components_.T]).argmax(axis=1)

    graph = Bipartite(folder)
    return _partition(graph, *timed(search))


def implicit_als(folder: Path, iterations: int) -> Figures:
    """Train at rank 32 with settings tuned for it, then list the top ten for all users."""
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    def train() -> Any:
        model = AlternatingLeastSquares(
            factors=32, regularization=30, alpha=6, iterations=iterations, random_state=0
        )
        model.fit(chosen, show_progress=False)
        return model

    ratings = Ratings(folder)
    chosen = sp.csr_matrix(ratings.matrix != 0, dtype=np.float32)
    users = np.arange(chosen.shape[0])
    # implicit threads over rows itself, and both calls are slower if BLAS competes with it.
    with threadpool_limits(1, "blas"):
        seconds, model = timed(train)
        top_seconds, (items, _) = timed(lambda: model.recommend(users, chosen, N=10))
    lists = pd.DataFrame(
        {"user": users.repeat(10), "item": items.ravel(), "rank": np.tile(range(1, 11), len(users))}
    )
    return {
        "seconds": seconds,
        "top_seconds": top_seconds,
        "ndcg": scores.ndcg(lists, ratings.test),
    }


def sknetwork_diffusion(folder: Path) -> Figures:
    from sknetwork.classification import DiffusionClassifier

    graph = Labelled(folder)
    given = np.full(graph.matrix.shape[0], -1)
    given[graph.labels.node] = graph.labels.label
    seconds, labels = timed(lambda: DiffusionClassifier(n_iter=10).fit_predict(graph.matrix, given))
    predictions = pd.DataFrame({"node": np.arange(len(labels)), "label": labels})
    return {"seconds": seconds, "accuracy": scores.accuracy(predictions, graph.truth)}
