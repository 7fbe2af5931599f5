"""A sparse matrix whose rows are users: ratings, trust, or pairs to score."""

from dataclasses import dataclass

import numpy as np

from bcd_spark.engine.blocks import Adjacency, Ghosts, link
from bcd_spark.engine.kernels import Array, Flags, Floats, Index, Keys
from bcd_spark.engine.keys import find


@dataclass(frozen=True, eq=False)
class Sparse:
    """The rows that one block owns. None of them is empty, and every ghost is in use."""

    rows: Keys
    edges: Adjacency
    columns: Ghosts

    @staticmethod
    def of(rows: Keys, columns: Keys, values: Floats, blocks: int) -> "Sparse":
        """Build from cells. One that is given twice keeps its largest value."""
        linked = link(rows, columns, blocks)
        return Sparse(
            linked.nodes, linked.edges.weighted(linked.repeats.max(values)), linked.ghosts
        )

    def cells(self) -> tuple[Keys, Keys, Floats]:
        """Each cell's row key, column key and value."""
        rows = np.repeat(self.rows, self.edges.counts())
        return rows, self.columns.keys.take(self.edges.indices), self.edges.all_weights()

    def pattern(self) -> "Sparse":
        """The same cells, all 1."""
        return Sparse(self.rows, Adjacency(self.edges.indptr, self.edges.indices), self.columns)

    def select(self, kept: Flags) -> "Sparse":
        """Only these cells."""
        if kept.all():
            return self
        indptr, indices, weights = self.edges.where(kept).arrays
        filled, used = np.diff(indptr) > 0, np.zeros(len(self.columns), np.bool_)
        used[indices] = True
        before = np.append(0, np.cumsum(used))
        edges = Adjacency(
            np.append(0, indptr[1:][filled]), before.astype(np.int32).take(indices), weights
        )
        columns = Ghosts(self.columns.keys[used], before[self.columns.bounds])
        return Sparse(self.rows[filled], edges, columns)

    def select_rows(self, kept: Flags) -> "Sparse":
        return self.select(np.repeat(kept, self.edges.counts()))

    def over(self, rows: Keys) -> "Sparse":
        """The matrix with exactly these sorted rows, of which some may then be empty."""
        if np.array_equal(rows, self.rows):
            return self
        shared = self.select_rows(find(rows, self.rows) >= 0)
        counts = at(shared.edges.counts(), find(shared.rows, rows))
        edges = Adjacency(np.append(0, np.cumsum(counts)), *shared.edges.arrays[1:])
        return Sparse(rows, edges, shared.columns)


def at(values: Array, places: Index, missing: Array | float = 0) -> Array:
    """`values[places]`, with `missing` wherever `find` gave -1."""
    found = np.empty((len(places), *values.shape[1:]), values.dtype)
    if len(values):
        values.take(places, axis=0, out=found, mode="clip")
    found[places < 0] = missing
    return found
