"""Sends rows to the blocks that own their keys. Rows are a dict of equally long columns."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from bcd_spark.engine.kernels import Array, Keys
from bcd_spark.engine.keys import group, owners
from bcd_spark.engine.steps import Outbox

Rows = dict[str, Any]  # each column is a NumPy array or an Arrow array


def take(rows: Rows, index: Array) -> Rows:
    """The rows at these places."""
    return {
        name: column.take(index, axis=0) if isinstance(column, np.ndarray) else column.take(index)
        for name, column in rows.items()
    }


def scatter(rows: Rows, keys: Keys, blocks: int) -> Outbox:
    """Address each row to the owner of its key. Every block gets a message, if an empty one."""
    if blocks == 1:
        return Outbox({0: rows})
    starts, order = group(owners(keys, blocks), blocks)
    return Outbox(enumerate(take(rows, order[start:stop]) for start, stop in pairwise(starts)))


def gather(inbox: Sequence[Rows]) -> Rows:
    """The rows of all messages, one after another."""
    return {name: join([rows[name] for rows in inbox]) for name in inbox[0]}


def join(columns: Sequence[Any]) -> Any:
    """Concatenate NumPy or Arrow arrays, without copying a lone one."""
    if len(columns) == 1:
        return columns[0]
    if isinstance(columns[0], np.ndarray):
        return np.concatenate(columns)
    return pa.concat_arrays(columns)
