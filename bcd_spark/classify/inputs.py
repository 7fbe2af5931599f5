"""Reads the tables of `classify`, and lays them out by node."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bcd_spark import limits
from bcd_spark.classify.features import place_features, sparse_by_node
from bcd_spark.classify.graph import Graph, Nodes, build_graph
from bcd_spark.classify.potential import given_potential
from bcd_spark.classify.problem import (
    Classes,
    Features,
    Problem,
    Seeds,
    count_labels,
    normalised,
    totals,
)
from bcd_spark.classify.settings import ClassifySettings
from bcd_spark.engine.kernels import Array, Floats, Index, Keys
from bcd_spark.engine.keys import distinct, owners, union
from bcd_spark.engine.rows import Rows, gather
from bcd_spark.engine.steps import Out, Part, Shards
from bcd_spark.errors import InputError
from bcd_spark.run import Run
from bcd_spark.tables.ids import Names, to_keys
from bcd_spark.tables.load import IdColumn, names_of, require_shared

SIDES = pa.array(["src", "dst"])
_FEW_CLASSES = (
    f"more than {limits.CLASSES:,} distinct labels, the limit for classes. "
    "Check that it is the column of classes, or merge the rare ones."
)


@dataclass(frozen=True, eq=False)
class NodeTable:
    """A table about nodes, each row in its node's block."""

    rows: Shards  # `Rows`, with a column `on_dst`
    ids: dict[str, IdColumn]
    label_keys: Keys
    width: int  # of its vectors


@dataclass(frozen=True, eq=False)
class Inputs:
    problem: Problem
    names: Any
    truth: Shards | None  # (places, label keys); the place is -1 for a node that is nowhere else


def read_inputs(run: Run, settings: ClassifySettings) -> Inputs:
    # The small tables come first, so that a wrong label column is refused before the heavy work.
    wanted = [name for name in ("labels", "priors", "truth", "features") if name in run.sources]
    tables = {name: _read_node_table(run, name, settings) for name in wanted}
    potential, potential_ids = _read_potential(run)
    classes = _find_classes(run, tables, potential, potential_ids)
    psi = given_potential(settings, classes, potential)

    edges = run.load("edges", by="src")
    mentioned = [table for name, table in tables.items() if name != "truth"]
    graph = build_graph(run, edges.rows, [table.rows for table in mentioned], settings.bipartite)
    if graph.most_nodes * len(classes) > limits.CLASS_CELLS_PER_BLOCK:
        raise InputError(
            f"One block has {graph.most_nodes:,} nodes of {len(classes):,} classes, and the limit "
            f"for their product is {limits.CLASS_CELLS_PER_BLOCK:,}. Raise --blocks."
        )
    ids = [*edges.ids.values(), *(table.ids["node"] for table in mentioned)]
    names = names_of(run.runner, *ids)
    placed = {
        name: _place(run, name, table, graph, names, classes, ids[0])
        for name, table in tables.items()
    }
    given = Seeds(placed["labels"][0], placed["labels"][1][None])
    features = (
        Features(placed["features"][0], *placed["features"][1]) if "features" in placed else None
    )
    priors, truth = (placed[name][0] if name in placed else None for name in ("priors", "truth"))
    return Inputs(
        Problem(run, settings, graph, classes, given, features, priors, psi), names, truth
    )


def _read_node_table(run: Run, name: str, settings: ClassifySettings) -> NodeTable:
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
        raise InputError(f"The {source.describe('label')} has {_FEW_CLASSES}")
    if len(widths) > 1:
        raise InputError(
            f"The vectors in {source.describe('features')} have {widths[0]:,} to {widths[-1]:,} "
            "places. Give them all the same length."
        )
    if settings.bipartite and not sided.all():
        raise InputError(f"The {source.describe('side')} must hold only 'src' and 'dst'.")
    if not settings.bipartite and sided.tolist() == [True]:
        raise InputError(f"{source.label} gives each node a side. Add --bipartite, or drop it.")
    return NodeTable(done.rows, loaded.ids, label_keys, int(widths.max(initial=1)))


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


def _read_potential(run: Run) -> tuple[Rows | None, list[IdColumn]]:
    if "potential" not in run.sources:
        return None, []
    source = run.sources["potential"]
    if source.rows > limits.BELIEF_CLASSES**2:
        raise InputError(
            f"{source.label} has {source.rows:,} rows. It needs one for each pair of classes, and "
            f"the limit for belief propagation is {limits.BELIEF_CLASSES:,} classes."
        )
    loaded = run.load("potential", by="src_label")
    inboxes = run.runner.collect(loaded.rows)
    return gather([rows for inbox in inboxes for rows in inbox]), list(loaded.ids.values())


def _find_classes(
    run: Run, tables: dict[str, NodeTable], potential: Rows | None, potential_ids: list[IdColumn]
) -> Classes:
    naming = [tables[name] for name in ("labels", "priors") if name in tables]
    keys = union(*(table.label_keys for table in naming))
    if not len(keys):
        raise InputError(f"{run.sources['labels'].label} has no rows. Give at least one label.")
    if potential is not None:
        paired = union(potential["src_label"], potential["dst_label"])
        require_shared(len(np.intersect1d(keys, paired)), potential_ids[0], naming[0].ids["label"])
        keys = union(keys, paired)
    if len(keys) > limits.CLASSES:
        raise InputError(f"Between them, the tables have {_FEW_CLASSES}")
    if "truth" in tables:
        shared = len(np.intersect1d(keys, tables["truth"].label_keys))
        require_shared(shared, tables["truth"].ids["label"], naming[0].ids["label"])
    names = names_of(run.runner, *(table.ids["label"] for table in naming), *potential_ids)
    found = gather(run.runner.step(_spell_own, names, keys=keys).stats)
    order = pc.sort_indices(found["label"]).to_numpy()
    return Classes(found["label"].take(order), found["key"][order])


def _spell_own(part: Part, names: Names, *, keys: Keys) -> Out:
    own = keys[owners(keys, part.blocks) == part.index]
    return Out({"key": own, "label": names.spell(own)})


def _place(
    run: Run,
    name: str,
    table: NodeTable,
    graph: Graph,
    names: Any,
    classes: Classes,
    edge_ids: IdColumn,
) -> tuple[Shards, Any]:
    """The table's values in the order of the nodes, and its summary."""
    inputs = table.rows, graph.nodes, graph.degrees, names
    done = run.runner.step(_by_node, *inputs, name=name, classes=classes, width=table.width)
    rows, linked, merged, summary = done.total
    if rows or name != "labels":
        require_shared(linked, table.ids["node"], edge_ids)
    run.count(name, merged=merged)
    return done.value, summary


def _by_node(
    part: Part,
    rows: Rows,
    nodes: Nodes,
    degrees: Floats,
    names: Names,
    *,
    name: str,
    classes: Classes,
    width: int,
) -> Out:
    places = nodes.find(rows["node"], rows["on_dst"])
    value: Any
    summary: Any = 0
    if name == "features":
        value, merged = place_features(rows, places, len(nodes), width, names)
        summary = len(places) - merged, len(value.data)
        value = {"features": value}
    elif name == "priors":
        value, merged = _place_priors(rows, places, nodes, names, classes)
    else:
        kept = _one_label_each(rows, names, name)
        value, merged = (places[kept], rows["label"][kept]), len(places) - len(kept)
        if name == "labels":
            value = np.full((len(nodes), 1), -1, np.int32)
            value[places, 0] = classes.number(rows["label"])
            summary = count_labels(value[:, 0], nodes, len(classes))
    linked = int(np.count_nonzero(degrees[places[places >= 0]]))
    return Out((len(places), linked, merged, summary), value=value)


def _one_label_each(rows: Rows, names: Names, table: str) -> Array:
    """One row of each node."""
    order = np.lexsort((rows["node"], rows["on_dst"]))
    node, on_dst, label = (rows[name][order] for name in ("node", "on_dst", "label"))
    again = np.flatnonzero((node[1:] == node[:-1]) & (on_dst[1:] == on_dst[:-1])) + 1
    if len(torn := again[label[again] != label[again - 1]]):
        raise InputError(
            f"Node {names.spell(node[torn[:1]])[0].as_py()!r} has two different labels in "
            f"--{table}. Keep one."
        )
    return np.delete(order, again)


def _place_priors(
    rows: Rows, places: Index, nodes: Nodes, names: Names, classes: Classes
) -> tuple[Floats, int]:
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
    return priors, len(cells) - int(np.count_nonzero(repeats))
