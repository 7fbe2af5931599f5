"""Reads a ratings table into the blocks, one value for each user-item pair."""

from dataclasses import dataclass, replace

import numpy as np

from bcd_spark.engine.blocks import link
from bcd_spark.engine.kernels import Floats
from bcd_spark.engine.keys import hashes, uniform
from bcd_spark.engine.rows import Rows, gather, take
from bcd_spark.engine.steps import Out, Part, Runner, Shards
from bcd_spark.errors import InputError
from bcd_spark.recommend.sparse import Sparse
from bcd_spark.run import Run
from bcd_spark.tables.load import IdColumn

LARGEST_RATING = 1e30  # ratings are held as float32


@dataclass(frozen=True)
class Scale:
    """Maps ratings, or log(1 + counts), onto [0, 1]. If they are all equal, they map to 1."""

    low: float
    high: float
    counts: bool

    def to_unit(self, values: Floats) -> Floats:
        if self.low == self.high:
            return np.ones_like(values)
        values, low, high = (self._spread(v) for v in (values, self.low, self.high))
        return (values - float(low)) / float(high - low)

    def from_unit(self, unit: Floats) -> Floats:
        low, high = self._spread(self.low), self._spread(self.high)
        values = low + unit.astype(np.float64) * (high - low)
        return np.clip(np.expm1(values) if self.counts else values, self.low, self.high)

    def _spread(self, values: Floats | float) -> Floats:
        return np.log1p(values) if self.counts else np.asarray(values)


@dataclass(frozen=True, eq=False)
class Ratings:
    matrix: Shards  # a `Sparse` in each block, with the values as they were given
    count: int  # of pairs
    users: int
    scale: Scale
    ids: dict[str, IdColumn]  # "user" and "item"


def read_ratings(
    run: Run, name: str = "ratings", *, counts: bool = False, until: float | None = None
) -> Ratings:
    """Read a table of (user, item, rating?, timestamp?), without rows later than `until`.

    A repeated pair keeps its latest rating or else the mean. With `counts`, or with no rating
    column, its events add up.
    """
    loaded, source = run.load(name, "user"), run.sources[name]
    if seen := loaded.columns.get("rating"):
        if counts and seen.low < 0:
            raise InputError(
                f"{source.describe('rating')} holds {seen.low:g}, but a count cannot be negative. "
                f"Leave such rows out with {source.spec.flag}-where, or use --feedback ratings."
            )
        if max(-seen.low, seen.high) > LARGEST_RATING:
            raise InputError(
                f"{source.describe('rating')} runs from {seen.low:g} to {seen.high:g}, past the "
                f"limit of {LARGEST_RATING:g} either way. Rescale it."
            )
    counts = counts or seen is None
    done = run.runner.step(_merge, loaded.rows, counts=counts, until=until)
    pairs, users, merged, lows, highs = zip(*done.stats)
    run.count(name, merged=sum(merged), dropped=loaded.count - sum(pairs) - sum(merged))
    if not sum(pairs) and source.spec.required:
        raise InputError(f"{source.label} has no usable rating or pair. Check it, and any filter.")
    scale = Scale(min(lows), max(highs), counts)
    return Ratings(done.matrix, sum(pairs), sum(users), scale, loaded.ids)


def _merge(part: Part, inbox: list[Rows], *, counts: bool, until: float | None) -> Out:
    rows = gather(inbox)
    if until is not None and "timestamp" in rows:
        rows = take(rows, np.flatnonzero(rows["timestamp"] <= until))
    if counts and "rating" in rows:
        rows = take(rows, np.flatnonzero(rows["rating"]))
    linked = link(rows["user"], rows["item"], part.blocks)
    if "rating" not in rows:
        values = linked.repeats.count()
    elif counts:
        values = linked.repeats.sum(rows["rating"])
    elif "timestamp" in rows:
        values = linked.repeats.latest(rows["rating"], rows["timestamp"])
    else:
        values = linked.repeats.mean(rows["rating"])
    matrix = Sparse(linked.nodes, linked.edges.weighted(values.astype(np.float32)), linked.ghosts)
    low, high = float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
    return Out((len(values), len(matrix.rows), linked.repeats.merged, low, high), matrix=matrix)


def hold_out(runner: Runner, ratings: Ratings, share: float, salt: int) -> tuple[Ratings, Ratings]:
    """Split into the pairs to train on and about `share` to test on.

    A pair's side depends on its two keys and the salt alone, so it is the same every night.
    """
    done = runner.step(_split, ratings.matrix, share=share, salt=salt)
    kept, held = (
        replace(ratings, matrix=matrix, count=count, users=users)
        for matrix, (count, users) in zip((done.kept, done.held), done.total)
    )
    return kept, held


def _split(part: Part, matrix: Sparse, *, share: float, salt: int) -> Out:
    users, items, _ = matrix.cells()
    chosen = uniform(hashes(users, salt) ^ items, salt, 1) < share
    kept, held = matrix.select(~chosen), matrix.select(chosen)
    sizes = tuple((len(side.edges.indices), len(side.rows)) for side in (kept, held))
    return Out(sizes, kept=kept, held=held)
