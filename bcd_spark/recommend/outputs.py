"""Turns lists, predictions, ratings and trust into tables with the users' own ids."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from bcd_spark.engine.kernels import Flags, Floats, Keys
from bcd_spark.engine.keys import union
from bcd_spark.engine.rows import join
from bcd_spark.engine.steps import Out, Outbox, Part, Runner, Shards
from bcd_spark.recommend.lists import Listed, Lists
from bcd_spark.recommend.model import BASES, Factors, Form, Model, fetch
from bcd_spark.recommend.scores import ask_for_columns, predict_pairs
from bcd_spark.recommend.sparse import Sparse
from bcd_spark.recommend.trust import Trust
from bcd_spark.tables.ids import Names

KINDS = ("indirect", "direct")
TRUST_BINS = 20
SAMPLE_USERS, SAMPLE_ITEMS = 4, 10  # of each basis, and in each list


@dataclass(frozen=True)
class Served:
    bases: dict[str, int]  # how many users each basis served
    items: int  # how many are in some list
    samples: list[tuple[Any, str, list[Any]]]  # user, basis and leading items


def list_table(runner: Runner, listed: Listed, users: Any, items: Any) -> tuple[Shards, Served]:
    spelled = runner.step(_spell, items, listed.requests)
    done = runner.step(_list_table, listed.lists, users, spelled.ids)
    counts, samples = done.total
    samples.sort(key=lambda sample: sample[0])
    shown = [[row for _, row in samples if row[1] == basis][:SAMPLE_USERS] for basis in BASES]
    served = Served(dict(zip(BASES, counts.tolist())), spelled.total, [r for s in shown for r in s])
    return done.table, served


def prediction_table(
    runner: Runner, model: Model, pairs: Shards, users: Any, items: Any
) -> tuple[Shards, tuple[int, int]]:
    """The table, and how many of its rows there are, in all and cold. `pairs` holds counts."""
    requests = runner.step(ask_for_columns, pairs).requests
    factors, ids = fetch(runner, model.items, requests), runner.step(_spell, items, requests).ids
    done = runner.step(_prediction_table, pairs, model.users, factors, users, ids, form=model.form)
    return done.table, done.total


def trust_table(runner: Runner, trust: Trust, users: Any) -> tuple[Shards, dict[str, Floats]]:
    """The table, and a histogram of each kind's values."""
    ids = _column_ids(runner, trust.matrix, users)
    done = runner.step(_trust_table, trust.matrix, trust.is_direct, users, ids)
    return done.table, done.total


def rating_table(runner: Runner, ratings: Shards, users: Any, items: Any) -> Shards:
    return runner.step(_rating_table, ratings, users, _column_ids(runner, ratings, items)).table


def _column_ids(runner: Runner, matrix: Shards, names: Any) -> Shards:
    return runner.step(_spell, names, runner.step(ask_for_columns, matrix).requests).ids


def _spell(part: Part, names: Names, requests: list[Keys]) -> Out:
    return Out(len(union(*requests)), ids=Outbox(enumerate(map(names.spell, requests))))


def _list_table(part: Part, lists: Lists, names: Names, item_ids: list[pa.Array]) -> Out:
    users = names.spell(lists.users)
    table = pa.table(
        {
            "user": users.take(lists.rows),
            "rank": lists.ranks + 1,
            "item": join(item_ids).take(lists.items),
            "score": lists.scores,
            "basis": pa.array(BASES).take(lists.bases[lists.rows]),
        }
    )
    samples = []
    for number, basis in enumerate(BASES):
        for row in np.flatnonzero(lists.bases == number)[:SAMPLE_USERS]:
            start, stop = np.searchsorted(lists.rows, np.array([row, row + 1], np.int32))
            items = table["item"][start : min(stop, start + SAMPLE_ITEMS)].to_pylist()
            samples.append((lists.users[row], (str(users[row]), basis, list(map(str, items)))))
    return Out((np.bincount(lists.bases, minlength=len(BASES)), samples), table=table)


def _prediction_table(
    part: Part,
    pairs: Sparse,
    users: Factors,
    items: list[Factors],
    names: Names,
    item_ids: list[pa.Array],
    *,
    form: Form,
) -> Out:
    ratings, cold = predict_pairs(pairs, users, items, form)
    columns = {"rating": ratings, "cold": cold}
    table = pa.table(_ids(pairs, names, item_ids, ("user", "item")) | columns)
    if len(repeats := pairs.edges.weights.astype(np.int64)):
        table, cold = table.take(np.repeat(np.arange(len(cold)), repeats)), cold.repeat(repeats)
    return Out((len(cold), int(cold.sum())), table=table)


def _trust_table(
    part: Part, trust: Sparse, direct: Flags, names: Names, trustee_ids: list[pa.Array]
) -> Out:
    values, kinds = trust.edges.all_weights(), direct.astype(np.int8)
    columns = {"kind": pa.array(KINDS).take(kinds), "value": values}
    histograms = {
        kind: np.histogram(values[kinds == number], TRUST_BINS, (0, 1))[0]
        for number, kind in enumerate(KINDS)
    }
    return Out(
        histograms, table=pa.table(_ids(trust, names, trustee_ids, ("src", "dst")) | columns)
    )


def _rating_table(part: Part, ratings: Sparse, names: Names, item_ids: list[pa.Array]) -> Out:
    values = {"rating": ratings.edges.all_weights().astype(np.float32)}
    return Out(table=pa.table(_ids(ratings, names, item_ids, ("user", "item")) | values))


def _ids(
    matrix: Sparse, names: Names, column_ids: list[pa.Array], roles: tuple[str, str]
) -> dict[str, pa.Array]:
    rows = names.spell(matrix.rows).take(matrix.edges.sources())
    return dict(zip(roles, (rows, join(column_ids).take(matrix.edges.indices))))
