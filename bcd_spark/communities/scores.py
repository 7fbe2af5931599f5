"""Scores the src side's communities against known classes."""

import numpy as np

from bcd_spark.communities.graph import Identity, Layer
from bcd_spark.engine.kernels import Floats, Keys
from bcd_spark.engine.keys import find
from bcd_spark.engine.rows import Rows, gather, scatter
from bcd_spark.engine.steps import Out, Part, Shards
from bcd_spark.engine.totals import count_pairs
from bcd_spark.errors import InputError
from bcd_spark.run import Run
from bcd_spark.tables.ids import Names
from bcd_spark.tables.load import IdColumn, require_shared


def match_truth(run: Run, rows: Layer, src: IdColumn, names: Shards | Names) -> Shards:
    """In each block, the places and the classes of the rows that `--truth` names."""
    truth = run.load("truth", by="node")
    done = run.runner.step(_match, rows.identity, truth.rows, names)
    matched, merged = done.total
    require_shared(matched, truth.ids["node"], src)
    run.count("truth", merged=merged, dropped=truth.count - matched - merged)
    return done.known


def normalised_mutual_information(run: Run, known: Shards, numbers: Shards) -> float:
    """I(community; class) over the mean of the two entropies."""
    sent = run.runner.step(_tabulate, known, numbers)
    sums = run.runner.step(_add_logs, sent.by_community, sent.by_class).total
    joint, *margins = np.log(sent.total) - sums / sent.total
    return float(np.clip(2 - 2 * joint / sum(margins), 0, 1)) if sum(margins) > 1e-12 else 1.0


def _match(part: Part, identity: Identity, inbox: list[Rows], names: Names) -> Out:
    truth = gather(inbox)
    nodes, classes, repeats = count_pairs(truth["node"], truth["label"])
    places = find(identity.keys, nodes)
    kept = places >= 0
    nodes, classes, repeats, places = nodes[kept], classes[kept], repeats[kept], places[kept]
    if len(twice := nodes[1:][nodes[1:] == nodes[:-1]]):
        node = names.spell(twice[:1])[0].as_py()
        raise InputError(f"--truth gives node {node!r} two different labels. Keep one.")
    return Out((len(nodes), int(repeats.sum()) - len(nodes)), known=(places, classes))


def _tabulate(part: Part, known: tuple[Keys, Keys], numbers: Keys) -> Out:
    communities, classes, counts = count_pairs(numbers.take(known[0]), known[1])
    cells = {"community": communities, "class": classes, "count": counts}
    return Out(
        len(known[0]),
        by_community=scatter(cells, communities, part.blocks),
        by_class=scatter(cells, classes, part.blocks),
    )


def _add_logs(part: Part, by_community: list[Rows], by_class: list[Rows]) -> Out:
    """The sum of n log n over the table's cells, its rows and its columns."""

    def total(cells: Rows, left: str, right: str) -> float:
        counts: Floats = count_pairs(cells[left], cells[right], cells["count"])[2]
        return float(counts @ np.log(counts))

    rows, columns = gather(by_community), gather(by_class)
    joint = total(rows, "community", "class")
    margins = total(rows, "community", "community"), total(columns, "class", "class")
    return Out(np.array([joint, *margins]))
