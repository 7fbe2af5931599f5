"""Approximates belief propagation at a fraction of its cost, to compare potentials.

A node sends the same message along all of its edges, without leaving out what it heard from each.
Nothing is kept by edge, so all trials and strengths share one product for each sweep.
"""

from collections.abc import Sequence

import numpy as np

from bcd_spark.classify.chances import softmax
from bcd_spark.classify.evidence import weigh_evidence
from bcd_spark.classify.graph import Nodes
from bcd_spark.classify.neighbours import neighbour_sums
from bcd_spark.classify.potential import Potential, class_volumes, discounts
from bcd_spark.classify.problem import Problem, Seeds
from bcd_spark.engine.blocks import Adjacency, Route
from bcd_spark.engine.kernels import Floats
from bcd_spark.engine.steps import Out, Part, Shards


def preview(
    problem: Problem,
    seeds: Seeds,
    potentials: Sequence[Potential],
    guesses: Shards | None,
    strengths: Sequence[float],
    sweeps: int,
) -> Shards:
    """Log beliefs, as (nodes, trials, strengths, classes)."""
    runner, graph = problem.runner, problem.graph
    log_phi = weigh_evidence(problem, seeds, potentials, guesses, "float32").log_phi
    variants = [[one.weakened(strength) for strength in strengths] for one in potentials]
    psi = np.array([[one.psi for one in trial] for trial in variants], np.float32)
    held, constants = (graph.nodes, graph.degrees, log_phi), {"psi": psi, "unit": graph.mean_weight}
    done = runner.step(_begin, graph.route, *held, **constants)
    for _ in range(sweeps - 1):
        heard = graph.edges, done.inbox, _restraints(variants, done.total)
        done = runner.step(_sweep, graph.route, *held, *heard, **constants)
    heard = graph.edges, done.inbox, _restraints(variants, done.total)
    return runner.step(_end, *held, *heard).beliefs


def _restraints(variants: list[list[Potential]], volumes: Floats) -> Floats:
    """Both arrays are (sides, trials, strengths, classes)."""
    restraints = np.empty(volumes.shape, np.float32)
    for trial, strength in np.ndindex(volumes.shape[1:3]):
        potential = variants[trial][strength]
        restraints[:, trial, strength] = potential.restraint(volumes[:, trial, strength])
    return restraints


def _begin(
    part: Part,
    route: Route,
    nodes: Nodes,
    degrees: Floats,
    log_phi: Floats,
    *,
    psi: Floats,
    unit: float,
) -> Out:
    return _speak(route, nodes, degrees, log_phi[:, :, None].repeat(psi.shape[1], 2), psi, unit)


def _sweep(
    part: Part,
    route: Route,
    nodes: Nodes,
    degrees: Floats,
    log_phi: Floats,
    edges: Adjacency,
    inbox: list[Floats],
    restraints: Floats,
    *,
    psi: Floats,
    unit: float,
) -> Out:
    beliefs = _end(part, nodes, degrees, log_phi, edges, inbox, restraints).outputs["beliefs"]
    return _speak(route, nodes, degrees, beliefs, psi, unit)


def _end(
    part: Part,
    nodes: Nodes,
    degrees: Floats,
    log_phi: Floats,
    edges: Adjacency,
    inbox: list[Floats],
    restraints: Floats,
) -> Out:
    beliefs = neighbour_sums(part, edges, inbox)
    beliefs += log_phi[:, :, None]
    beliefs -= discounts(nodes, degrees.astype(np.float32), restraints)
    return Out(beliefs=beliefs)


def _speak(
    route: Route, nodes: Nodes, degrees: Floats, beliefs: Floats, psi: Floats, unit: float
) -> Out:
    chances = softmax(beliefs)
    said = np.empty_like(chances)
    for side, towards in zip(nodes.sides, (psi, psi.swapaxes(2, 3))):
        np.matmul(chances[side], towards, out=said[side], axes=[(0, 3), (2, 3), (0, 3)])
    said = np.log(said, out=said) / np.float32(unit)
    return Out(class_volumes(nodes, degrees, chances), inbox=route.send(said))
