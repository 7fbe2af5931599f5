"""Loopy belief propagation (Pearl 1988; Murphy, Weiss and Jordan 1999).

One block holds each edge with both of its messages, so only nodes' values travel: beliefs out to
the edges, and sums of messages back. That is two supersteps for each iteration.
"""

from dataclasses import dataclass, replace

import numpy as np

from bcd_spark import limits
from bcd_spark.classify.chances import highest, normalised, softmax
from bcd_spark.classify.evidence import reach, weigh_evidence
from bcd_spark.classify.graph import Nodes
from bcd_spark.classify.messages import Ends, pass_messages
from bcd_spark.classify.potential import Potential, class_volumes, discounts
from bcd_spark.classify.problem import Outcome, Problem
from bcd_spark.engine.blocks import Adjacency, Ghosts, Route
from bcd_spark.engine.kernels import Flags, Floats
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
    runner, graph, settings = problem.runner, problem.graph, problem.settings
    loop, damping = problem.loop("Belief propagation", ITERATIONS, TOLERANCE), settings.damping
    evidence = weigh_evidence(problem, problem.given, [potential], guesses, problem.precision(loop))
    reached, hops = reach(problem, evidence.informed, loop.most)
    inputs = graph.edges, graph.nodes, graph.ghosts
    held = runner.step(_hold_edges, *inputs, bipartite=settings.bipartite).held
    log_psi = np.log(np.maximum(potential.psi / potential.psi.max(), _IMPOSSIBLE)) / potential.unit

    nodes = graph.nodes, graph.degrees, graph.route, evidence.log_phi
    done = runner.step(_believe, *nodes, None, None, restraint=np.zeros_like(potential.prior))
    messages, restraint = None, potential.restraint(done.total)
    while not loop.finished:
        swept = runner.step(
            _sweep, held, messages, done.beliefs, done.inbox, log_psi=log_psi, damping=damping
        )
        messages = swept.messages
        restraint = damping * restraint + (1 - damping) * potential.restraint(done.total)
        done = runner.step(_believe, *nodes, swept.own, swept.sums, restraint=restraint)
        loop.record(max(swept.stats), spreading=loop.count + 1 < hops)
    return Outcome(runner.step(_conclude, done.beliefs, reached).probabilities, loop)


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
    return Out(held=_Held(edges.where(kept), replace(ghosts, keys=ghosts.keys[:0])))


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
    log_psi = log_psi.astype(beliefs.dtype)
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
    beliefs = beliefs - discounts(nodes, degrees, restraint)
    beliefs = (beliefs - highest(beliefs)).astype(log_phi.dtype)
    volumes = class_volumes(nodes, degrees, normalised(np.exp(beliefs)))
    return Out(volumes, beliefs=beliefs, inbox=route.send(beliefs))


def _conclude(part: Part, beliefs: Floats, reached: Flags) -> Out:
    return Out(probabilities=softmax(beliefs.astype(np.float64))[:, None] * reached[..., None])
