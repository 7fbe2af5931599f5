"""Starts from an earlier run, and counts what has changed since."""

from dataclasses import dataclass

import numpy as np

from bcd_spark.communities.graph import Graph, Identity, Labels, Nodes
from bcd_spark.communities.numbering import Earlier
from bcd_spark.engine.kernels import Keys
from bcd_spark.engine.keys import find
from bcd_spark.engine.rows import Rows, gather
from bcd_spark.engine.steps import Out, Part, Runner, Shards
from bcd_spark.run import Run
from bcd_spark.tables.load import IdColumn, require_shared


@dataclass(frozen=True, eq=False)
class Previous:
    earlier: Earlier
    labels: list[Labels]  # the old numbers, with each new node alone
    joined: int
    left: int

    def changes(self, runner: Runner, numbers: list[Shards]) -> dict[str, int]:
        pairs = zip(self.earlier.numbers, numbers)
        moved = sum(runner.step(_count_moved, *pair).total for pair in pairs)
        return {"moved": moved, "joined": self.joined, "left": self.left}


def read_previous(run: Run, graph: Graph, ids: list[IdColumn]) -> Previous:
    tables = [run.load(f"previous.{name}", by="node") for name in ("src_nodes", "dst_nodes")]
    highest = max(0, *(table.columns["community"].high for table in tables))
    # A community that has gone since may have had a higher number still.
    unused = max(int(highest) + 1, run.earlier["previous"].get("next_community", 0))
    sides = [
        run.runner.step(_look_up, layer.nodes, layer.identity, table.rows, unused=unused)
        for layer, table in zip(graph.layers, tables)
    ]
    stayed = sum(side.total for side in sides)
    require_shared(stayed, tables[0].ids["node"], ids[0])
    earlier = Earlier([side.numbers for side in sides], unused)
    left = sum(table.count for table in tables) - stayed
    return Previous(earlier, [Labels.of(side) for side in sides], graph.count - stayed, left)


def _look_up(
    part: Part, nodes: Nodes, identity: Identity, inbox: list[Rows], *, unused: int
) -> Out:
    old = gather(inbox)
    places, numbers = find(identity.keys, old["node"]), np.full(len(nodes), -1)
    numbers[places[places >= 0]] = old["community"][places >= 0]
    labels = np.where(numbers < 0, unused + nodes.alone, numbers)
    return nodes.labelled(labels, int(np.count_nonzero(numbers >= 0)), numbers=numbers)


def _count_moved(part: Part, before: Keys, after: Keys) -> Out:
    return Out(int(np.count_nonzero((before >= 0) & (before != after))))
