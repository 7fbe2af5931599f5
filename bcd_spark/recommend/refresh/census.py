"""Records what tonight's input is: its sizes, a digest, and a sample for tomorrow to look for."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from bcd_spark.engine.blocks import Ghosts
from bcd_spark.engine.kernels import Keys
from bcd_spark.engine.keys import hashes, uniform, union
from bcd_spark.engine.steps import Out, Part, Runner, Shards
from bcd_spark.recommend.jobs import Evidence, Request
from bcd_spark.recommend.sparse import Sparse
from bcd_spark.run import Run
from bcd_spark.tables.ids import to_keys

# The share of pairs that are gone is then known to within about 0.1 points.
SAMPLE_PAIRS = 200_000


@dataclass(frozen=True, eq=False)
class Census:
    sizes: dict[str, int]  # rows, pairs, users, items and, with trust, links
    digest: str  # of all inputs, whatever the order of their rows and files
    sample: Shards  # a `Sparse` in each block


def take_census(run: Run, evidence: Evidence, request: Request) -> Census:
    ratings, trust, test = evidence.ratings, evidence.trust, evidence.test
    others = {"trust": trust and trust.matrix, "test": test and test.matrix, **request.limits}
    done = run.runner.step(
        _census, ratings.matrix, *others.values(), share=SAMPLE_PAIRS / ratings.count
    )
    sizes = {
        "rows": ratings.count + run.inputs["ratings"]["merged"],
        "pairs": ratings.count,
        "users": ratings.users,
        "items": run.runner.step(_count_items, done.items).total,
    }
    if trust:
        sizes["links"] = trust.direct
    sums = [(name, total % 2**64) for name, total in zip(["ratings", *others], done.total)]
    digest = hashlib.sha256(repr(sums).encode()).hexdigest()
    return Census(sizes, digest, done.sample)


def count_listed(runner: Runner, lists: Shards, seed: int) -> int:
    """How many items are in some list of this table."""
    return runner.step(_count_items, runner.step(_listed, lists, seed=seed).items).total


def _census(part: Part, ratings: Sparse, *others: Sparse | Keys | None, share: float) -> Out:
    sample = ratings.select(uniform(_pair_keys(ratings), 2) < share)
    return Out(
        tuple(map(_checksum, (ratings, *others))),
        sample=sample,
        items=ratings.columns.request(),
    )


def _pair_keys(matrix: Sparse) -> Keys:
    users = np.repeat(hashes(matrix.rows), matrix.edges.counts())
    return users ^ matrix.columns.keys.take(matrix.edges.indices)


def _checksum(table: Sparse | Keys | None) -> int:
    if table is None:
        return 0
    if isinstance(table, Sparse):
        values = table.edges.all_weights().astype(np.float32, copy=False)
        table = hashes(_pair_keys(table)) ^ values.view(np.int32)
    return int(hashes(table).sum())


def _listed(part: Part, lists: pa.Table, *, seed: int) -> Out:
    keys = to_keys(lists["item"].unique(), seed)[0]
    return Out(items=Ghosts.of(keys, part.blocks)[0].request())


def _count_items(part: Part, requests: list[Keys]) -> Out:
    return Out(len(union(*requests)))
