"""Brings a bounded sample of the ratings and the trust to the driver, to choose settings on.

A uniform sample of a large input leaves each item too few ratings to learn anything from. So items,
and then users, are drawn in proportion to their number of ratings, which keeps the sample dense.
Draws depend on keys and the seed alone, so the sample is the same at any block count.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from bcd_spark.engine.blocks import Route
from bcd_spark.engine.kernels import Floats, Index, Keys
from bcd_spark.engine.keys import find, uniform, union
from bcd_spark.engine.rows import join
from bcd_spark.engine.steps import Out, Part, Runner, Shards
from bcd_spark.recommend.ratings import Ratings
from bcd_spark.recommend.sparse import Sparse, at

SAMPLE_CELLS = 300_000  # of ratings, and as many again of trust
LARGEST_SHARE = 0.01  # that one user or item counts for, so that no hub crowds out the rest
_LEVELS, _LEVELS_PER_DOUBLING = 2048, 32


@dataclass(frozen=True, eq=False)
class Sample:
    ratings: Sparse
    trust: Sparse | None
    whole_level: float  # the input's `noise_level`
    whole_density: float  # the share of the input's user-item pairs that are rated
    is_whole: bool

    @property
    def count(self) -> int:
        return len(self.ratings.edges.indices)

    @property
    def level(self) -> float:
        if not self.count:
            return self.whole_level
        return noise_level(self.count, len(self.ratings.rows), len(self.ratings.columns))


def noise_level(ratings: int, users: int, items: int) -> float:
    """About the largest singular value of a matrix with this many cells of unit noise."""
    return sqrt(ratings / users) + sqrt(ratings / items)


def draw_sample(
    runner: Runner, ratings: Ratings, trust: Shards | None, seed: int, cells: int = SAMPLE_CELLS
) -> Sample:
    """All of an input with up to `cells` ratings, and about that many of a larger one."""
    share = min(1.0, cells / ratings.count)
    counted = runner.step(_count_items, ratings.matrix)
    most = max(1.0, LARGEST_SHARE * share * ratings.count) if share < 1 else np.inf
    ranked = runner.step(_rank_items, counted.counts, seed=seed, most=most)
    items, mass = ranked.total
    # This split of the share leaves users and items about equally many ratings each.
    item_share = min(1.0, max(share, sqrt(share * ratings.users / items))) if share < 1 else 1.0
    cut = _cut(mass, item_share * mass.sum())
    inputs = ratings.matrix, trust, ranked.levels
    narrowed = runner.step(_rank_users, *inputs, cut=cut, seed=seed, most=most)
    mass, links = narrowed.total
    cut = _cut(mass, cells)
    trust_share = min(1.0, cells / max(1.0, links[cut:].sum()))
    inputs = narrowed.matrix, trust, narrowed.levels
    drawn = runner.step(_draw, *inputs, cut=cut, trust_share=trust_share, seed=seed)
    gathered = (map(join, zip(*pieces)) for pieces in zip(*drawn.stats))
    tables = [Sparse.of(rows, columns, values, 1) for rows, columns, values in gathered]
    level = noise_level(ratings.count, ratings.users, items)
    density = ratings.count / (ratings.users * items)
    return Sample(tables[0], None if trust is None else tables[1], level, density, share == 1)


def _levels(keys: Keys, counts: Floats, *salts: int) -> Index:
    """Priorities such that those above any cut were drawn in proportion to their counts."""
    priority = counts / np.maximum(uniform(keys, *salts), 2.0**-30)
    return np.minimum(_LEVELS_PER_DOUBLING * np.log2(priority), _LEVELS - 1).astype(np.int32)


def _cut(mass: Floats, budget: float) -> int:
    """The lowest level from which the mass is within the budget."""
    return int(np.count_nonzero(np.cumsum(mass[::-1]) > budget * (1 + 1e-9)))


def _count_items(part: Part, ratings: Sparse) -> Out:
    counts = np.bincount(ratings.edges.indices, minlength=len(ratings.columns))
    return Out(counts=ratings.columns.send(np.column_stack([ratings.columns.keys, counts])))


def _rank_items(part: Part, inbox: list[Keys], *, seed: int, most: float) -> Out:
    requests = [message[:, 0] for message in inbox]
    keys = union(*requests)
    route = Route.to(keys, requests)
    counts = route.add_up([message[:, 1] for message in inbox], len(keys))
    levels = _levels(keys, counts, seed, 0)
    mass = np.bincount(levels, np.minimum(counts, most), _LEVELS)
    return Out((len(keys), mass), levels=route.send(levels))


def _rank_users(
    part: Part,
    ratings: Sparse,
    trust: Sparse | None,
    item_levels: list[Index],
    *,
    cut: int,
    seed: int,
    most: float,
) -> Out:
    ratings = ratings.select((join(item_levels) >= cut).take(ratings.edges.indices))
    ratings = ratings.select_rows(ratings.edges.counts() <= most)
    counts = ratings.edges.counts()
    links = (
        0 * counts if trust is None else at(trust.edges.counts(), find(trust.rows, ratings.rows))
    )
    levels = _levels(ratings.rows, counts, seed, 1)
    masses = np.bincount(levels, counts, _LEVELS), np.bincount(levels, links, _LEVELS)
    return Out(masses, matrix=ratings, levels=levels)


def _draw(
    part: Part,
    ratings: Sparse,
    trust: Sparse | None,
    levels: Index,
    *,
    cut: int,
    trust_share: float,
    seed: int,
) -> Out:
    tables = [ratings.select_rows(levels >= cut)]
    if trust is not None:
        trust = trust.over(tables[0].rows)
        trustees = uniform(trust.columns.keys, seed, 2) < trust_share
        tables.append(trust.select(trustees.take(trust.edges.indices)))
    return Out([table.cells() for table in tables])
