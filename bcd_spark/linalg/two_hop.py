"""The largest entries in each row of A A', without forming that product.

It takes two supersteps, whose bodies are here so that a caller can do other work in them:

    inbox = offer(columns, edges, ghosts, route, bound=32, seed=0)   # where the columns are held
    found = strongest(part, rows, edges, inbox, k=5)                 # where the rows are held

A column with d entries adds d^2 terms to A A'. So each offers only a sample of at most `bound` of
its rows, chosen by a hash of the two keys and the seed, and the work is at most bound x edges.
Where no column has more entries than that, the result is exact.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bcd_spark.engine.blocks import Adjacency, Ghosts, Route
from bcd_spark.engine.kernels import Flags, Floats, Index, Keys, Offsets, kernel
from bcd_spark.engine.keys import frozen, hashes, mix
from bcd_spark.engine.rows import Rows, gather
from bcd_spark.engine.steps import Outbox, Part
from bcd_spark.linalg.topk import Best, beats, replace_worst

BOUNDS = 2 ** np.arange(5, 14)  # those that `affordable_bound` picks from
# Slots of the hash table for each candidate, while the table fits the cache.
_SPARSITY, _SPARSE_SLOTS = 16, 1 << 20


@dataclass(frozen=True, eq=False)
class Neighbours:
    """What a block's rows found, by row and best first."""

    rows: Index
    keys: Keys
    scores: Floats


def work_by_bound(columns: Adjacency) -> Floats:
    """How many terms a block's columns add under each of BOUNDS. Sum it over the blocks."""
    counts = columns.counts().astype(np.float64)
    return np.array([counts @ np.minimum(counts, bound) for bound in BOUNDS])


def affordable_bound(work: Floats, budget: float) -> int:
    """The largest of BOUNDS whose total work is within the budget, or else the smallest."""
    return int(BOUNDS[max(0, int((work <= budget).sum()) - 1)])


def offer(
    columns: Keys,
    edges: Adjacency,
    ghosts: Ghosts,
    route: Route,
    *,
    bound: int,
    seed: int,
    traits: Floats | None = None,
) -> Outbox:
    """Send each column's sample to the blocks that need it. `traits` has a number per ghost."""
    keys, kept = ghosts.keys.take(edges.indices), np.ones(len(edges.indices), np.bool_)
    counts = np.minimum(edges.counts(), bound)
    heap = Best.empty(1, int(counts.max(initial=0)), np.float64)
    _sample(frozen(edges.indptr), keys, hashes(columns, seed), heap.scores, heap.keys, kept)
    entries: Rows = {"keys": keys, "weights": edges.all_weights().astype(np.float32, copy=False)}
    if traits is not None:
        entries["traits"] = traits.take(edges.indices)
    outbox = Outbox()
    for block, wanted in enumerate(route.wanted):
        needed = np.zeros(len(columns), np.bool_)
        needed[wanted] = True
        sent = kept & np.repeat(needed, edges.counts())
        outbox[block] = {"counts": counts[wanted]} | {k: v[sent] for k, v in entries.items()}
    return outbox


def strongest(
    part: Part,
    rows: Keys,
    edges: Adjacency,
    inbox: list[Rows],
    *,
    k: int,
    skip: tuple[Offsets, Keys] | None = None,
    closeness: float | None = None,
) -> Neighbours:
    """Each row's k largest positive products with other rows. Ties go to the lower key.

    skip is (indptr, keys): more rows that each must not get. Given a closeness c, a row with n
    edges ranks its candidates by c * product / n + (1 - c) * trait / (n + trait).
    """
    offered = gather(inbox)
    starts = np.concatenate([[0], np.cumsum(offered["counts"])])
    traits = frozen(offered["traits"] if closeness is not None else np.empty(0), np.float64)
    samples = starts, frozen(offered["keys"]), frozen(offered["weights"]), traits
    own = frozen(edges.indptr), frozen(edges.indices), frozen(edges.weights, np.float32)
    indptr, skipped = skip or (np.zeros(len(rows) + 1, np.int64), rows[:0])
    barred = frozen(rows), frozen(indptr), frozen(skipped)

    terms = np.concatenate([[0], np.cumsum(offered["counts"].take(edges.indices))])[edges.indptr]
    most = np.minimum(np.diff(terms), starts[-1]) + np.diff(indptr) + 1
    best = Best.empty(len(rows), min(k, int(most.max(initial=0))), np.float64)

    def search(start: int, stop: int) -> None:
        longest = int(most[start:stop].max(initial=0))
        table = np.full(min(_SPARSITY * longest, _SPARSE_SLOTS + 4 * longest), -1, np.int32)
        found = *np.empty((3, longest), np.int64), np.empty(longest)
        heaps = best.scores, best.keys
        _search(start, stop, own, samples, barred, most, closeness or 0.0, table, found, heaps)

    if best.scores.size and starts[-1]:
        part.split(search, len(rows), terms[-1])
    found_rows, _, found_keys, found_scores = best.ranked()
    return Neighbours(found_rows, found_keys, found_scores)


@kernel
def _sample(
    indptr: Offsets, keys: Keys, salts: Keys, draws: Floats, drawn: Keys, kept: Flags
) -> None:
    """In each long column, keep the entries with the highest draws. (draws, drawn) is a heap."""
    bound = draws.shape[1]
    for column in range(len(salts)):
        if indptr[column + 1] - indptr[column] <= bound:
            continue
        for place in range(bound):
            draws[0, place] = -1
        for filling in (True, False):
            for e in range(indptr[column], indptr[column + 1]):
                draw = np.float64(mix(keys[e] ^ salts[column]) >> np.uint64(11))
                kept[e] = not beats(draws[0, 0], drawn[0, 0], draw, keys[e])
                if filling and kept[e]:
                    replace_worst(draws, drawn, np.int64(0), bound, draw, keys[e])


@kernel
def _search(
    start: int,
    stop: int,
    own: tuple[Offsets, Index, Floats],
    samples: tuple[Offsets, Keys, Floats, Floats],
    barred: tuple[Keys, Offsets, Keys],
    most: Offsets,
    closeness: float,
    table: Index,
    found: tuple[Offsets, Offsets, Keys, Floats],
    best: tuple[Floats, Keys],
) -> None:
    """List each row's distinct candidates in `found`, and keep the best of them.

    `table` is an open-addressed hash table of places in `found`. A row uses only as much of it as
    makes collisions rare, which keeps it in the cache.
    """
    (indptr, indices, weights), (starts, offered, offered_weights, traits) = own, samples
    (rows, skip_indptr, skipped), (entry, slots, keys, products) = barred, found
    heaps, heap_keys = best
    for row in range(start, stop):
        count, size = 0, min(_SPARSITY * most[row], len(table))
        for e in range(skip_indptr[row] - 1, skip_indptr[row + 1]):
            key = rows[row] if e < skip_indptr[row] else skipped[e]
            slot = _probe(table, size, keys, key)
            if table[slot] < 0:
                table[slot], slots[count], keys[count], products[count] = count, slot, key, -np.inf
                count += 1
        for e in range(indptr[row], indptr[row + 1]):
            weight = np.float64(weights[e]) if len(weights) else 1.0
            for at in range(starts[indices[e]], starts[indices[e] + 1]):
                slot = _probe(table, size, keys, offered[at])
                if table[slot] < 0:
                    table[slot], slots[count], keys[count] = count, slot, offered[at]
                    entry[count], products[count] = at, weight * offered_weights[at]
                    count += 1
                else:
                    products[table[slot]] += weight * offered_weights[at]
        edges = indptr[row + 1] - indptr[row]
        for place in range(count):
            table[slots[place]] = -1
            # Rounding hides the order of the sum, which depends on the block count.
            score = np.float64(np.float32(products[place]))
            if score <= 0:
                continue
            if len(traits):
                trait = traits[entry[place]]
                score = closeness * (score / edges) + (1 - closeness) * trait / (edges + trait)
            if beats(score, keys[place], heaps[row, 0], heap_keys[row, 0]):
                replace_worst(heaps, heap_keys, row, heaps.shape[1], score, keys[place])


@kernel(inline="always")
def _probe(table: Index, size: int, keys: Keys, key: int) -> int:
    """The slot that holds this key, or the free one where it belongs."""
    slot: Any = np.int64(((mix(key) >> np.uint64(32)) * np.uint64(size)) >> np.uint64(32))
    while table[slot] >= 0 and keys[table[slot]] != key:
        slot = slot + 1 if slot + 1 < size else 0
    return slot
