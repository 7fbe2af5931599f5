"""What belief propagation knows of each node before any message, and how far that can reach."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bcd_spark.classify.chances import one_hot, totals
from bcd_spark.classify.graph import Nodes
from bcd_spark.classify.neighbours import neighbour_sums
from bcd_spark.classify.potential import Potential
from bcd_spark.classify.problem import Problem, Seeds
from bcd_spark.engine.blocks import Adjacency, Route
from bcd_spark.engine.kernels import Flags, Floats, Index
from bcd_spark.engine.steps import Out, Part, Shards


@dataclass(frozen=True, eq=False)
class Evidence:
    log_phi: Shards  # (nodes, trials, classes)
    informed: Shards  # whether a label, prior or feature describes each node


def weigh_evidence(
    problem: Problem,
    seeds: Seeds,
    potentials: Sequence[Potential],
    guesses: Shards | None,
    precision: str,
) -> Evidence:
    """`potentials` and `guesses`, the feature classifier's, have an entry for each trial."""
    default = np.stack([potential.prior for potential in potentials], axis=1).astype(precision)
    inputs = problem.graph.nodes, seeds.labels, problem.priors, guesses
    done = problem.runner.step(_weigh, *inputs, default=default)
    return Evidence(done.log_phi, done.informed)


def _weigh(
    part: Part,
    nodes: Nodes,
    labels: Index,
    priors: Floats | None,
    guesses: Floats | None,
    *,
    default: Floats,
) -> Out:
    """A label overrides a prior, and a prior overrides the features."""
    phi = default.take(nodes.on_dst(), axis=0)
    informed = np.zeros(labels.shape, np.bool_)
    table = None if priors is None else priors[:, None]
    for known in (guesses, table, one_hot(labels, phi.shape[-1])):
        if known is not None:
            described = totals(known) > 0
            np.copyto(phi, known, where=described[..., None])
            informed |= described
    with np.errstate(divide="ignore"):
        return Out(log_phi=np.log(phi), informed=informed)


def reach(problem: Problem, informed: Shards, most: int) -> tuple[Shards, float]:
    """The nodes within `most` hops of evidence, and how many hops it takes to reach all it can."""
    runner, graph = problem.runner, problem.graph
    done = runner.step(_announce, graph.route, informed)
    for hops in range(most + 1):
        if done.total == graph.node_count:
            return done.reached, hops
        before, done = (
            done,
            runner.step(_spread, graph.edges, graph.route, done.reached, done.inbox),
        )
        if done.total == before.total:
            return done.reached, hops
    return before.reached, np.inf


def _announce(part: Part, route: Route, reached: Flags) -> Out:
    return Out(int(reached.sum()), reached=reached, inbox=route.send(reached))


def _spread(part: Part, edges: Adjacency, route: Route, reached: Flags, inbox: list[Flags]) -> Out:
    heard = neighbour_sums(part, edges, [flags.astype(np.float32) for flags in inbox])
    return _announce(part, route, reached | (heard > 0))
