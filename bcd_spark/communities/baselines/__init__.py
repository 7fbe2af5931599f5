"""The methods that the F-NMTF paper compares itself with. They run on the driver only.

Each is a plain function of a SciPy matrix X (rows x columns, not negative) that returns a
`Partition`. `BASELINES` lists them with the largest input that each accepts.
"""

from collections.abc import Callable
from dataclasses import dataclass

from bcd_spark.communities.baselines.factorisations import bnmtf, gnmf, nmf
from bcd_spark.communities.baselines.partition import Partition, refuse_above
from bcd_spark.communities.baselines.projection import guimera
from bcd_spark.limits import BASELINE_EDGES, PROJECTION_EDGES

__all__ = ["BASELINES", "Baseline", "Partition", "bnmtf", "gnmf", "guimera", "nmf"]


@dataclass(frozen=True)
class Baseline:
    """`fit(X, [row_neighbours, column_neighbours,] [count,] seed, iterations, tolerance)`."""

    fit: Callable[..., Partition]
    max_edges: int
    needs_count: bool = True
    needs_neighbours: bool = False

    def check_size(self, edges: int) -> None:
        """Refuse a graph that is too large. Call it before gathering the edges."""
        refuse_above(self.max_edges, edges, "edges", self.fit.__name__)


BASELINES = {
    "nmf": Baseline(nmf, BASELINE_EDGES),
    "gnmf": Baseline(gnmf, BASELINE_EDGES, needs_neighbours=True),
    "bnmtf": Baseline(bnmtf, BASELINE_EDGES),
    "guimera": Baseline(guimera, PROJECTION_EDGES, needs_count=False),
}
