"""A bipartite graph with planted communities."""

import numpy as np
import pyarrow as pa

from bcd_spark.generate.sampling import Population, distinct_pairs
from bcd_spark.generate.settings import PlantedSettings


def planted(settings: PlantedSettings) -> dict[str, pa.Table]:
    rng = np.random.default_rng(settings.seed)
    rows = Population.of(rng, settings.rows, settings.groups, settings.even)
    columns = Population.of(rng, settings.columns, settings.groups, settings.even)
    src = rows.draw(rng, settings.edges)
    src, dst = distinct_pairs(rng, src, columns.draw_from(rng, rows.group[src], settings.mixing))
    return {
        "edges": pa.table({"src": rows.ids[src], "dst": columns.ids[dst]}),
        "truth": pa.table({"node": rows.ids, "label": rows.group}),
    }
