"""Sums values by key across blocks, and returns each sum to the blocks that asked.

    question, asked = ask(keys, values, part.blocks)    # in one step
    answers = runner.step(answer, asked).answers        # a step of its own
    sums = join(answers)[question.places]               # in the next

No block, and not the driver, sees more keys than its share.
"""

from dataclasses import dataclass

import numpy as np

from bcd_spark.engine.blocks import Ghosts, Route
from bcd_spark.engine.kernels import Array, Floats, Index, Keys, kernel
from bcd_spark.engine.keys import distinct, frozen
from bcd_spark.engine.rows import join
from bcd_spark.engine.steps import Out, Outbox, Part

Asked = list[tuple[Keys, Floats]]


@dataclass(frozen=True, eq=False)
class Question:
    keys: Keys  # distinct, in the order of the answers
    places: Index  # where each key that was asked about stands among them


def ask(keys: Keys, values: Floats, blocks: int) -> tuple[Question, Outbox]:
    """`values` has a row for each of the first keys. Any further keys only ask."""
    table, places = Ghosts.of(keys, blocks)
    sums = table.send(add_rows(places[: len(values)], values, len(table)))
    outbox = Outbox({owner: (wanted, sums[owner]) for owner, wanted in table.request().items()})
    return Question(table.keys, places), outbox


def add_asked(asked: Asked) -> tuple[Keys, Floats, Route]:
    """The keys that this block owns, their sums, and the route back to those who asked."""
    keys, places = distinct(join([keys for keys, _ in asked]))
    bounds = np.cumsum([len(keys) for keys, _ in asked])
    sums = add_rows(places, join([values for _, values in asked]), len(keys))
    return keys, sums, Route(np.split(places, bounds[:-1]))


def answer(part: Part, asked: Asked) -> Out:
    _, sums, route = add_asked(asked)
    return Out(answers=route.send(sums))


def add_rows(places: Array, values: Floats, count: int) -> Floats:
    """Row p of the result is the sum of the rows of `values` whose place is p."""
    sums = np.zeros((count, values.shape[1]))
    _add_rows(frozen(places, np.int32), frozen(values, np.float64), sums)
    return sums


@kernel
def _add_rows(places: Index, values: Floats, sums: Floats) -> None:
    for i in range(len(places)):
        for column in range(values.shape[1]):
            sums[places[i], column] += values[i, column]


def share_out(values: Floats, blocks: int) -> Outbox:
    """Address a slice of a large statistic to each block, for `add_shares` to sum."""
    return Outbox(enumerate(np.array_split(values, blocks)))


def add_shares(part: Part, inbox: list[Floats]) -> Out:
    """Concatenated, the stats are the sum. So the driver holds one copy and not one per block."""
    return Out(sum(inbox))


def count_pairs(left: Keys, right: Keys, values: Floats | None = None) -> tuple[Keys, Keys, Floats]:
    """The distinct pairs in order, with how often each occurs, or the sum of its values."""
    (lefts, rows), (rights, columns) = distinct(left), distinct(right)
    pairs, places = distinct(rows.astype(np.int64) * len(rights) + columns)
    sums = np.bincount(places, values, len(pairs)).astype(np.float64)
    return lefts.take(pairs // max(1, len(rights))), rights.take(pairs % max(1, len(rights))), sums
