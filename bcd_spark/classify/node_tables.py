"""Reads the tables that describe nodes, and puts their values in the order of the graph's nodes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bcd_spark import limits
from bcd_spark.classify.chances import normalised, totals
from bcd_spark.classify.features import order_features, sparse_by_node
from bcd_spark.classify.graph import Graph, Nodes
from bcd_spark.classify.problem import Classes, count_labels
from bcd_spark.classify.settings import ClassifySettings
from bcd_spark.engine.kernels import Array, Floats, Index, Keys
from bcd_spark.engine.keys import distinct, union
from bcd_spark.engine.rows import Rows, gather
from bcd_spark.engine.steps import Out, Part, Shards
from bcd_spark.errors import InputError
from bcd_spark.run import Run
from bcd_spark.tables.ids import Names, to_keys
from bcd_spark.tables.load import IdColumn, require_shared

SIDES = pa.array(["src", "dst"])


@dataclass(frozen=True, eq=False)
class NodeTable:
    """A table about nodes, each row in its node's block."""

    name: str
    rows: Shards  # `Rows`, with a column `on_dst`
    ids: dict[str, IdColumn]
    label_keys: Keys
    width: int  # of its vectors


class Placed(NamedTuple):
    value: Any  # stays in the block
    merged: int
    summary: Any = 0  # is added up on the driver


def read_node_table(run: Run, name: str, settings: ClassifySettings) -> NodeTable:
    source = run.sources[name]
    if settings.bipartite and "side" not in source.columns:
        raise InputError(
            f"With --bipartite, {source.label} needs a column 'side' that holds 'src' or 'dst'."
        )
    loaded = run.load(name, by=sparse_by_node if name == "features" else "node")
    sides = to_keys(SIDES, settings.seed)[0]
    done = run.runner.step(_tidy, loaded.rows, sides=sides, bipartite=settings.bipartite)
    label_keys, widths, sided = (union(*column) for column in zip(*done.stats))
    if len(label_keys) > limits.CLASSES:
        raise too_many_classes(f"The {source.describe('label')} has")
    if len(widths) > 1:
        raise InputError(
            f"The vectors in {source.describe('features')} have {widths[0]:,} to {widths[-1]:,} "
            "places. Give them all the same length."
        )
    if settings.bipartite and not sided.all():
        raise InputError(f"The {source.describe('side')} must hold only 'src' and 'dst'.")
    if not settings.bipartite and sided.tolist() == [True]:
        raise InputError(f"{source.label} gives each node a side. Add --bipartite, or drop it.")
    return NodeTable(name, done.rows, loaded.ids, label_keys, int(widths.max(initial=1)))


def _tidy(part: Part, inbox: list[Rows], *, sides: Keys, bipartite: bool) -> Out:
    rows = gather(inbox)
    nothing = np.empty(0, np.int64)
    side = rows.get("side", nothing)
    on_dst = side == sides[1] if bipartite else np.zeros(len(rows["node"]), np.bool_)
    widths = distinct(rows.get("width", nothing))[0]
    stats = (
        distinct(rows.get("label", nothing))[0][: limits.CLASSES + 1],
        np.append(widths[:1], widths[-1:]),
        distinct(np.isin(side, sides))[0],
    )
    return Out(stats, rows=rows | {"on_dst": on_dst})


def too_many_classes(subject: str) -> InputError:
    return InputError(
        f"{subject} more than {limits.CLASSES:,} distinct labels, the limit for classes. "
        "Check that it is the column of classes, or merge the rare ones."
    )


def place(
    run: Run, table: NodeTable, graph: Graph, names: Any, how: Callable[..., Placed], **known: Any
) -> tuple[Shards, Any]:
    """Call `how(rows, places, nodes, names, **known)` in each block, for its value and summary."""
    inputs = table.rows, graph.nodes, graph.degrees, names
    done = run.runner.step(_place, *inputs, how=how, known=known)
    rows, linked, merged, summary = done.total
    # Priors can stand in for all labels.
    if rows or table.name != "labels":
        require_shared(linked, table.ids["node"], graph.ids["src"])
    run.count(table.name, merged=merged)
    return done.value, summary


def _place(
    part: Part,
    rows: Rows,
    nodes: Nodes,
    degrees: Floats,
    names: Names,
    *,
    how: Callable[..., Placed],
    known: dict[str, Any],
) -> Out:
    places = nodes.find(rows["node"], rows["on_dst"])
    placed = how(rows, places, nodes, names, **known)
    linked = int(np.count_nonzero(degrees[places[places >= 0]]))
    return Out((len(places), linked, placed.merged, placed.summary), value=placed.value)


def as_labels(rows: Rows, places: Index, nodes: Nodes, names: Names, classes: Classes) -> Placed:
    """Each node's class or -1, in one column. The summary counts them."""
    merged = len(places) - len(_one_label_each(rows, names, "--labels"))
    labels = np.full(len(nodes), -1, np.int32)
    labels[places] = classes.number(rows["label"])
    return Placed(labels[:, None].copy(), merged, count_labels(labels, nodes, len(classes)))


def as_truth(rows: Rows, places: Index, nodes: Nodes, names: Names) -> Placed:
    """Places and label keys. The place is -1 for a node that no other table has."""
    kept = _one_label_each(rows, names, "--truth")
    return Placed((places[kept], rows["label"][kept]), len(places) - len(kept))


def as_features(rows: Rows, places: Index, nodes: Nodes, names: Names, width: int) -> Placed:
    """The input `features`. The summary counts its rows and cells."""
    features, merged = order_features(rows, places, len(nodes), width, names)
    return Placed({"features": features}, merged, (len(places) - merged, len(features.data)))


def as_priors(rows: Rows, places: Index, nodes: Nodes, names: Names, classes: Classes) -> Placed:
    """A repeated pair of node and class gets its mean."""
    cells = places.astype(np.int64) * len(classes) + classes.number(rows["label"])
    size = len(nodes) * len(classes)
    repeats = np.bincount(cells, minlength=size)
    order = np.argsort(rows["probability"], kind="stable")
    sums = np.bincount(cells[order], rows["probability"][order], size)
    priors = normalised((sums / np.maximum(repeats, 1)).reshape(len(nodes), len(classes)))
    if len(impossible := np.sort(rows["node"][totals(priors)[places] == 0])):
        raise InputError(
            f"Node {names.spell(impossible[:1])[0].as_py()!r} has probability 0 for every class in "
            "--priors. Raise one of them, or drop its rows."
        )
    return Placed(priors, len(cells) - int(np.count_nonzero(repeats)))


def _one_label_each(rows: Rows, names: Names, flag: str) -> Array:
    """One row of each node."""
    order = np.lexsort((rows["node"], rows["on_dst"]))
    node, on_dst, label = (rows[name][order] for name in ("node", "on_dst", "label"))
    again = np.flatnonzero((node[1:] == node[:-1]) & (on_dst[1:] == on_dst[:-1])) + 1
    if len(torn := again[label[again] != label[again - 1]]):
        raise InputError(
            f"Node {names.spell(node[torn[:1]])[0].as_py()!r} has two different labels in "
            f"{flag}. Keep one."
        )
    return np.delete(order, again)
