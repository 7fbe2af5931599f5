"""Checks every row of a table without keeping any, and estimates how many ids it has."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from bcd_spark.engine.kernels import Keys
from bcd_spark.engine.keys import distinct, hashes, union
from bcd_spark.engine.rows import Rows
from bcd_spark.engine.steps import Out, Outbox, Part, Runner
from bcd_spark.tables.checks import check_chunk
from bcd_spark.tables.load import count_bad_rows
from bcd_spark.tables.source import Source

# A count from the k smallest hashes is off by about 1 / sqrt(k): here 3%.
SKETCH = 1024


@dataclass(frozen=True)
class Survey:
    usable: int
    bad: int
    distinct: dict[str, int]  # for each role that is an id or a label


def survey(runner: Runner, source: Source, seed: int, max_bad_rows: int) -> Survey:
    done = runner.scan(
        _survey_chunk,
        source.table,
        table=source.spec.name,
        roles=source.roles,
        seed=seed,
        max_bad_rows=max_bad_rows,
    )
    tallies, sketches = zip(*done.stats)
    bad = count_bad_rows(source, tallies, max_bad_rows)
    counts = {role: _count(union(*(each[role] for each in sketches))) for role in sketches[0]}
    return Survey(sum(tally.kept for tally in tallies), bad, counts)


def _survey_chunk(part: Part, chunk: pa.Table, **checks: Any) -> Out:
    sketches = {}

    def sketch(rows: Rows, _blocks: int) -> Outbox:
        for role in checks["roles"]:
            if role.kind in ("id", "label"):
                sketches[role.name] = np.sort(hashes(distinct(rows[role.name])[0]))[:SKETCH]
        return Outbox()

    return Out((check_chunk(part, chunk, by=sketch, **checks).stats, sketches))


def _count(smallest: Keys) -> int:
    """(k - 1) / the k-th smallest hash, as a share of all 2^64 (Bar-Yossef et al. 2002)."""
    if len(smallest) < SKETCH:
        return len(smallest)
    return round((SKETCH - 1) / (int(smallest[SKETCH - 1]) / 2**64 + 0.5))
