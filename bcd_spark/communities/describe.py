"""Turns labels into the job's four tables, the modularity, and a bounded summary for the report."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from bcd_spark.communities.gains import between_groups, weight_inside
from bcd_spark.communities.graph import COLUMNS, ROWS, Graph, Identity, Nodes
from bcd_spark.communities.numbering import NUMBER, SIZES, VOLUMES, Numbered, Owned
from bcd_spark.engine.blocks import Adjacency
from bcd_spark.engine.kernels import Floats, Index, Keys
from bcd_spark.engine.keys import find
from bcd_spark.engine.rows import Rows, gather, join, scatter, take
from bcd_spark.engine.steps import Out, Part, Runner, Shards
from bcd_spark.engine.totals import count_pairs
from bcd_spark.tables.ids import Names

LARGEST = 30  # communities in the summary
LEADERS = 6  # members of each, on each side


@dataclass(frozen=True, eq=False)
class Summary:
    """The largest communities, largest first."""

    numbers: Keys
    sizes: Floats  # by side
    weights: Floats  # the block matrix between them
    leaders: list[list[list[Any]]]  # by side and community: the ids with most weight inside


@dataclass(frozen=True, eq=False)
class Described:
    tables: dict[str, Shards]
    numbers: list[Shards]  # of each layer's nodes
    modularity: float
    summary: Summary


def describe(
    runner: Runner,
    graph: Graph,
    numbered: Numbered,
    names: list[Any],
    resolution: float,
    block_means: bool,
) -> Described:
    """A link's `s` is its weight over the two volumes or, with `block_means`, the two sizes."""
    largest = _largest(np.concatenate(runner.step(_report_largest, numbered.owned).stats))
    numbers = largest[:, NUMBER].astype(np.int64)
    sides = [
        runner.step(
            _describe_nodes,
            layer.nodes,
            layer.edges,
            layer.identity,
            numbered.questions,
            numbered.answers,
            names[side],
            side=side,
            shown=np.sort(numbers),
            scale=SIZES.start if block_means else VOLUMES.start,
        )
        for side, layer in enumerate(graph.layers)
    ]
    done = runner.step(
        _describe_communities,
        numbered.owned,
        sides[ROWS].links,
        total=graph.total,
        resolution=resolution,
        shown=np.sort(numbers),
    )
    modularity, weights = done.total
    places = np.searchsorted(np.sort(numbers), numbers)
    leaders = [_leaders(side.stats, numbers) for side in sides]
    return Described(
        {
            "src_nodes": sides[ROWS].table,
            "dst_nodes": sides[COLUMNS].table,
            "communities": done.communities,
            "links": done.links,
        },
        [side.numbers for side in sides],
        modularity,
        Summary(numbers, largest[:, SIZES], weights[np.ix_(places, places)], leaders),
    )


def _report_largest(part: Part, owned: Owned) -> Out:
    return Out(_largest(owned.facts))


def _largest(facts: Floats) -> Floats:
    return facts[np.lexsort((facts[:, NUMBER], -facts[:, SIZES].sum(axis=1)))[:LARGEST]]


def _describe_nodes(
    part: Part,
    nodes: Nodes,
    edges: Adjacency,
    identity: Identity,
    question: tuple[Keys, list[Index]],
    answers: list[Floats],
    names: Names,
    *,
    side: int,
    shown: Keys,
    scale: int,
) -> Out:
    (labels, places), facts = question, join(answers)
    own, far, numbers = places[side], places[3 - side], facts[:, NUMBER].astype(np.int64)
    inside, ids = weight_inside(edges, own, far), names.spell(identity.keys)
    strength = np.minimum(inside / nodes.degrees, 1)
    table = pa.table({"node": ids, "community": numbers.take(own), "strength": strength})
    leading = _leading(find(shown, numbers).take(own), inside)
    leaders = table.take(leading).append_column("inside", pa.array(inside[leading]))
    if side == COLUMNS:
        return Out(leaders, table=table, numbers=numbers.take(own))
    between = between_groups(edges, own, len(labels), far, len(labels))
    src, dst = between.sources(), between.indices
    links = {
        "src": numbers.take(src),
        "dst": numbers.take(dst),
        "weight": between.weights,
        "s": between.weights / facts[src, scale + ROWS] / facts[dst, scale + COLUMNS],
    }
    mail = scatter(links, labels.take(src), part.blocks)
    return Out(leaders, table=table, numbers=numbers.take(own), links=mail)


def _leading(groups: Index, inside: Floats) -> Keys:
    """The nodes with most weight inside, in each group from 0."""
    members = np.flatnonzero(groups >= 0)
    of_members, found = groups.take(members), [members[:0]]
    for group in range(of_members.max(initial=-1) + 1):
        own = members[of_members == group]
        if len(own) > LEADERS:
            own = own[np.argpartition(-inside.take(own), LEADERS)[:LEADERS]]
        found.append(own)
    return np.concatenate(found)


def _leaders(tables: list[pa.Table], numbers: Keys) -> list[list[Any]]:
    table = pa.concat_tables(tables).sort_by([("inside", "descending"), ("node", "ascending")])
    ids, communities = table["node"].to_pylist(), table["community"].to_numpy()
    return [[ids[i] for i in np.flatnonzero(communities == n)[:LEADERS]] for n in numbers]


def _describe_communities(
    part: Part, owned: Owned, inbox: list[Rows], *, total: float, resolution: float, shown: Keys
) -> Out:
    pieces = gather(inbox)
    src, dst, weight = count_pairs(pieces["src"], pieces["dst"], pieces["weight"])
    s = count_pairs(pieces["src"], pieces["dst"], pieces["s"])[2]
    links = pa.table({"src_community": src, "dst_community": dst, "weight": weight, "s": s})

    facts = owned.facts[np.argsort(owned.facts[:, NUMBER])]
    numbers, inside = facts[:, NUMBER].astype(np.int64), np.zeros(len(facts))
    inside[find(numbers, src[src == dst])] = weight[src == dst]
    modularity = inside / total - resolution * (facts[:, VOLUMES] / total).prod(axis=1)
    sizes = facts[:, SIZES].astype(np.int64)
    communities = {
        "community": numbers,
        "src_count": sizes[:, ROWS],
        "dst_count": sizes[:, COLUMNS],
        "weight": inside,
        "modularity": modularity,
    }
    cells = {"row": find(shown, src), "column": find(shown, dst), "weight": weight}
    cells = take(cells, np.flatnonzero((cells["row"] >= 0) & (cells["column"] >= 0)))
    block = np.zeros((len(shown), len(shown)))
    block[cells["row"], cells["column"]] = cells["weight"]
    return Out((float(modularity.sum()), block), communities=pa.table(communities), links=links)
