"""Turns the tables of `classify` into a problem for its methods."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc

from bcd_spark import limits
from bcd_spark.classify import node_tables
from bcd_spark.classify.graph import read_graph
from bcd_spark.classify.node_tables import NodeTable, place, read_node_table, too_many_classes
from bcd_spark.classify.potential import given_potential
from bcd_spark.classify.problem import Classes, Features, Problem, Seeds
from bcd_spark.classify.settings import ClassifySettings
from bcd_spark.engine.kernels import Keys
from bcd_spark.engine.keys import owners, union
from bcd_spark.engine.rows import Rows, gather
from bcd_spark.engine.steps import Out, Part, Shards
from bcd_spark.errors import InputError
from bcd_spark.run import Run
from bcd_spark.tables.ids import Names
from bcd_spark.tables.load import IdColumn, names_of, require_shared


@dataclass(frozen=True, eq=False)
class Inputs:
    problem: Problem
    names: Any
    truth: Shards | None  # kept out of the problem, so that no method can see it


def read_inputs(run: Run, settings: ClassifySettings) -> Inputs:
    # The small tables come first, so that a wrong label column is refused before the heavy work.
    wanted = [name for name in ("labels", "priors", "truth", "features") if name in run.sources]
    tables = {name: read_node_table(run, name, settings) for name in wanted}
    potential, potential_ids = _read_potential(run)
    classes = _find_classes(run, tables, potential, potential_ids)
    psi = given_potential(settings, classes, potential)

    mentioned = [table for name, table in tables.items() if name != "truth"]
    graph = read_graph(run, [table.rows for table in mentioned], settings.bipartite)
    if graph.most_nodes * len(classes) > limits.CLASS_CELLS_PER_BLOCK:
        raise InputError(
            f"One block has {graph.most_nodes:,} nodes of {len(classes):,} classes, and the limit "
            f"for their product is {limits.CLASS_CELLS_PER_BLOCK:,}. Raise --blocks."
        )
    names = names_of(run.runner, *graph.ids.values(), *(table.ids["node"] for table in mentioned))

    features = priors = truth = None
    labels, counts = place(
        run, tables["labels"], graph, names, node_tables.as_labels, classes=classes
    )
    if table := tables.get("features"):
        rows, size = place(run, table, graph, names, node_tables.as_features, width=table.width)
        features = Features(rows, *size)
    if table := tables.get("priors"):
        priors, _ = place(run, table, graph, names, node_tables.as_priors, classes=classes)
    if table := tables.get("truth"):
        truth, _ = place(run, table, graph, names, node_tables.as_truth)
    given = Seeds(labels, counts[None])
    problem = Problem(run, settings, graph, classes, given, features, priors, psi)
    return Inputs(problem, names, truth)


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
        raise too_many_classes("Between them, the tables have")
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
