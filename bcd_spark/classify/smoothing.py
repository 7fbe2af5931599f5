"""Averages node features over the graph, as in APPNP (Gasteiger, Bojchevski and Günnemann 2019)."""

import numpy as np
from scipy import sparse

from bcd_spark.classify.chances import inverse_of
from bcd_spark.classify.features import NARROW, RANK, Sparse, reweighted, row_lengths
from bcd_spark.classify.neighbours import neighbour_sums
from bcd_spark.classify.problem import Problem
from bcd_spark.engine.blocks import Adjacency, Route
from bcd_spark.engine.kernels import Floats
from bcd_spark.engine.steps import Out, Part, Shards

_RETURN = 0.1  # the share of a node's own features in each step


def smooth(problem: Problem, scaled: Shards, sample: sparse.csr_array, steps: int) -> Shards:
    """H = 0.9 D^-1/2 (W + I) D^-1/2 H + 0.1 E for that many steps, then in unit rows.

    Smoothing fills in sparse rows, so E is the features along their leading singular vectors.
    Columns are first weighted by their rarity (tf-idf), or common words would take up those.
    """
    from sklearn.utils.extmath import randomized_svd

    runner, graph = problem.runner, problem.graph
    rank = RANK // 4 if problem.large else RANK
    filled = np.bincount(sample.indices, minlength=sample.shape[1])
    rarity = 1 + np.log((1 + sample.shape[0]) / (1 + filled))
    sample = reweighted(sample, rarity, row_lengths(sample))
    if sample.shape[1] > rank:
        seed = problem.settings.seed % 2**32
        basis = randomized_svd(sample, rank, n_iter=4, random_state=seed)[2].T
    else:
        basis = np.eye(sample.shape[1], dtype=np.float32)
    constants = {
        "rarity": rarity,
        "basis": basis,
        "centre": sample.mean(axis=0) @ basis,
        "loop": graph.mean_weight,
    }
    start = done = runner.step(_project, scaled, graph.route, graph.degrees, **constants)
    for step in range(1, steps + 1):
        inputs = graph.edges, graph.route, start.base, done.smoothed, done.inbox
        done = runner.step(_smooth_once, *inputs, loop=graph.mean_weight, last=step == steps)
        problem.run.progress(f"Smoothing the features, step {step}", step, steps)
    return done.smoothed


def _project(
    part: Part,
    inputs: dict[str, Sparse],
    route: Route,
    degrees: Floats,
    *,
    rarity: Floats,
    basis: Floats,
    centre: Floats,
    loop: float,
) -> Out:
    features = inputs["features"]
    weighted = reweighted(features.matrix, rarity, row_lengths(features.matrix))
    own = (weighted @ basis - centre) * features.present[:, None]
    if own.shape[1] <= NARROW:
        # Beside a constant, a few measurements keep their size when the row is scaled to 1.
        own = np.column_stack([own, features.present])
    own, roots = own.astype(np.float32), ((degrees + loop) ** -0.5).astype(np.float32)[:, None]
    return Out(base=(own, roots), smoothed=own, inbox=route.send(own * roots))


def _smooth_once(
    part: Part,
    edges: Adjacency,
    route: Route,
    base: tuple[Floats, Floats],
    smoothed: Floats,
    inbox: list[Floats],
    *,
    loop: float,
    last: bool,
) -> Out:
    own, roots = base
    around = neighbour_sums(part, edges, inbox) + smoothed * (roots * np.float32(loop))
    smoothed = around * ((1 - _RETURN) * roots) + _RETURN * own
    if last:
        lengths = np.linalg.norm(smoothed, axis=1, keepdims=True)
        return Out(smoothed={"smoothed": smoothed * inverse_of(lengths)})
    return Out(smoothed=smoothed, inbox=route.send(smoothed * roots))
