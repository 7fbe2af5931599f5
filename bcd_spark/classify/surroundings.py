"""Describes each node by the labels around it.

Shares are taken less the classes' overall shares, so that a neighbour who says nothing counts as 0.
"""

from dataclasses import dataclass, replace

import numpy as np

from bcd_spark.classify.chances import inverse_of, one_hot, totals
from bcd_spark.classify.graph import Nodes
from bcd_spark.classify.neighbours import neighbour_sums
from bcd_spark.classify.problem import Problem
from bcd_spark.engine.blocks import Adjacency, Route
from bcd_spark.engine.kernels import Floats, Index
from bcd_spark.engine.steps import Out, Part, Shards


@dataclass(frozen=True, eq=False)
class Surroundings:
    inputs: Shards  # near, far and side
    distance: Shards  # from each node to the nearest given label: 0, 1, 2, or 3 for further


@dataclass(frozen=True, eq=False)
class Opinions:
    chances: Shards  # (nodes, trials, classes); 0 throughout for a node that knows nothing
    inbox: Shards  # the same, as `spoken` to the neighbours


def survey(problem: Problem) -> Surroundings:
    """The shares of the given labels, one and two hops away."""
    runner, graph, given = problem.runner, problem.graph, problem.given.labels
    prior = problem.label_shares
    done = runner.step(_tell_labels, graph.route, graph.degrees, given)
    held = graph.edges, graph.degrees
    done = runner.step(
        _one_hop, *held, graph.route, done.inbox, prior=prior, unit=graph.mean_weight
    )
    done = runner.step(_two_hops, *held, graph.nodes, given, done.near, done.inbox, prior=prior)
    return Surroundings(done.inputs, done.distance)


def first_opinions(problem: Problem, guesses: Shards | None) -> Opinions:
    """The given labels, and elsewhere the guesses, if there are any."""
    inputs = problem.graph.route, problem.given.labels, guesses
    done = problem.runner.step(_begin, *inputs, prior=problem.label_shares)
    return Opinions(done.chances, done.inbox)


def listen(problem: Problem, opinions: Opinions, positions: Shards) -> Shards:
    """The input `neighbours`. If there is a trial for each fold, a node hears its own fold's."""
    graph = problem.graph
    return problem.runner.step(
        _listen, graph.edges, graph.degrees, positions, opinions.inbox
    ).inputs


def spoken(chances: Floats, prior: Floats) -> Floats:
    """What a node tells its neighbours: its excess over the prior, then 1 if it knows anything."""
    known = (totals(chances) > 0).astype(np.float32)[..., None]
    return np.concatenate([chances - prior * known, known], axis=-1)


def averages(part: Part, edges: Adjacency, degrees: Floats, inbox: list[Floats]) -> Floats:
    return (neighbour_sums(part, edges, inbox).T * inverse_of(degrees).astype(np.float32)).T


def _tell_labels(part: Part, route: Route, degrees: Floats, given: Index) -> Out:
    return Out(inbox=route.send(np.column_stack([given, inverse_of(degrees)]).astype(np.float32)))


def _one_hop(
    part: Part,
    edges: Adjacency,
    degrees: Floats,
    route: Route,
    inbox: list[Floats],
    *,
    prior: Floats,
    unit: float,
) -> Out:
    labels, inverse_degrees = np.concatenate(inbox).T
    said = spoken(one_hot(labels.astype(np.int32), len(prior)), prior)
    near = averages(part, edges, degrees, [said])
    # The chance that a walk of two steps comes back: sum_j W_ij^2 / (d_i d_j).
    squared = replace(edges, weights=(edges.weights / unit) ** 2)
    back = averages(part, squared, degrees / unit, [inverse_degrees * unit])
    return Out(near=(near, back), inbox=route.send(near))


def _two_hops(
    part: Part,
    edges: Adjacency,
    degrees: Floats,
    nodes: Nodes,
    given: Index,
    one_hop: tuple[Floats, Floats],
    inbox: list[Floats],
    *,
    prior: Floats,
) -> Out:
    near, back = one_hop
    own = spoken(one_hot(given[:, 0], len(prior)), prior)
    far = averages(part, edges, degrees, inbox) - back[:, None] * own
    distance = np.select([heard[:, -1] > 0 for heard in (own, near, far)], [0, 1, 2], 3)
    side = nodes.on_dst().astype(np.float32)[:, None]
    inputs = {"near": near[:, :-1], "far": far[:, :-1], "side": side}
    return Out(inputs=inputs, distance=distance.astype(np.int8))


def _begin(part: Part, route: Route, given: Index, guesses: Floats | None, *, prior: Floats) -> Out:
    chances = one_hot(given, len(prior))
    if guesses is not None:
        chances = np.where(given[..., None] < 0, guesses, chances)
    return Out(chances=chances, inbox=route.send(spoken(chances, prior)))


def _listen(
    part: Part, edges: Adjacency, degrees: Floats, positions: Floats, inbox: list[Floats]
) -> Out:
    heard = averages(part, edges, degrees, inbox)
    folds = positions.astype(np.int32) % heard.shape[1]
    return Out(inputs={"neighbours": heard[np.arange(len(heard)), folds, :-1]})
