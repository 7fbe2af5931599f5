"""Numbers the communities: from 0 by falling size, or as they were in an earlier run.

There may be too many for the driver, so it sees only how many have each size.
"""

from dataclasses import dataclass

import numpy as np

from bcd_spark.communities.graph import COLUMNS, ROWS, Graph, Labels, Nodes
from bcd_spark.engine.blocks import Route
from bcd_spark.engine.kernels import Floats, Keys
from bcd_spark.engine.keys import find
from bcd_spark.engine.rows import Rows, gather, scatter
from bcd_spark.engine.steps import Out, Part, Runner, Shards
from bcd_spark.engine.totals import Asked, add_asked, ask, count_pairs

# The columns of a community's facts. Its sizes and volumes are each by side.
SIZES, VOLUMES, NUMBER = slice(0, 2), slice(2, 4), 4


@dataclass(frozen=True, eq=False)
class Owned:
    """The communities whose labels hash to one block."""

    labels: Keys
    facts: Floats  # NUMBER is -1 until one is given
    route: Route


@dataclass(frozen=True, eq=False)
class Numbered:
    questions: Shards  # for the labels of rows, columns, row ghosts and column ghosts
    answers: Shards  # their facts
    owned: Shards
    count: int
    unused: int  # the lowest number above all that have been given


@dataclass(frozen=True, eq=False)
class Earlier:
    """An earlier run's communities."""

    numbers: list[Shards]  # of each layer's nodes, with -1 for a new node
    unused: int  # the lowest number above all of that run's


def number(
    runner: Runner, graph: Graph, labels: list[Labels], earlier: Earlier | None = None
) -> Numbered:
    own = [side.own for side in labels]
    nodes = [layer.nodes for layer in graph.layers]
    asked = runner.step(_ask, *nodes, *own, labels[ROWS].ghosts, labels[COLUMNS].ghosts)
    claims = None
    if earlier:
        claims = runner.step(_claim, runner.step(_overlap, *own, *earlier.numbers).overlaps).claims
    counted = runner.step(_count_sizes, asked.asked, claims)

    sizes, counts = (np.concatenate(column) for column in zip(*(s[:2] for s in counted.stats)))
    order = np.argsort(-sizes, kind="stable")
    firsts = np.empty_like(counts)
    first = earlier.unused if earlier else 0
    firsts[order] = first + np.cumsum(counts[order]) - counts[order]
    firsts_by_block = np.split(firsts, np.cumsum([len(s[0]) for s in counted.stats])[:-1])
    done = runner.step(_number, counted.owned, firsts=firsts_by_block)
    count = sum(stats[2] for stats in counted.stats)
    return Numbered(asked.question, done.answers, done.owned, count, first + int(counts.sum()))


def _ask(
    part: Part,
    rows: Nodes,
    columns: Nodes,
    row_labels: Keys,
    column_labels: Keys,
    row_ghosts: list[Keys],
    column_ghosts: list[Keys],
) -> Out:
    facts = np.zeros((len(rows) + len(columns), NUMBER))
    facts[: len(rows), ROWS] = facts[len(rows) :, COLUMNS] = 1
    facts[: len(rows), VOLUMES], facts[len(rows) :, VOLUMES] = rows.volumes, columns.volumes
    labels = np.concatenate([row_labels, column_labels, *row_ghosts, *column_ghosts])
    question, asked = ask(labels, facts, part.blocks)
    bounds = np.cumsum([len(rows), len(columns), sum(map(len, row_ghosts))])
    return Out(question=(question.keys, np.split(question.places, bounds)), asked=asked)


def _overlap(part: Part, rows: Keys, columns: Keys, old_rows: Keys, old_columns: Keys) -> Out:
    new, old = np.concatenate([rows, columns]), np.concatenate([old_rows, old_columns])
    old, new, shared = count_pairs(old[old >= 0], new[old >= 0])
    return Out(overlaps=scatter({"old": old, "new": new, "shared": shared}, old, part.blocks))


def _claim(part: Part, inbox: list[Rows]) -> Out:
    """Each old number goes to the community that holds most of its nodes."""
    found = gather(inbox)
    old, new, shared = count_pairs(found["old"], found["new"], found["shared"])
    best = _largest(old, shared, new)
    claims = {"old": old[best], "new": new[best], "shared": shared[best]}
    return Out(claims=scatter(claims, new[best], part.blocks))


def _count_sizes(part: Part, asked: Asked, inbox: list[Rows] | None) -> Out:
    labels, sums, route = add_asked(asked)
    facts = np.column_stack([sums, np.full(len(labels), -1.0)])
    if inbox is not None:
        claims = gather(inbox)
        best = _largest(claims["new"], claims["shared"], claims["old"])
        facts[find(labels, claims["new"][best]), NUMBER] = claims["old"][best]
    sizes, counts = np.unique(facts[facts[:, NUMBER] < 0, SIZES].sum(axis=1), return_counts=True)
    return Out((sizes, counts, len(labels)), owned=Owned(labels, facts, route))


def _number(part: Part, owned: Owned, *, firsts: list[Keys]) -> Out:
    facts = owned.facts.copy()
    waiting = np.flatnonzero(facts[:, NUMBER] < 0)
    sizes = facts[waiting, SIZES].sum(axis=1)
    order = np.argsort(sizes, kind="stable")
    _, starts, counts = np.unique(sizes[order], return_index=True, return_counts=True)
    within = np.arange(len(order)) - np.repeat(starts, counts)
    facts[waiting[order], NUMBER] = np.repeat(firsts[part.index], counts) + within
    return Out(answers=owned.route.send(facts), owned=Owned(owned.labels, facts, owned.route))


def _largest(groups: Keys, values: Floats, ties: Keys) -> Keys:
    """Where each group's largest value is."""
    order = np.lexsort((ties, -values, groups))
    return order[np.unique(groups[order], return_index=True)[1]]
