"""Turns probabilities into the output table, and scores it."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bcd_spark.classify.chances import normalised, one_hot
from bcd_spark.classify.graph import Nodes
from bcd_spark.classify.node_tables import SIDES
from bcd_spark.classify.problem import Classes
from bcd_spark.engine.kernels import Array, Floats, Index, Keys
from bcd_spark.engine.steps import Out, Part
from bcd_spark.tables.ids import Names

STATUSES = "given", "inferred", "unreached"
CONFIDENCE_BINS = 20


class Summary(NamedTuple):
    statuses: Array
    inferred: Array  # nodes of each class
    confidence: Array  # a histogram of inferred nodes' probabilities
    # Nodes by the key of their true label and their predicted class, which is -1 if unreached.
    confusion: dict[tuple[int, int], int]
    given_truth: int  # nodes of the truth table that are left out, as their label was given


def tabulate(
    part: Part,
    nodes: Nodes,
    names: Names,
    given: Index,
    values: Floats,
    truth: tuple[Index, Keys] | None,
    *,
    classes: Classes,
    bipartite: bool,
) -> Out:
    count, fixed = len(classes), given[:, 0] >= 0
    chances = normalised(values[:, 0].astype(np.float64))
    chances[fixed] = one_hot(given[fixed, 0], count)
    best = chances.argmax(axis=1)
    confidence = chances[np.arange(len(nodes)), best]
    unreached = confidence == 0
    status = np.select([fixed, ~unreached], [0, 1], 2)
    offsets = np.concatenate([[0], np.cumsum(~unreached * count)]).astype(np.int32)
    cells = (chances[~unreached] if unreached.any() else chances).ravel()
    table = {
        "node": names.spell(nodes.keys),
        **({"side": SIDES.take(nodes.on_dst().astype(np.int8))} if bipartite else {}),
        "label": classes.labels.take(pa.array(best, mask=unreached)),
        "probability": pa.array(confidence, mask=unreached),
        "probabilities": pa.ListArray.from_arrays(offsets, cells, mask=pa.array(unreached)),
        "status": pa.array(STATUSES).take(status),
    }
    inferred = status == 1
    bins = np.minimum(confidence[inferred] * CONFIDENCE_BINS, CONFIDENCE_BINS - 1).astype(int)
    summary = Summary(
        np.bincount(status, minlength=len(STATUSES)),
        np.bincount(best[inferred], minlength=count),
        np.bincount(bins, minlength=CONFIDENCE_BINS),
        *(_confusion(truth, np.where(unreached, -1, best), fixed) if truth else ({}, 0)),
    )
    return Out(summary, table=pa.table(table))


def _confusion(
    truth: tuple[Index, Keys], predicted: Array, fixed: Array
) -> tuple[dict[tuple[int, int], int], int]:
    places, labels = truth
    # The extra last entry serves the place -1, a node that no other table has.
    scored = ~np.append(fixed, False)[places]
    pairs = pa.table({"true": labels[scored], "found": np.append(predicted, -1)[places[scored]]})
    counted = pairs.group_by(["true", "found"], use_threads=False).aggregate([([], "count_all")])
    cells = {(row["true"], row["found"]): row["count_all"] for row in counted.to_pylist()}
    return cells, int((~scored).sum())


def score(summary: Summary, classes: Classes) -> dict[str, Any]:
    """Accuracy and macro F1, over the classes that are true or predicted. Unreached is wrong."""
    true, found, right = Counter[int](), Counter[int](), Counter[int]()
    for (key, predicted), count in summary.confusion.items():
        true[key] += count
        if predicted >= 0:
            found[int(classes.keys[predicted])] += count
            right[key] += count * (key == int(classes.keys[predicted]))
    if not true:
        return {"accuracy": None, "macro_f1": None, "scored": 0}
    f1 = [2 * right[key] / (true[key] + found[key]) for key in sorted(true | found)]
    accuracy = right.total() / true.total()
    return {"accuracy": accuracy, "macro_f1": float(np.mean(f1)), "scored": true.total()}
