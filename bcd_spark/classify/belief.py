"""Loopy belief propagation (Pearl 1988; Murphy, Weiss and Jordan 1999).

One block holds each edge with both of its messages, so only nodes' values travel: beliefs out to
the edges, and sums of messages back. That is two supersteps for each iteration.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bcd_spark import limits
from bcd_spark.classify.graph import Nodes
from bcd_spark.classify.messages import Ends, pass_messages
from bcd_spark.classify.neighbours import neighbour_sums
from bcd_spark.classify.potential import Potential
from bcd_spark.classify.problem import (
    Outcome,
    Problem,
    Seeds,
    highest,
    normalised,
    one_hot,
    softmax,
    totals,
)
from bcd_spark.engine.blocks import Adjacency, Ghosts, Route
from bcd_spark.engine.kernels import Flags, Floats, Index
from bcd_spark.engine.steps import Out, Part, Shards

ITERATIONS, TOLERANCE = 200, 1e-4
_IMPOSSIBLE = 1e-30  # stands for a potential of 0, which contradictory labels would make 0 / 0


def obstacle(problem: Problem) -> str | None:
    """Why the problem is too large for belief propagation, if it is."""
    classes, edges = len(problem.classes), problem.graph.most_edges
    if classes > limits.BELIEF_CLASSES:
        return (
            f"There are {classes:,} classes, and the limit for belief propagation is "
            f"{limits.BELIEF_CLASSES:,}. Merge some, or use another --method."
        )
    if edges * classes > limits.CLASS_CELLS_PER_BLOCK:
        return (
            f"One block has {edges:,} edges with messages about {classes:,} classes, and the limit "
            f"for their product is {limits.CLASS_CELLS_PER_BLOCK:,}. Raise --blocks."
        )
    return None


def belief(problem: Problem, potential: Potential, guesses: Shards | None) -> Outcome:
    """`guesses` are the feature classifier's probabilities, as (nodes, 1, classes)."""
    runner, graph = problem.runner, problem.graph
    stop, bipartite = problem.stopping(ITERATIONS, TOLERANCE), problem.settings.bipartite
    damping = problem.settings.damping
    evidence = _evidence(problem, problem.given, [potential], guesses)
    reached, spread = _reach(problem, evidence.informed, stop.iterations)
    held = runner.step(
        _hold_edges, graph.edges, graph.nodes, graph.ghosts, bipartite=bipartite
    ).held
    log_psi = (_log_of(potential.psi) / potential.unit).astype(np.float32)
    nodes = graph.nodes, graph.degrees, graph.route, evidence.log_phi
    done = runner.step(_believe, *nodes, None, None, restraint=np.zeros_like(potential.prior))
    messages, changes = None, list[float]()
    restraint = potential.restraint(done.total)
    while len(changes) < stop.iterations and not (changes and stop.early(changes[-1])):
        inputs = held, messages, done.beliefs, done.inbox
        swept = runner.step(_sweep, *inputs, log_psi=log_psi, damping=damping)
        messages = swept.messages
        restraint = damping * restraint + (1 - damping) * potential.restraint(done.total)
        done = runner.step(_believe, *nodes, swept.own, swept.sums, restraint=restraint)
        changes.append(max(swept.stats))
        problem.run.progress(
            f"Belief propagation, iteration {len(changes)}: change {changes[-1]:.2g}",
            len(changes),
            stop.iterations,
        )
    probabilities = runner.step(_conclude, done.beliefs, reached).probabilities
    return Outcome(probabilities, changes, spread and stop.met(changes[-1]))


def preview(
    problem: Problem,
    seeds: Seeds,
    potentials: Sequence[Potential],
    guesses: Shards | None,
    strengths: Sequence[float],
    sweeps: int,
) -> Shards:
    """Approximate log beliefs, as (nodes, trials, strengths, classes), at a fraction of the cost.

    A node sends the same message along all of its edges, without leaving out what it heard from
    each. Nothing is kept by edge, so all trials and strengths share one product for each sweep.
    """
    runner, graph = problem.runner, problem.graph
    log_phi = _evidence(problem, seeds, potentials, guesses).log_phi
    variants = [[one.weakened(strength) for strength in strengths] for one in potentials]
    psi = np.array([[one.psi for one in trial] for trial in variants], np.float32)
    inbox, restraint = None, np.zeros(0)
    for left in reversed(range(sweeps + 1)):
        inputs = (
            graph.edges if inbox else None,
            graph.nodes,
            graph.degrees,
            graph.route,
            log_phi,
            inbox,
        )
        done = runner.step(
            _preview_sweep,
            *inputs,
            psi=psi,
            unit=potentials[0].unit,
            restraint=restraint,
            last=not left,
        )
        if left:
            inbox, masses = done.inbox, done.total
            restraint = np.array(
                [
                    [one.restraint(masses[:, t, s]) for s, one in enumerate(trial)]
                    for t, trial in enumerate(variants)
                ]
            )
    return done.beliefs


def _log_of(psi: Floats) -> Floats:
    return np.log(np.maximum(psi / psi.max(), _IMPOSSIBLE))


@dataclass(frozen=True, eq=False)
class _Evidence:
    log_phi: Shards  # (nodes, trials, classes)
    informed: Shards  # whether a label, prior or feature describes each node


def _evidence(
    problem: Problem, seeds: Seeds, potentials: Sequence[Potential], guesses: Shards | None
) -> _Evidence:
    inputs = problem.graph.nodes, seeds.labels, problem.priors, guesses
    done = problem.runner.step(_weigh, *inputs, default=np.stack([p.prior for p in potentials], 1))
    return _Evidence(done.log_phi, done.informed)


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
        return Out(log_phi=np.log(phi).astype(np.float32), informed=informed)


def _reach(problem: Problem, informed: Shards, hops: int) -> tuple[Shards, bool]:
    """The nodes within that many hops of evidence, and whether more hops would add none."""
    runner, graph = problem.runner, problem.graph
    done, before = runner.step(_spread, None, graph.route, informed, None), -1
    for _ in range(hops):
        if done.total in (before, graph.node_count):
            break
        before = done.total
        done = runner.step(_spread, graph.edges, graph.route, done.reached, done.inbox)
    return done.reached, done.total in (before, graph.node_count)


def _spread(
    part: Part, edges: Adjacency | None, route: Route, reached: Flags, inbox: list[Flags] | None
) -> Out:
    if edges is not None and inbox is not None:
        heard = neighbour_sums(part, edges, [np.concatenate(inbox).astype(np.float32)])
        reached = reached | (heard > 0)
    return Out(int(reached.sum()), reached=reached, inbox=route.send(reached))


@dataclass(frozen=True, eq=False)
class _Held:
    """The edges that one block holds, each from an own node to a ghost."""

    edges: Adjacency
    ghosts: Ghosts  # their bounds alone


def _hold_edges(
    part: Part, edges: Adjacency, nodes: Nodes, ghosts: Ghosts, *, bipartite: bool
) -> Out:
    """An edge is held at its src end, or where there are no sides at the end with the lower key."""
    if bipartite:
        kept = np.repeat(~nodes.on_dst(), edges.counts())
    else:
        kept = np.repeat(nodes.keys, edges.counts()) < ghosts.keys.take(edges.indices)
    places = np.flatnonzero(kept)
    weights = edges.weights.take(places) if len(edges.weights) else edges.weights
    half = Adjacency(np.searchsorted(places, edges.indptr), edges.indices.take(places), weights)
    return Out(held=_Held(half, replace(ghosts, keys=ghosts.keys[:0])))


def _sweep(
    part: Part,
    held: _Held,
    messages: tuple[Floats, Floats] | None,
    beliefs: Floats,
    inbox: list[Floats],
    *,
    log_psi: Floats,
    damping: float,
) -> Out:
    to_own, to_ghosts = messages or (None, None)
    own = Ends(held.edges.sources(), beliefs, to_own)
    ghosts = Ends(held.edges.indices, np.concatenate(inbox), to_ghosts)
    ways = [(ghosts, own, log_psi.T), (own, ghosts, log_psi)]

    def work(start: int, stop: int) -> list[tuple[Floats, Floats, float]]:
        return [pass_messages(*way, held.edges.weights, damping) for way in ways[start:stop]]

    fresh, sums, changes = zip(*(way for piece in part.split(work, 2) for way in piece))
    return Out(max(changes), messages=fresh, own=sums[0], sums=held.ghosts.send(sums[1]))


def _believe(
    part: Part,
    nodes: Nodes,
    degrees: Floats,
    route: Route,
    log_phi: Floats,
    own: Floats | None,
    sums: list[Floats] | None,
    *,
    restraint: Floats,
) -> Out:
    # A hub adds up thousands of messages, so the sums are in double precision until centred.
    beliefs = log_phi[:, 0] + (0 if sums is None else own + route.add_up(sums, len(log_phi)))
    beliefs = beliefs - _discount(nodes, degrees, restraint)
    beliefs = (beliefs - highest(beliefs)).astype(np.float32)
    masses = _masses(nodes, degrees, normalised(np.exp(beliefs)))
    return Out(masses, beliefs=beliefs, inbox=route.send(beliefs))


def _discount(nodes: Nodes, degrees: Floats, restraint: Floats) -> Floats:
    """Each node's degree times its side's entry."""
    sides = np.split(degrees, [nodes.first_dst])
    return np.concatenate(list(map(np.multiply.outer, sides, restraint)))


def _masses(nodes: Nodes, degrees: Floats, chances: Floats) -> Floats:
    """Each side's sum of these, weighted by degree."""
    sides = zip(np.split(degrees, [nodes.first_dst]), np.split(chances, [nodes.first_dst]))
    return np.stack([np.tensordot(*side, axes=1) for side in sides])


def _conclude(part: Part, beliefs: Floats, reached: Flags) -> Out:
    return Out(probabilities=softmax(beliefs.astype(np.float64))[:, None] * reached[..., None])


def _preview_sweep(
    part: Part,
    edges: Adjacency | None,
    nodes: Nodes,
    degrees: Floats,
    route: Route,
    log_phi: Floats,
    inbox: list[Floats] | None,
    *,
    psi: Floats,
    unit: float,
    restraint: Floats,
    last: bool,
) -> Out:
    beliefs = log_phi[:, :, None].repeat(psi.shape[1], axis=2)
    if edges is not None and inbox is not None:
        beliefs = beliefs + neighbour_sums(part, edges, inbox)
        beliefs -= _discount(nodes, degrees, restraint.transpose(2, 0, 1, 3))
    if last:
        return Out(beliefs=beliefs)
    chances = softmax(beliefs)
    src, dst = np.split(chances.transpose(1, 2, 0, 3), [nodes.first_dst], axis=2)
    said = np.log(np.concatenate([src @ psi, dst @ psi.swapaxes(2, 3)], axis=2)) / np.float32(unit)
    return Out(
        _masses(nodes, degrees, chances),
        inbox=route.send(np.ascontiguousarray(said.transpose(2, 0, 1, 3))),
    )
