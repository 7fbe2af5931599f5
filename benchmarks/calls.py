"""Our Python API, timed and scored. `options` are its keywords."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.metrics import average_precision_score

import bcd_spark as bcd
from benchmarks import scores
from benchmarks.inputs import Bipartite, Labelled, Ratings, frame, read
from benchmarks.scores import Figures
from benchmarks.timing import timed

Result = TypeVar("Result")


def _warm(call: Callable[[], Result]) -> tuple[float, Result]:
    """Time a call whose kernels are compiled and loaded, as the peers' are."""
    call()
    return timed(call)


def time_communities(folder: Path, **options: Any) -> Figures:
    graph = Bipartite(folder)
    seconds, found = _warm(lambda: bcd.find_communities(graph.matrix, **options))
    labels = scores.labels_of(found, graph.matrix.shape)
    return {"seconds": seconds, **scores.partition(graph, *labels)}


def time_ranking(folder: Path, **options: Any) -> Figures:
    ratings = Ratings(folder)
    seconds, model = _warm(lambda: bcd.train(ratings.matrix, **options))
    top_seconds, top = _warm(lambda: bcd.recommend(model, ratings.matrix, top=10))
    ndcg = scores.ndcg(top.recommendations.to_pandas(), ratings.test)
    return {"seconds": seconds, "top_seconds": top_seconds, "ndcg": ndcg}


def time_classify(folder: Path, **options: Any) -> Figures:
    graph = Labelled(folder)
    seconds, found = _warm(lambda: bcd.classify(graph.matrix, graph.labels, **options))
    return {"seconds": seconds, "accuracy": _accuracy(found, graph.truth)}


def score_communities(folder: Path, weighted: bool = False, **options: Any) -> Figures:
    graph = Bipartite(folder, weighted)
    edges = read(folder, "edges")
    found = bcd.find_communities(edges if weighted else edges.select(["src", "dst"]), **options)
    return score_nodes(graph, found.src_nodes, found.dst_nodes)


def score_previous(folder: Path) -> Figures:
    """A warm run beside a fresh one, after a hundredth of the edges get another dst at random."""
    edges, rng = frame(folder, "edges")[["src", "dst"]], np.random.default_rng(0)
    before = bcd.find_communities(edges)
    changed = edges.assign(
        dst=edges.dst.mask(rng.random(len(edges)) < 0.01, rng.permutation(edges.dst))
    )
    warm, fresh = (bcd.find_communities(changed, previous=run).metrics for run in (before, None))
    stayed = len(before.src_nodes) + len(before.dst_nodes) - warm["left"]
    return {"kept": 1 - warm["moved"] / stayed, "lost": fresh["modularity"] - warm["modularity"]}


def score_nodes(graph: Bipartite, src_nodes: pa.Table, dst_nodes: pa.Table) -> Figures:
    rows = scores.communities_of(src_nodes.to_pandas(), graph.rows)
    columns = scores.communities_of(dst_nodes.to_pandas(), graph.columns)
    return scores.partition(graph, rows, columns)


def score_ranking(folder: Path, **options: Any) -> Figures:
    ratings, test = read(folder, "ratings"), frame(folder, "test")
    model = bcd.train(ratings, trust=read(folder, "trust"), **options)
    top = bcd.recommend(model, ratings, users=test[["user"]].drop_duplicates(), top=10)
    return {"ndcg": scores.ndcg(top.recommendations.to_pandas(), test)}


def score_trust_effect(folder: Path, objective: str, trust: bool) -> Figures:
    """The job's own scores, which tell users with few ratings apart."""
    tables = {name: read(folder, name) for name in ("ratings", "test", *["trust"] * trust)}
    return dict(bcd.train(**tables, objective=objective).metrics)


def score_rating(folder: Path) -> Figures:
    model = bcd.train(read(folder, "ratings"), trust=read(folder, "trust"), objective="rating")
    return score_model(model, folder)


def score_model(model: Any, folder: Path) -> Figures:
    test = frame(folder, "test")
    predicted = bcd.predict(model, test[["user", "item"]].drop_duplicates())
    return {"rmse": scores.rmse(predicted.predictions.to_pandas(), test)}


def score_classes(folder: Path, features: bool, **options: Any) -> Figures:
    tables = {"features": read(folder, "features")} if features else {}
    found = bcd.classify(read(folder, "edges"), read(folder, "labels"), **tables, **options)
    return {"accuracy": _accuracy(found, frame(folder, "truth"))}


def _accuracy(found: Any, truth: pd.DataFrame) -> float:
    return scores.accuracy(found.predictions.select(["node", "label"]).to_pandas(), truth)


def score_fraud(folder: Path) -> Figures:
    users = bcd.score_fraud(read(folder, "ratings")).users.to_pandas()
    known = frame(folder, "truth").merge(users, left_on="node", right_on="user")
    return {"average_precision": average_precision_score(known.label == "fraud", -known.fairness)}
