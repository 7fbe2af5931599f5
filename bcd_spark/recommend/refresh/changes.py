"""Measures what has changed since the live run: in the ratings, and in the lists."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from bcd_spark.engine.kernels import Index, Keys
from bcd_spark.engine.keys import find
from bcd_spark.engine.rows import Rows, gather
from bcd_spark.engine.steps import Out, Part, Runner, Shards
from bcd_spark.recommend.ratings import Ratings
from bcd_spark.recommend.sparse import Sparse, at
from bcd_spark.run import Run
from bcd_spark.tables.ids import to_keys


@dataclass(frozen=True)
class Turnover:
    """Counts of pairs, scaled up from the live run's sample. Exact if nothing old has changed."""

    kept: int
    lost: int
    rerated: int
    new: int


def turnover(run: Run, ratings: Ratings, pairs_before: int) -> Turnover:
    sample = run.load("live.ratings_sample", "user")
    found, rerated = run.runner.step(_look_up, ratings.matrix, sample.rows).total
    scale = pairs_before / sample.count
    kept = min(round(found * scale), ratings.count)
    return Turnover(kept, pairs_before - kept, round(rerated * scale), ratings.count - kept)


def compare_lists(
    runner: Runner, before: Shards, now: Shards, ratings: Ratings, seed: int
) -> dict[str, float | None]:
    """`before` is the live lists as they were loaded, and `now` is tonight's table.

    The live lists hold nothing that was rated by then, so any entry that is rated now is a hit.
    """
    done = runner.step(_compare, before, now, ratings.matrix, seed=seed)
    hits, lists, changed, entries, replaced = done.total
    return {
        "lists_changed": changed / lists if lists else None,
        "new_ratings_predicted": hits,
        "entries_replaced": replaced / entries if entries else None,
    }


def cells_of(matrix: Sparse, users: Keys, items: Keys) -> Index:
    """Each pair's place among the matrix's cells, or -1."""
    order = np.argsort(matrix.columns.keys)
    rows = find(matrix.rows, users).astype(np.int64)
    columns = at(order, find(matrix.columns.keys[order], items), -1)
    # Cells are sorted by row and then by column, and so are these numbers.
    cells = matrix.edges.sources().astype(np.int64) * len(order) + matrix.edges.indices
    wanted = np.where((rows >= 0) & (columns >= 0), rows * len(order) + columns, -1)
    places = np.searchsorted(cells, wanted)
    return np.where(np.append(cells, -2)[places] == wanted, places, -1).astype(np.int32)


def _look_up(part: Part, ratings: Sparse, inbox: list[Rows]) -> Out:
    sample = gather(inbox)
    places = cells_of(ratings, sample["user"], sample["item"])
    found = places >= 0
    rerated = ratings.edges.all_weights()[places[found]] != sample["rating"][found]
    return Out((int(found.sum()), int(rerated.sum())))


def _compare(part: Part, inbox: list[Rows], table: pa.Table, ratings: Sparse, *, seed: int) -> Out:
    before = gather(inbox)
    pairs = before["user"], before["item"]
    users, items = (to_keys(table[role].combine_chunks(), seed)[0] for role in ("user", "item"))
    now = Sparse.of(users, items, np.ones(len(users), np.float32), 1)
    rows = find(now.rows, before["user"])
    listed = np.bincount(rows[rows >= 0], minlength=len(now.rows))
    stayed = np.bincount(rows[cells_of(now, *pairs) >= 0], minlength=len(now.rows))
    both = listed > 0
    changed = both & (stayed < np.maximum(listed, now.edges.counts()))
    counts = cells_of(ratings, *pairs) >= 0, both, changed, listed, listed - stayed
    return Out(tuple(int(count.sum()) for count in counts))
