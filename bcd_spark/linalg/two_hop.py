"""The largest entries in each row of A A', without forming that product.

It takes two supersteps, whose bodies are here so that a caller can do other work in them:

    inbox = offer(columns, edges, ghosts, route, bound=32, seed=0)   # where the columns are held
    found = strongest(part, rows, edges, inbox, k=5)                 # where the rows are held

A column with d entries adds d^2 terms to A A'. So each offers only a sample of at most `bound` of
its rows, chosen by a hash of the two keys and the seed, and the work is at most bound x edges.
Where no column has more entries than that, the result is exact.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from bcd_spark.engine.blocks import Adjacency, Ghosts, Route
from bcd_spark.engine.kernels import Array, Flags, Floats, Index, Keys, Offsets, kernel
from bcd_spark.engine.keys import frozen, hashes, mix
from bcd_spark.engine.rows import Rows, gather
from bcd_spark.engine.steps import Outbox, Part
from bcd_spark.linalg.topk import Best, beats, replace_worst

SLAB = 1 << 16  # candidates held at once, so that they stay in the cache
BOUNDS = 2 ** np.arange(5, 14)  # those that `affordable_bound` picks from


@dataclass(frozen=True, eq=False)
class Slab:
    """The candidates of some consecutive rows."""

    rows: Index  # each one's row in the block
    traits: Floats  # each one's entry in the `traits` that were offered
    products: Floats  # each one's entry in A A'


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
    rescore: Callable[[Slab], Floats] | None = None,
) -> Neighbours:
    """Each row's k largest positive products with other rows. Ties go to the lower key.

    skip is (indptr, keys): more rows that each must not get. rescore returns the scores to rank a
    slab's candidates by, in place of their products.
    """
    offered = gather(inbox)
    starts = np.concatenate([[0], np.cumsum(offered["counts"])])
    samples = starts, frozen(offered["keys"]), frozen(offered["weights"])
    own = frozen(edges.indptr), frozen(edges.indices), frozen(edges.weights, np.float32)
    indptr, skipped = skip or (np.zeros(len(rows) + 1, np.int64), rows[:0])
    barred = frozen(rows), frozen(indptr), frozen(skipped)

    terms = np.concatenate([[0], np.cumsum(offered["counts"].take(edges.indices))])[edges.indptr]
    most = np.minimum(np.diff(terms), starts[-1]) + np.diff(indptr) + 1
    before = np.concatenate([[0], np.cumsum(most)])
    cuts = np.unique(np.append(np.searchsorted(before, np.arange(0, before[-1], SLAB)), len(rows)))
    longest = int(most.max(initial=0))
    best = Best.empty(len(rows), min(k, longest), np.float64)

    def search(first_slab: int, last_slab: int) -> None:
        table = np.full(16 * min(longest, SLAB) + 4 * longest, -1, np.int32)
        room = SLAB + longest
        kinds = np.int32, np.int64, np.int64, np.int64, np.float64
        found: tuple[Array, ...] = tuple(np.empty(room, kind) for kind in kinds)
        owner, entry, _, keys, products = found
        for start, stop in pairwise(cuts[first_slab : last_slab + 1]):
            count = _multiply(start, stop, own, samples, barred, most, table, found)
            # Rounding hides the order of the sum, which depends on the block count.
            scores = products[:count].astype(np.float32).astype(np.float64)
            if rescore is not None:
                traits = (
                    offered["traits"].take(entry[:count]) if "traits" in offered else scores[:0]
                )
                scores = np.where(scores > 0, rescore(Slab(owner[:count], traits, scores)), 0)
            _keep_best(owner, keys, scores, best.scores, best.keys)

    if best.scores.size and starts[-1]:
        part.split(search, len(cuts) - 1)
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
def _multiply(
    start: int,
    stop: int,
    own: tuple[Offsets, Index, Floats],
    samples: tuple[Offsets, Keys, Floats],
    barred: tuple[Keys, Offsets, Keys],
    most: Offsets,
    table: Index,
    found: tuple[Index, Offsets, Offsets, Keys, Floats],
) -> int:
    """List the distinct candidates of some rows, and return how many there are.

    `table` is an open-addressed hash table of places in `found`. A row uses only as much of it as
    makes collisions rare, which keeps it in the cache.
    """
    (indptr, indices, weights), (starts, offered, offered_weights) = own, samples
    (rows, skip_indptr, skipped), (owner, entry, slots, keys, products) = barred, found
    count = 0
    for row in range(start, stop):
        first, size = count, min(16 * most[row], len(table))
        for e in range(skip_indptr[row] - 1, skip_indptr[row + 1]):
            key = rows[row] if e < skip_indptr[row] else skipped[e]
            slot = _probe(table, size, keys, key)
            if table[slot] < 0:
                table[slot], slots[count], keys[count] = count, slot, key
                owner[count], entry[count], products[count] = row, 0, -np.inf
                count += 1
        for e in range(indptr[row], indptr[row + 1]):
            weight = np.float64(weights[e]) if len(weights) else 1.0
            for at in range(starts[indices[e]], starts[indices[e] + 1]):
                slot = _probe(table, size, keys, offered[at])
                if table[slot] < 0:
                    table[slot], slots[count], keys[count] = count, slot, offered[at]
                    owner[count], entry[count] = row, at
                    products[count] = weight * offered_weights[at]
                    count += 1
                else:
                    products[table[slot]] += weight * offered_weights[at]
        for place in range(first, count):
            table[slots[place]] = -1
    return count


@kernel(inline="always")
def _probe(table: Index, size: int, keys: Keys, key: int) -> int:
    """The slot that holds this key, or the free one where it belongs."""
    slot: Any = np.int64(((mix(key) >> np.uint64(32)) * np.uint64(size)) >> np.uint64(32))
    while table[slot] >= 0 and keys[table[slot]] != key:
        slot = slot + 1 if slot + 1 < size else 0
    return slot


@kernel
def _keep_best(rows: Index, keys: Keys, scores: Floats, heaps: Floats, heap_keys: Keys) -> None:
    for i in range(len(scores)):
        row = rows[i]
        if (scores[i] > 0) & beats(scores[i], keys[i], heaps[row, 0], heap_keys[row, 0]):
            replace_worst(heaps, heap_keys, row, heaps.shape[1], scores[i], keys[i])
