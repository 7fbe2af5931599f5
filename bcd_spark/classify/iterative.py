"""Iterative classification (Neville and Jensen 2000; Lu and Getoor 2003).

A first classifier labels each node from its features. A second also sees the labels around the
node, and is applied until they settle. Cross-validation picks its inputs from these:

    features    the node's own
    smoothed    the same, averaged over its neighbourhood
    near        the shares of given labels among its neighbours
    far         the same two hops away, its own label left out
    neighbours  the shares of current labels, given or inferred, among its neighbours

Given labels have inputs of their own because they deserve more trust than inferred ones. Shares are
taken less the classes' overall shares, so that a neighbour who says nothing counts as 0.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bcd_spark.classify.examples import Examples, matrices
from bcd_spark.classify.features import smooth
from bcd_spark.classify.graph import Nodes
from bcd_spark.classify.learning import Model, Recipe, Sample, Trial, fit
from bcd_spark.classify.neighbours import inverse_of, neighbour_sums
from bcd_spark.classify.problem import Outcome, Problem, one_hot, shares, totals
from bcd_spark.classify.validation import FOLDS, Score, can_validate
from bcd_spark.engine.blocks import Adjacency, Route
from bcd_spark.engine.kernels import Flags, Floats, Index
from bcd_spark.engine.steps import Done, Out, Part, Shards

ITERATIONS, TOLERANCE = 100, 1e-4
SMOOTHING = 10  # steps; a large graph gets 4
_DAMPING = 0.5  # without it, the two sides of a bipartite graph swap labels for ever


@dataclass(frozen=True, eq=False)
class Plan:
    recipe: Recipe
    sharpness: float
    score: Score | None
    sample: Sample
    inputs: list[Shards]
    distance: Shards  # from each node to the nearest given label: 0, 1, 2, or 3 for further
    first: Done  # the first classifier's labels
    smoothing: int


def plan_iterative(problem: Problem, examples: Examples) -> Plan:
    """Work out the inputs, and choose among them."""
    runner, graph, chosen = problem.runner, problem.graph, problem.settings.smoothing
    prior = shares(problem.label_counts).astype(np.float32)
    around = _given_shares(problem, prior)
    inputs = [around.inputs]
    first = runner.step(_begin, graph.route, problem.given.labels, examples.guesses(), prior=prior)
    steps = 0
    if problem.features is None:
        sample = examples.sample(*inputs)
    else:
        inputs.append(examples.scaled.inputs)
        sample = examples.sample(*inputs, _first_shares(problem, examples, first, prior))
        steps = _worthwhile_smoothing(problem, sample) if chosen is None else chosen
    if steps:
        inputs.append(smooth(problem, examples.scaled.inputs, examples.scaled.sample, steps))
        sample = replace(sample, inputs={**sample.inputs, **examples.sample(inputs[-1]).inputs})
    views: list[tuple[str, ...]] = [("features",) if problem.features else ()]
    if steps:
        views = [*views * (chosen is None), ("smoothed",), ("features", "smoothed")]
    if not can_validate(problem):
        recipe = Recipe((*views[0], "near", *["neighbours"] * (views[0] == ("features",))), 10.0)
        return Plan(recipe, 1.0, None, sample, inputs, around.distance, first, steps)
    trial = examples.confirm(sample, _search(problem, examples, sample, views))
    steps *= "smoothed" in trial.recipe.inputs
    return Plan(
        trial.recipe, trial.sharpness, trial.score, sample, inputs, around.distance, first, steps
    )


def _first_shares(problem: Problem, examples: Examples, first: Done, prior: Floats) -> Shards:
    """The `neighbours` input to train on.

    A first classifier that has learned a node's label passes it on to neighbours with like
    features. So, unless the graph is large, each node hears one that never saw its fold.
    """
    runner, graph = problem.runner, problem.graph
    if can_validate(problem) and not problem.large:
        guesses = examples.guesses(FOLDS)
        first = runner.step(_begin, graph.route, problem.given.labels, guesses, prior=prior)
    return runner.step(_listen, graph.edges, graph.degrees, examples.positions, first.inbox).inputs


def _worthwhile_smoothing(problem: Problem, sample: Sample) -> int:
    """On a large graph smoothing is costly, so it is tried only if neighbours tend to agree."""
    if not can_validate(problem):
        return 0
    if not problem.large:
        return SMOOTHING
    agreement = sample.inputs["neighbours"][np.arange(len(sample.labels)), sample.labels]
    return 4 if agreement.mean() > 2 * agreement.std() / np.sqrt(len(agreement)) else 0


def _search(
    problem: Problem, examples: Examples, sample: Sample, views: list[tuple[str, ...]]
) -> Trial:
    """Try each view of the features, then add label shares to it. Simpler recipes come first."""
    described = problem.features.nodes / problem.graph.node_count if problem.features else 0
    always = ("side",) * problem.settings.bipartite + ("near",) * (described < 0.99)
    trials = []
    for view in views:
        plain = examples.best_freedom(sample, (*view, *always))
        trials.append(plain)
        additions = [("near",), ("near", "far")]
        # Smoothed features hold the neighbours' already, and would leak the training labels.
        if view == ("features",):
            additions += [("near", "neighbours"), ("near", "far", "neighbours")]
        for more in additions:
            inputs = tuple(dict.fromkeys((*plain.recipe.inputs, *more)))
            trials.append(examples.assess(sample, Recipe(inputs, plain.recipe.freedom)))
    best = min(trials, key=lambda trial: trial.error)
    close = (trial for trial in trials if not best.clearly_beats(trial))
    return min(close, key=lambda trial: (len(trial.recipe.inputs), trial.error))


def iterative(problem: Problem, examples: Examples, plan: Plan) -> Outcome:
    runner, graph, stop = problem.runner, problem.graph, problem.stopping(ITERATIONS, TOLERANCE)
    model = fit(plan.sample, plan.recipe, examples.estimator, plan.sharpness)
    prior = shares(problem.label_counts).astype(np.float32)
    constants = {"model": model, "used": plan.recipe.inputs, "prior": prior}
    held = graph.edges, graph.route, graph.degrees, plan.distance
    done, changes, settled = plan.first, list[float](), False
    while len(changes) < stop.iterations and not (settled and stop.early(changes[-1])):
        inputs = *held, done.current, done.inbox, *plan.inputs
        done = runner.step(_relabel, *inputs, damping=_DAMPING if changes else 0.0, **constants)
        changed, newly_reached = done.total
        changes.append(changed / graph.node_count)
        settled = not newly_reached
        problem.run.progress(
            f"Iterative, iteration {len(changes)}: {changed:,} labels changed",
            len(changes),
            stop.iterations,
        )
    details = {"inputs": plan.recipe.inputs, "trained_on": len(plan.sample.labels)}
    if examples.estimator is None:
        details["C"] = plan.recipe.freedom
    converged = settled and stop.met(changes[-1])
    return Outcome(
        done.current, changes, converged, {"smoothing": plan.smoothing}, {"classifier": details}
    )


def _given_shares(problem: Problem, prior: Floats) -> Done:
    runner, graph, given = problem.runner, problem.graph, problem.given.labels
    done = runner.step(_tell_labels, graph.route, graph.degrees, given)
    done = runner.step(_one_hop, graph.edges, graph.route, graph.degrees, done.inbox, prior=prior)
    inputs = graph.edges, graph.nodes, graph.degrees, given, done.near, done.inbox
    return runner.step(_two_hops, *inputs, prior=prior)


def _spoken(chances: Floats, prior: Floats) -> Floats:
    """What a node tells its neighbours: its excess over the prior, then 1 if it knows anything."""
    known = (totals(chances) > 0).astype(np.float32)[..., None]
    return np.concatenate([chances - prior * known, known], axis=-1)


def _averages(part: Part, edges: Adjacency, degrees: Floats, inbox: list[Floats]) -> Floats:
    return (neighbour_sums(part, edges, inbox).T * inverse_of(degrees).astype(np.float32)).T


def _tell_labels(part: Part, route: Route, degrees: Floats, given: Index) -> Out:
    return Out(inbox=route.send(np.column_stack([given, inverse_of(degrees)])))


def _one_hop(
    part: Part,
    edges: Adjacency,
    route: Route,
    degrees: Floats,
    inbox: list[Floats],
    *,
    prior: Floats,
) -> Out:
    labels, inverse_degrees = np.concatenate(inbox).T
    near = _averages(
        part, edges, degrees, [_spoken(one_hot(labels.astype(int), len(prior)), prior)]
    )
    # The chance that a walk of two steps comes back: sum_j W_ij^2 / (d_i d_j).
    squared = replace(edges, weights=edges.weights.astype(np.float64) ** 2)
    back = neighbour_sums(part, squared, [inverse_degrees]) * inverse_of(degrees)
    return Out(near=(near, back.astype(np.float32)), inbox=route.send(near))


def _two_hops(
    part: Part,
    edges: Adjacency,
    nodes: Nodes,
    degrees: Floats,
    given: Index,
    one_hop: tuple[Floats, Floats],
    inbox: list[Floats],
    *,
    prior: Floats,
) -> Out:
    near, back = one_hop
    own = _spoken(one_hot(given[:, 0], len(prior)), prior)
    far = _averages(part, edges, degrees, inbox) - back[:, None] * own
    distance = np.select([heard[:, -1] > 0 for heard in (own, near, far)], [0, 1, 2], 3)
    side = nodes.on_dst().astype(np.float32)[:, None]
    inputs = {"near": near[:, :-1], "far": far[:, :-1], "side": side}
    return Out(inputs=inputs, distance=distance.astype(np.int8))


def _begin(part: Part, route: Route, given: Index, guesses: Floats | None, *, prior: Floats) -> Out:
    current = one_hot(given, len(prior))
    if guesses is not None:
        current = np.where(given[..., None] < 0, guesses, current)
    return Out(current=current, inbox=route.send(_spoken(current, prior)))


def _listen(
    part: Part, edges: Adjacency, degrees: Floats, positions: Floats, inbox: list[Floats]
) -> Out:
    heard = _averages(part, edges, degrees, inbox)
    folds = positions.astype(np.int32) % heard.shape[1]
    return Out(inputs={"neighbours": heard[np.arange(len(heard)), folds, :-1]})


def _relabel(
    part: Part,
    edges: Adjacency,
    route: Route,
    degrees: Floats,
    distance: Index,
    current: Floats,
    inbox: list[Floats],
    *held: dict[str, Any],
    model: Model,
    used: tuple[str, ...],
    prior: Floats,
    damping: float,
) -> Out:
    before, heard = current[:, 0], _averages(part, edges, degrees, inbox)[:, 0]
    inputs = matrices(*held) | {"neighbours": heard[:, :-1]}
    # A node out of sight of all evidence takes its neighbours' inferred labels for given ones.
    blind: Flags = distance > (2 if "far" in used else 1)
    for described in (piece["features"] for piece in held if "features" in piece):
        blind &= ~described.present
    inputs["near"] = np.where(blind[:, None], inputs["neighbours"], inputs["near"])
    known = totals(before) > 0
    reached = known | ~blind | (heard[:, -1] > 0)
    kept = np.where(distance == 0, 1, damping * known).astype(np.float32)[:, None]
    after = (kept * before + (1 - kept) * model.predict(inputs)) * reached[:, None]
    fresh = reached & ~known
    changed = fresh | (after.argmax(axis=1) != before.argmax(axis=1))
    return Out(
        (int(changed.sum()), int(fresh.sum())),
        current=after[:, None],
        inbox=route.send(_spoken(after[:, None], prior)),
    )
