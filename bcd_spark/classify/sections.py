"""The report of a `classify` run."""

from collections.abc import Iterator

import numpy as np

from bcd_spark.classify.choice import Choice
from bcd_spark.classify.predictions import CONFIDENCE_BINS, Summary
from bcd_spark.classify.problem import Outcome, Problem
from bcd_spark.report.sections import (
    MAX_HEAT_MAP_SIDE,
    Bars,
    Curve,
    HeatMap,
    Listing,
    Note,
    Section,
)

_CHANGES = {
    "relational": "The largest error left in any node's probabilities.",
    "iterative": "The share of nodes whose label changed.",
    "belief": "The largest change in any message.",
}


def describe(
    problem: Problem, choice: Choice, outcome: Outcome, summary: Summary
) -> Iterator[Section]:
    why = f"auto chose {choice.method}: {choice.reason}."
    if choice.scores:
        rows = [(m, s.accuracy, s.noise, s.count) for m, s in choice.scores.items()]
        yield Listing("Method", why, ["method", "accuracy", "standard error", "labels"], rows)
    elif choice.reason:
        yield Note("Method", why)
    changes = {"change": outcome.loop.changes}
    yield Curve("Convergence", _CHANGES[choice.method], changes, log_y=True)

    order = np.argsort(-(summary.inferred + problem.label_counts), kind="stable")
    labels = [str(label) for label in problem.classes.labels.take(order).to_pylist()]
    sizes = {
        "given": problem.label_counts[order].tolist(),
        "inferred": summary.inferred[order].tolist(),
    }
    caption = "One class far above its share of the given labels may have swallowed others."
    yield Bars("Classes", caption, labels, sizes, "class", "nodes")
    yield Bars(
        "Confidence",
        "The probability of each inferred label. The nodes on the left are worth labelling next.",
        [f"{start / CONFIDENCE_BINS:.2f}" for start in range(CONFIDENCE_BINS)],
        {"nodes": summary.confidence.tolist()},
        "probability, from",
        "nodes",
    )
    if summary.confusion:
        shown = order[: MAX_HEAT_MAP_SIDE - 1]
        keys, columns = problem.classes.keys[shown].tolist(), [*shown.tolist(), -1]
        yield HeatMap(
            "Confusion",
            f"Nodes of the truth table in the {len(shown)} largest classes. The diagonal is right.",
            labels[: len(shown)],
            [*labels[: len(shown)], "(unreached)"],
            [[summary.confusion.get((key, column), 0) for column in columns] for key in keys],
            "true",
            "predicted",
        )
    if "potential" in outcome.details:
        yield HeatMap(
            "Potential" if problem.potential is not None else "Learned potential",
            "How strongly two classes attract along an edge. A dark diagonal is homophily.",
            labels,
            labels,
            outcome.details["potential"][np.ix_(order, order)].tolist(),
            "src class",
            "dst class",
        )
