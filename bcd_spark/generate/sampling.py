"""Draws edges between groups of nodes: the degree-corrected block model."""

from dataclasses import dataclass

import numpy as np

from bcd_spark.engine.kernels import Floats, Keys


@dataclass(frozen=True, eq=False)
class Population:
    """Nodes 0 to n - 1 in equal groups, one group after another."""

    group: Keys
    activity: Floats  # cumulative, from 0
    ids: Keys  # shuffled, so that an id says nothing of its group

    @staticmethod
    def of(rng: np.random.Generator, count: int, groups: int, even: bool = False) -> "Population":
        activity = np.ones(count) if even else np.minimum(1 + rng.pareto(2.2, count), 300)
        group = np.arange(count) * groups // count
        return Population(group, np.append(0, activity.cumsum()), rng.permutation(count))

    def draw(self, rng: np.random.Generator, count: int) -> Keys:
        """Nodes, in proportion to their activity."""
        return self._at(rng.random(count) * self.activity[-1])

    def draw_from(self, rng: np.random.Generator, groups: Keys, mixing: float = 0.0) -> Keys:
        """A node of each given group or, with probability `mixing`, of any."""
        bounds = self.activity[np.searchsorted(self.group, np.arange(self.group[-1] + 2))]
        inside = self._at(rng.uniform(bounds[groups], bounds[groups + 1]))
        return np.where(rng.random(len(groups)) < mixing, self.draw(rng, len(groups)), inside)

    def _at(self, points: Floats) -> Keys:
        return np.minimum(np.searchsorted(self.activity, points, "right"), len(self.group)) - 1


def distinct_pairs(rng: np.random.Generator, left: Keys, right: Keys) -> tuple[Keys, Keys]:
    """Each pair once, in random order."""
    pairs = np.sort(left << 32 | right)
    pairs = rng.permutation(pairs[np.diff(pairs, prepend=-1) != 0])
    return pairs >> 32, pairs & 0xFFFFFFFF
