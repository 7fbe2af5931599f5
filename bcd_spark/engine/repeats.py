"""Merges the values of a pair that the input gives more than once."""

from dataclasses import dataclass

import numpy as np

from bcd_spark.engine.kernels import Array, Flags, Floats, Index


@dataclass(frozen=True, eq=False)
class Repeats:
    """The input rows behind each edge. No result depends on the order of those rows."""

    order: Index  # the input rows, sorted by pair
    first: Flags  # whether each of them starts a new pair

    @property
    def merged(self) -> int:
        """How many rows were folded into another."""
        return len(self.first) - int(np.count_nonzero(self.first))

    def count(self) -> Floats:
        return np.diff(np.flatnonzero(self.first), append=len(self.first)).astype(np.float64)

    def sum(self, values: Array) -> Floats:
        return self._add(values.take(self.order))

    def mean(self, values: Array) -> Floats:
        return self.sum(values) / self.count() if self.merged else self.sum(values)

    def max(self, values: Array) -> Array:
        values = values.take(self.order)
        return np.maximum.reduceat(values, np.flatnonzero(self.first)) if self.merged else values

    def latest(self, values: Array, times: Array) -> Floats:
        """The value with the latest time, or the mean of those that share it."""
        if not self.merged:
            return values.take(self.order)
        newest = times.take(self.order) == self.max(times)[np.cumsum(self.first) - 1]
        return self._add(values.take(self.order) * newest) / self._add(newest.astype(np.float64))

    def _add(self, values: Floats) -> Floats:
        if not self.merged:
            return values
        # Float addition depends on order, so each pair's values are added smallest first.
        repeated = np.flatnonzero(~(self.first & np.append(self.first[1:], True)))
        pairs = np.cumsum(self.first[repeated])
        values[repeated] = values[repeated[np.lexsort((values[repeated], pairs))]]
        return np.add.reduceat(values, np.flatnonzero(self.first))
