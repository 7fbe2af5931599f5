"""Lists the least fair raters, and scores fairness against raters whose nature is known."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from bcd_spark.engine.kernels import Array, Floats, Keys
from bcd_spark.engine.keys import find
from bcd_spark.engine.rows import Rows, gather
from bcd_spark.engine.steps import Out, Part, Runner, Shards
from bcd_spark.errors import InputError
from bcd_spark.report.sections import Bars, Listing, Section
from bcd_spark.run import Run
from bcd_spark.tables.ids import to_keys
from bcd_spark.tables.load import IdColumn, require_shared

LISTED = 25
BINS = 20
# The driver gets each distinct fairness of the known raters. Past this many, they are rounded.
EXACT_SCORES = 1_000_000
_WORDS = ("fair", "false", "0"), ("fraud", "true", "1")


@dataclass(frozen=True, eq=False)
class Verdicts:
    known: Shards  # (fair users' keys, frauds' keys)
    ids: IdColumn
    count: int


def read_verdicts(run: Run, seed: int) -> Verdicts | None:
    if "truth" not in run.sources:
        return None
    loaded = run.load("truth", by="node")
    fair, fraud = (
        to_keys(pa.array([case(w) for w in words for case in (str, str.title, str.upper)]), seed)[0]
        for words in _WORDS
    )
    done = run.runner.step(_sort_verdicts, loaded.rows, fair=fair, fraud=fraud)
    strange, torn, count = done.total
    column = run.sources["truth"].describe("label")
    if strange:
        raise InputError(
            f"The {column} is neither 'fair' nor 'fraud' (or 0 and 1) in {strange:,} of its rows. "
            "Rename those labels, or leave the rows out with --truth-where."
        )
    if torn:
        raise InputError(f"The {column} calls {torn:,} of the users both fair and fraud. Keep one.")
    run.count("truth", merged=loaded.count - count)
    return Verdicts(done.known, loaded.ids["node"], count)


def _sort_verdicts(part: Part, inbox: list[Rows], *, fair: Keys, fraud: Keys) -> Out:
    rows = gather(inbox)
    kinds = [np.isin(rows["label"], words) for words in (fair, fraud)]
    known = tuple(np.unique(rows["node"][kind]) for kind in kinds)
    strange, torn = int((~kinds[0] & ~kinds[1]).sum()), len(np.intersect1d(known[0], known[1]))
    return Out((strange, torn, sum(map(len, known))), known=known)


def score_verdicts(
    run: Run, verdicts: Verdicts, users: Shards, fairness: Shards, user_ids: IdColumn
) -> dict[str, Any]:
    """How well low fairness finds the frauds, among the known users who gave a rating."""
    digits = 15 if verdicts.count <= EXACT_SCORES else 4
    pieces = run.runner.step(_tally, verdicts.known, users, fairness, digits=digits).stats
    values, places = np.unique(np.concatenate([piece[0] for piece in pieces]), return_inverse=True)
    counts = np.concatenate([piece[1] for piece in pieces], axis=1)
    fair, fraud = (np.bincount(places, kind, len(values)) for kind in counts)
    require_shared(len(values), verdicts.ids, user_ids)
    return {**ranking_scores(fair, fraud), "scored": int(counts.sum())}


def _tally(
    part: Part, known: tuple[Keys, Keys], users: Keys, fairness: Floats, *, digits: int
) -> Out:
    places = [find(users, keys) for keys in known]
    found = [fairness[own[own >= 0]].round(digits) for own in places]
    values = np.unique(np.concatenate(found))
    counts = [np.bincount(np.searchsorted(values, kind), minlength=len(values)) for kind in found]
    return Out((values, np.stack(counts)))


def ranking_scores(fair: Array, fraud: Array) -> dict[str, float | None]:
    """Average precision and ROC AUC, from the counts at each fairness, lowest first."""
    if not (fair.any() and fraud.any()):
        return {"average_precision": None, "auc": None}
    precision = fraud.cumsum() / (fair + fraud).cumsum()
    ranked_first = fraud.cumsum() - fraud / 2
    return {
        "average_precision": float(fraud @ precision / fraud.sum()),
        "auc": float(fair @ ranked_first / (fair.sum() * fraud.sum())),
    }


def describe_users(runner: Runner, users: Shards) -> Iterator[Section]:
    histograms, lowest = zip(*runner.step(_summarise, users).stats)
    table = _least_fair(pa.concat_tables(lowest))
    yield Listing(
        "Least fair raters",
        "They disagree most with the crowd. One or two ratings are thin evidence.",
        table.column_names,
        [(str(user), *rest) for user, *rest in map(dict.values, table.to_pylist())],
    )
    yield Bars(
        "Fairness",
        "Look for a separate group on the left.",
        [f"{start / BINS:.2f}" for start in range(BINS)],
        {"users": np.sum(histograms, axis=0).tolist()},
        "fairness, from",
        "users",
    )


def _summarise(part: Part, users: pa.Table) -> Out:
    fairness = users["fairness"].to_numpy()
    cut = np.partition(fairness, LISTED)[LISTED] if len(fairness) > LISTED else np.inf
    histogram = np.histogram(fairness.clip(0, 1), BINS, (0, 1))[0]
    return Out((histogram, _least_fair(users.filter(fairness <= cut))))


def _least_fair(users: pa.Table) -> pa.Table:
    ordered = users.sort_by([("fairness", "ascending"), ("user", "ascending")])
    return ordered.take(np.arange(min(LISTED, len(ordered))))
