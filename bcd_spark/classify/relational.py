"""The probabilistic relational classifier (Macskassy and Provost 2007).

Each free node's P_i = sum_j W_ij P_j / d_i, while given labels stay fixed. That is a symmetric
positive definite system for each class. Repeated averaging solves it in about (nodes / labels)
sweeps for each digit, and conjugate gradients in the square root of that, so they are used.

Arrays are (nodes, trials, classes), and 0 at given nodes. Inner products weigh a node by its
mass: its degree, or 0 if its label is given.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bcd_spark.classify.chances import inverse_of, normalised, one_hot, shares
from bcd_spark.classify.loop import Loop
from bcd_spark.classify.neighbours import neighbour_sums, send_values
from bcd_spark.classify.problem import Outcome, Problem, Seeds
from bcd_spark.engine.blocks import Adjacency, Route
from bcd_spark.engine.kernels import Floats, Index, kernel
from bcd_spark.engine.steps import Out, Part

ITERATIONS, TOLERANCE = 1000, 1e-4


@dataclass(frozen=True, eq=False)
class _Solution:
    estimate: Floats
    pull: Floats  # what one more averaging would add to the estimate: the residual


class _Progress(NamedTuple):
    energy: Floats  # the pull's squared length
    reached: int
    change: float


def relational(problem: Problem, seeds: Seeds, loop: Loop) -> Outcome:
    runner, graph, classes = problem.runner, problem.graph, len(problem.classes)
    sent = runner.step(send_values, graph.route, seeds.labels)
    inputs = graph.edges, graph.route, graph.degrees, seeds.labels, sent.inbox
    done = runner.step(_start, *inputs, classes=classes, precision=problem.precision(loop))
    masses, reached = done.masses, 0
    while True:
        loop.record(max(block.change for block in done.stats), done.total.reached > reached)
        if loop.finished:
            break
        energy, reached, _ = done.total
        pushed = runner.step(_push, graph.edges, masses, done.direction, done.inbox)
        curvature, size = pushed.total
        step = _ratio(energy, curvature)
        # The next energy follows from this one, which saves a third superstep for measuring it.
        carry = np.maximum(_ratio(step**2 * size, energy) - 1, 0)
        inputs = graph.route, masses, done.solution, done.direction, pushed.response
        done = runner.step(_advance, *inputs, step=step, carry=carry)
    done = runner.step(_conclude, seeds.labels, done.solution)
    if problem.settings.balance:
        factors = _ratio(shares(seeds.counts.sum(axis=1)), normalised(done.total))
        done = runner.step(_balance, done.probabilities, factors=factors)
    return Outcome(done.probabilities, loop)


def _ratio(above: Floats, below: Floats) -> Floats:
    return np.divide(above, below, out=np.zeros_like(below), where=below > 0)


def _start(
    part: Part,
    edges: Adjacency,
    route: Route,
    degrees: Floats,
    labels: Index,
    inbox: list[Index],
    *,
    classes: int,
    precision: str,
) -> Out:
    masses = (degrees[:, None] * (labels < 0)).astype(precision)
    pull = neighbour_sums(part, edges, [one_hot(np.concatenate(inbox), classes, precision)])
    pull *= inverse_of(masses)[..., None]
    nothing, still = np.zeros_like(pull), np.zeros(pull.shape[1:])
    solution = _Solution(nothing, pull)
    out = _advance(part, route, masses, solution, nothing, nothing, step=still, carry=still)
    return Out(out.stats, **out.outputs, masses=masses)


def _push(
    part: Part, edges: Adjacency, masses: Floats, direction: Floats, inbox: list[Floats]
) -> Out:
    """How the pull responds to a move along the direction p: p - W p / d, at the free nodes."""
    response = neighbour_sums(part, edges, inbox)
    curvature, size = np.zeros((2, *direction.shape[1:]))
    _respond(masses, direction, response, curvature, size)
    return Out((curvature, size), response=response)


def _advance(
    part: Part,
    route: Route,
    masses: Floats,
    solution: _Solution,
    direction: Floats,
    response: Floats,
    *,
    step: Floats,
    carry: Floats,
) -> Out:
    estimate, pull, direction = solution.estimate.copy(), solution.pull.copy(), direction.copy()
    energy = np.zeros_like(step)
    reached, change = _move(masses, response, step, carry, estimate, pull, direction, energy)
    return Out(
        _Progress(energy, reached, change),
        solution=_Solution(estimate, pull),
        direction=direction,
        inbox=route.send(direction),
    )


@kernel
def _respond(
    masses: Floats, direction: Floats, response: Floats, curvature: Floats, size: Floats
) -> None:
    nodes, trials, classes = direction.shape
    for i in range(nodes):
        for t in range(trials):
            mass = np.float64(masses[i, t])
            inverse = 1 / mass if mass else 0.0
            for c in range(classes):
                value = direction[i, t, c] - response[i, t, c] * inverse
                response[i, t, c] = value
                curvature[t, c] += mass * value * direction[i, t, c]
                size[t, c] += mass * value * value


@kernel
def _move(
    masses: Floats,
    response: Floats,
    step: Floats,
    carry: Floats,
    estimate: Floats,
    pull: Floats,
    direction: Floats,
    energy: Floats,
) -> tuple[int, float]:
    nodes, trials, classes = direction.shape
    reached, change = 0, 0.0
    for i in range(nodes):
        for t in range(trials):
            total = 0.0
            for c in range(classes):
                left = pull[i, t, c] - step[t, c] * response[i, t, c]
                estimate[i, t, c] += step[t, c] * direction[i, t, c]
                direction[i, t, c] = left + carry[t, c] * direction[i, t, c]
                pull[i, t, c] = left
                energy[t, c] += masses[i, t] * left * left
                total += estimate[i, t, c] + left
                change = max(change, abs(left))
            # A small pull can hide a large error far from the labels. The true sum is 1.
            if total:
                reached += 1
                change = max(change, abs(1 - total))
    return reached, change


def _conclude(part: Part, labels: Index, solution: _Solution) -> Out:
    values = solution.estimate + solution.pull
    # An early estimate can dip below 0. A node that it has touched stays reached.
    values[values < 0] = 1e-30
    probabilities = normalised(values) + one_hot(labels, values.shape[-1])
    return Out(np.einsum("itc->tc", probabilities, dtype=np.float64), probabilities=probabilities)


def _balance(part: Part, probabilities: Floats, *, factors: Floats) -> Out:
    return Out(probabilities=normalised(probabilities * factors.astype(probabilities.dtype)))
