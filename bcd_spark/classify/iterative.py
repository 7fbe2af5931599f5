"""Iterative classification (Neville and Jensen 2000; Lu and Getoor 2003).

A first classifier labels each node from its features. A second also sees the labels around the
node, and is applied until they settle. Where hardly two labelled nodes are neighbours, it cannot
learn what a neighbour's label means, and a node with nothing else to go by takes their vote.
"""

from typing import Any

import numpy as np

from bcd_spark.classify.chances import normalised, totals
from bcd_spark.classify.examples import Examples, matrices
from bcd_spark.classify.learning import Model, fit
from bcd_spark.classify.planning import Plan
from bcd_spark.classify.problem import Outcome, Problem
from bcd_spark.classify.surroundings import Opinions, averages, first_opinions, spoken
from bcd_spark.classify.validation import LEAST_LABELS
from bcd_spark.engine.blocks import Adjacency, Route
from bcd_spark.engine.kernels import Flags, Floats, Index
from bcd_spark.engine.steps import Out, Part

ITERATIONS, TOLERANCE = 100, 1e-4
_DAMPING = 0.5  # without it, the two sides of a bipartite graph swap labels for ever


def iterative(problem: Problem, examples: Examples, plan: Plan) -> Outcome:
    runner, graph = problem.runner, problem.graph
    model = fit(plan.sample, plan.recipe, examples.estimator, plan.sharpness)
    deaf = np.count_nonzero(plan.sample.inputs["near"].any(axis=1)) < LEAST_LABELS
    prior, used = problem.label_shares, plan.recipe.inputs
    constants = {"model": model, "used": used, "deaf": deaf, "prior": prior}
    held = graph.edges, graph.route, graph.degrees, plan.distance
    opinions = first_opinions(problem, examples.guesses())
    loop = problem.loop("Iterative", ITERATIONS, TOLERANCE)
    while not loop.finished:
        inputs = *held, opinions.chances, opinions.inbox, *plan.inputs
        done = runner.step(_relabel, *inputs, damping=_DAMPING if loop.count else 0, **constants)
        opinions = Opinions(done.chances, done.inbox)
        changed, newly_reached = done.total
        loop.record(changed / graph.node_count, spreading=newly_reached > 0)
    details = {"inputs": plan.recipe.inputs, "trained_on": len(plan.sample.labels)}
    if examples.estimator is None:
        details["C"] = plan.recipe.freedom
    return Outcome(opinions.chances, loop, {"smoothing": plan.smoothing}, {"classifier": details})


def _relabel(
    part: Part,
    edges: Adjacency,
    route: Route,
    degrees: Floats,
    distance: Index,
    chances: Floats,
    inbox: list[Floats],
    *held: dict[str, Any],
    model: Model,
    used: tuple[str, ...],
    deaf: bool,
    prior: Floats,
    damping: float,
) -> Out:
    before, heard = chances[:, 0], averages(part, edges, degrees, inbox)[:, 0]
    inputs = matrices(*held) | {"neighbours": heard[:, :-1]}
    # A node out of sight of all evidence takes its neighbours' inferred labels for given ones.
    plain: Flags = np.ones(len(distance), np.bool_)
    for described in (piece["features"] for piece in held if "features" in piece):
        plain = ~described.present
    blind = plain & (distance > (2 if "far" in used else 1))
    inputs["near"] = np.where(blind[:, None], inputs["neighbours"], inputs["near"])
    fresh = model.predict(inputs)
    if deaf:
        voting = plain & ~(inputs["far"].any(axis=1) & ("far" in used))
        fresh[voting] = normalised(np.maximum(heard[:, :-1] + heard[:, -1:] * prior, 0))[voting]
    known = totals(before) > 0
    reached = known | ~blind | (heard[:, -1] > 0)
    kept = np.where(distance == 0, 1, damping * known).astype(np.float32)[:, None]
    after = (kept * before + (1 - kept) * fresh) * reached[:, None]
    new = reached & ~known
    changed = new | (after.argmax(axis=1) != before.argmax(axis=1))
    return Out(
        (int(changed.sum()), int(new.sum())),
        chances=after[:, None],
        inbox=route.send(spoken(after[:, None], prior)),
    )
