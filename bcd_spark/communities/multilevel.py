"""The search for the highest modularity, at many levels.

A cycle gathers nodes into small groups, collapses each group to a node, solves that coarser level
in the same way, and refines its answer on the way back down. A later cycle forms its groups inside
the communities found so far, so that whole groups can change sides. Once a level fits one task, it
is finished there.
"""

from dataclasses import dataclass, replace

import numpy as np

from bcd_spark.communities import leiden
from bcd_spark.communities.graph import Graph, Labels, Level, Nodes, singletons
from bcd_spark.communities.levels import Piece, collapse, project, receive, stack
from bcd_spark.communities.moves import Swept, sweep
from bcd_spark.engine.blocks import Adjacency
from bcd_spark.engine.kernels import Keys
from bcd_spark.engine.keys import distinct, inverse
from bcd_spark.engine.rows import join
from bcd_spark.engine.steps import Out, Outbox, Part, Runner
from bcd_spark.run import Run

# A level with at most this many entries and nodes goes to one task.
ONE_TASK = 4_000_000
# Further sweeps before a collapse merge true communities, which no later step can part.
GROUPING_SWEEPS, COARSE_GROUPING_SWEEPS = 2, 4
REFINING_SWEEPS = 8
# A level has settled when a sweep moves no more than this share of its nodes.
SETTLED = 0.03
TOLERANCE = 5e-5
# From an earlier run's partition, a group moves only for a gain of this share of its volume.
INERTIA = 0.01
# Small graphs get more cycles, and more passes in a task, than their size alone would buy.
CYCLE_ENTRIES, MOST_CYCLES = 12_000_000, 5
LEAST_WORK, WORK_PER_ENTRY = 600_000, 6


@dataclass(frozen=True, eq=False)
class Found:
    labels: list[Labels]
    trace: list[float]  # Q after each cycle or iteration
    converged: bool

    @property
    def modularity(self) -> float:
        return self.trace[-1]


@dataclass(frozen=True)
class Search:
    run: Run
    resolution: float
    seed: int
    cycles: int | None = None
    tolerance: float | None = None
    gentle: bool = False  # improve on the start, and try no other
    quick: bool = False  # for a start that another method will improve

    @property
    def runner(self) -> Runner:
        return self.run.runner

    def find(self, graph: Graph, start: list[Labels] | None = None) -> Found:
        """Run cycles until they gain less than the tolerance, or the budget is spent."""
        tolerance = TOLERANCE if self.tolerance is None else self.tolerance
        affordable = int(np.clip(CYCLE_ENTRIES // graph.entries, 1, MOST_CYCLES))
        cycles = self.cycles or (1 if self.gentle or self._fits(graph) else affordable)
        found = Found(start or [], [], False)
        for cycle in range(cycles):
            salt = (self.seed * 1_000_003 + cycle * 1009) % 2**62
            swept = self.refine(graph, self._descend(graph, found.labels or None, salt), salt)
            if not cycle or swept.modularity >= found.modularity:
                found = Found(
                    swept.labels, [*found.trace, swept.modularity], _settled(graph, swept)
                )
            else:
                found = replace(found, trace=[*found.trace, found.modularity])
            message = f"Cycle {cycle + 1}: modularity {found.modularity:.5f}"
            self.run.progress(message, cycle + 1, cycles)
            # Each cycle draws other groups, so one without gain says little.
            if tolerance and cycle > 1 and found.modularity - found.trace[-3] < tolerance:
                break
        return found

    def refine(self, level: Level, labels: list[Labels], salt: int = 0) -> Swept:
        """Sweep until hardly anything moves."""
        for number in range(REFINING_SWEEPS):
            moves = self.resolution, salt + number
            swept = sweep(self.runner, level, labels, *moves, inertia=INERTIA * self.gentle)
            labels = swept.labels
            if _settled(level, swept):
                break
        return swept

    def _fits(self, level: Level) -> bool:
        # The input itself stays in its blocks, however small it is.
        return _small(level) and (self.runner.blocks == 1 or not isinstance(level, Graph))

    def _descend(self, level: Level, start: list[Labels] | None, salt: int) -> list[Labels]:
        """The level's labels as its coarser levels see them, not yet refined."""
        if self._fits(level):
            return self._in_one_task(level, start, salt)
        if start:
            start = self.refine(level, start, salt).labels
        groups = self._group(level, start, salt)
        collapsed = collapse(self.runner, level, groups, start)
        coarse = collapsed.level
        self.run.progress(f"Collapsed {level.count:,} nodes to {coarse.count:,}")
        if coarse.count > 0.95 * level.count and not _small(coarse):
            return start or groups
        del groups
        labels = self._descend(coarse, collapsed.start, salt + 50)
        if not _small(coarse):
            labels = self.refine(coarse, labels, salt).labels
        return project(self.runner, level, collapsed.places, collapsed.routes, labels[0])

    def _group(self, level: Level, fence: list[Labels] | None, salt: int) -> list[Labels]:
        groups = singletons(self.runner, level)
        if _small(level):
            # Any grouping will fit one task, and finer groups let it mend more of a partition.
            halved = fence is not None
            return sweep(self.runner, level, groups, self.resolution, salt, fence, halved).labels
        for number in range(
            GROUPING_SWEEPS if isinstance(level, Graph) else COARSE_GROUPING_SWEEPS
        ):
            swept = sweep(self.runner, level, groups, self.resolution, salt + number, fence)
            groups = swept.labels
            if _settled(level, swept):
                break
        return groups

    def _in_one_task(self, level: Level, start: list[Labels] | None, salt: int) -> list[Labels]:
        alone = singletons(self.runner, level)
        inboxes = [
            self.runner.step(
                _hand_over,
                layer.nodes,
                layer.edges,
                alone[level.opposite(side)].ghosts,
                start[side].own if start else None,
            ).pieces
            for side, layer in enumerate(level.layers)
        ]
        price = self.resolution / level.total
        work = 0 if self.quick else LEAST_WORK + WORK_PER_ENTRY * level.entries
        settings = {"price": price, "seed": salt, "work": work, "gentle": self.gentle}
        solved = self.runner.step(_solve, *inboxes, **settings)
        return receive(self.runner, level, solved)


def _small(level: Level) -> bool:
    return level.entries + level.count <= ONE_TASK


def _settled(level: Level, swept: Swept) -> bool:
    return swept.moved <= (0 if level.count < 10_000 else SETTLED * level.count)


def _hand_over(
    part: Part, nodes: Nodes, edges: Adjacency, ghosts: list[Keys], start: Keys | None
) -> Out:
    start = nodes.alone[:0] if start is None else start
    arrays = edges.counts(), edges.indices, edges.weights
    return Out(pieces=Outbox({0: Piece(nodes.alone, nodes.volumes, start, *arrays, join(ghosts))}))


def _solve(
    part: Part, *inboxes: list[Piece], price: float, seed: int, work: int, gentle: bool
) -> Out:
    outboxes = {f"layer{side}": Outbox() for side in range(len(inboxes))}
    if pieces := [piece for inbox in inboxes for piece in inbox]:
        stacked, far = stack(pieces)
        keys = join([piece.keys for piece in pieces])
        numbers = distinct(np.concatenate([keys, far]))[1]
        places = inverse(numbers[: len(keys)]).take(numbers[len(keys) :])
        edges = Adjacency(stacked.indptr, places.take(stacked.indices), stacked.weights)
        graph = leiden.Whole(edges, join([piece.volumes for piece in pieces]), price)
        given = join([piece.start for piece in pieces])
        start = distinct(given)[1] if len(given) else None
        if gentle and start is not None:
            labels = leiden.improve(replace(graph, inertia=INERTIA), start, seed, passes=1)
        else:
            labels = leiden.search(part, graph, start, seed, work)
        bounds = np.cumsum([len(piece.keys) for piece in pieces])[:-1]
        shares = iter(np.split(labels.astype(np.int64), bounds))
        for outbox in outboxes.values():
            outbox.update(zip(range(part.blocks), shares))
    return Out(**outboxes)
