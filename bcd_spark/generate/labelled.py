"""A graph with planted classes, and features that hint at them."""

import numpy as np
import pyarrow as pa

from bcd_spark.generate.sampling import Population, distinct_pairs
from bcd_spark.generate.settings import LabelledSettings


def labelled(settings: LabelledSettings) -> dict[str, pa.Table]:
    rng = np.random.default_rng(settings.seed)
    nodes = Population.of(rng, settings.nodes, settings.classes)
    src = nodes.draw(rng, settings.edges)
    wanted = (nodes.group[src] + settings.opposites) % settings.classes
    dst = nodes.draw_from(rng, wanted, settings.mixing)
    src, dst = distinct_pairs(rng, *np.sort([src, dst], axis=0)[:, src != dst])
    everyone = pa.table({"node": nodes.ids, "label": nodes.group}).take(
        rng.permutation(len(nodes.ids))
    )
    known = max(1, round(settings.known * settings.nodes))
    tables = {
        "edges": pa.table({"src": nodes.ids[src], "dst": nodes.ids[dst]}),
        "labels": everyone.slice(0, known),
        "truth": everyone.slice(known),
    }
    if width := settings.width:
        centres = rng.normal(0, width**-0.5, (settings.classes, width)).astype(np.float32)
        values = centres[nodes.group] + rng.standard_normal((settings.nodes, width), np.float32)
        features = pa.FixedSizeListArray.from_arrays(values.ravel(), width)
        tables["features"] = pa.table({"node": nodes.ids, "features": features})
    return tables
