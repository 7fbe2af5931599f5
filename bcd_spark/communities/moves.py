"""Moves a layer's nodes to their best communities, all at once.

Given the columns' labels, rows do not interact: row i takes the c that maximises
(XG)_ic - resolution * d_i E_c / M, and Q cannot fall. Likewise the columns. Nodes of a coarse level
do interact, so only a hashed half of them moves at a time.

There can be as many communities as nodes, so their volumes are summed in the blocks too. That
makes a move three supersteps: ask, answer and choose. Only the last reads the edges.
"""

from dataclasses import dataclass

import numpy as np

from bcd_spark.communities import gains
from bcd_spark.communities.graph import Labels, Level, Nodes
from bcd_spark.engine.blocks import Adjacency
from bcd_spark.engine.kernels import Floats, Keys
from bcd_spark.engine.keys import hashes
from bcd_spark.engine.rows import join
from bcd_spark.engine.steps import Out, Part, Runner
from bcd_spark.engine.totals import Question, answer, ask


@dataclass(frozen=True, eq=False)
class Swept:
    labels: list[Labels]
    moved: int
    modularity: float  # exact after a sweep of the input without a fence


def sweep(
    runner: Runner,
    level: Level,
    labels: list[Labels],
    resolution: float,
    salt: int,
    fence: list[Labels] | None = None,
    halved: bool = False,
    inertia: float = 0.0,
) -> Swept:
    """Give every node, or if `halved` every other one, a chance to move.

    With a fence, a node follows only the edges that stay inside that partition.
    """
    labels, moved, gained = list(labels), 0, 0.0
    for half in range(2):
        side = half % len(labels)
        other, layer = level.opposite(side), level.layers[side]
        asked = runner.step(
            _ask,
            level.layers[other].nodes,
            labels[other].own,
            labels[other].ghosts,
            labels[side].own,
        )
        done = runner.step(
            _choose,
            layer.nodes,
            layer.edges,
            asked.question,
            runner.step(answer, asked.asked).answers,
            *((fence[side].own, fence[other].ghosts) if fence else ()),
            terms=(resolution / level.total, inertia),
            salt=salt,
            half=half if halved or side == other else None,
        )
        labels[side] = Labels.of(done)
        moved, gained = moved + done.total[0], done.total[1]
    return Swept(labels, moved, gained / level.total)


def _ask(part: Part, opposite: Nodes, theirs: Keys, ghosts: list[Keys], own: Keys) -> Out:
    question, asked = ask(np.concatenate([theirs, *ghosts, own]), opposite.volumes, part.blocks)
    return Out(question=Question(question.keys, question.places[len(theirs) :]), asked=asked)


def _choose(
    part: Part,
    nodes: Nodes,
    edges: Adjacency,
    question: Question,
    answers: list[Floats],
    own_fence: Keys | None = None,
    far_fence: list[Keys] | None = None,
    *,
    terms: gains.Terms,
    salt: int,
    half: int | None,
) -> Out:
    far, before = np.split(question.places, [len(question.places) - len(nodes)])
    fence = gains.NO_FENCE if far_fence is None else (own_fence, join(far_fence))
    active = (
        np.ones(len(nodes), np.bool_) if half is None else hashes(nodes.alone, salt) & 1 == half
    )
    labels, gained = before.copy(), np.zeros(len(nodes))
    totals, ranks = join(answers), hashes(question.keys, salt)

    def move(start: int, stop: int) -> None:
        gains.move_together(
            start, stop, active, labels, edges.arrays, far, fence, nodes.volumes, totals, terms,
            ranks, gains.scratch_for(len(totals)), gained,
        )  # fmt: skip

    part.split(move, len(nodes), 4 * len(edges.indices))
    moved = int(np.count_nonzero(labels != before))
    return nodes.labelled(question.keys.take(labels), (moved, float(gained.sum())))
