"""Checks a chunk of an input table, and turns its good rows into plain arrays."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bcd_spark.engine.kernels import Flags, Floats
from bcd_spark.engine.rows import Rows, scatter
from bcd_spark.engine.steps import Out, Outbox, Part
from bcd_spark.errors import InputError
from bcd_spark.tables.ids import to_keys
from bcd_spark.tables.roles import Role
from bcd_spark.tables.values import is_number, is_text, to_numbers, to_seconds
from bcd_spark.tables.vectors import unusable

# A role that names each row's block, or a function (rows, blocks) that addresses the rows itself.
Address = str | Callable[[Rows, int], Outbox]

# Text has these two more columns, which are null unless the line as a whole is bad.
FAULT, LINE = "_fault", "_line"
REJECTED = pa.schema([(name, pa.string()) for name in ("table", "column", "reason", "row")])


@dataclass(frozen=True)
class Problem:
    role: str | None  # None for a line of text as a whole
    reason: str
    count: int
    example: str


@dataclass(frozen=True)
class Seen:
    """What one column held."""

    prototype: pa.Array  # empty, and of the column's type
    low: float  # of the values, or of the keys
    high: float
    integers: bool  # whether every id is an integer or spells one


@dataclass(frozen=True)
class Tally:
    read: int
    kept: int
    problems: list[Problem]
    columns: dict[str, Seen]


def check_chunk(
    part: Part,
    chunk: pa.Table,
    *,
    table: str,
    roles: tuple[Role, ...],
    by: Address,
    seed: int,
    max_bad_rows: int,
) -> Out:
    """Send good rows to their blocks, spellings to their keys' owners, and bad rows aside."""
    columns = {role.name: _plain(chunk[role.name]) for role in roles}
    numbers = {role.name: _numbers(table, role, columns[role.name]) for role in roles}
    keep, problems = np.ones(chunk.num_rows, np.bool_), []
    rejected: list[tuple[str, str | None, str, str]] = []
    most_shown = max(1, max_bad_rows)
    for reason in (
        chunk[FAULT].drop_null().unique().to_pylist() if FAULT in chunk.schema.names else ()
    ):
        places = np.flatnonzero(pc.equal(chunk[FAULT], reason).fill_null(False))
        keep[places] = False
        shown = chunk[LINE].take(places[:most_shown]).to_pylist()
        problems.append(Problem(None, reason, len(places), repr(shown[0][:100])))
        rejected += [(table, None, f"the line {reason}", line) for line in shown]
    for role in roles:
        for reason, wrong in _faults(role, columns[role.name], numbers[role.name]):
            if len(places := np.flatnonzero(wrong & keep)):
                keep[places] = False
                shown = _describe(chunk.take(places[:most_shown]), roles)
                problems.append(Problem(role.name, reason, len(places), shown[0]))
                rejected += [(table, role.name, reason, row) for row in shown]
    for role in roles:
        if role.zero_is_absent:
            keep &= numbers[role.name] != 0

    rows: Rows = {}
    names, seen = {}, {}
    kept = int(np.count_nonzero(keep))
    for role in roles:
        column, values, integers = columns[role.name], numbers[role.name], True
        if values is not None:
            values = values if kept == len(keep) else values[keep]
        else:
            values = column if kept == len(keep) else column.filter(keep)
        if role.kind in ("id", "label"):
            values, spelled, integers = to_keys(values, seed)
            if spelled is not None:
                names[f"names_{role.name}"] = scatter(spelled, spelled["key"], part.blocks)
        rows[role.name] = values
        ranged = kept and role.kind != "vector"
        low, high = (values.min().item(), values.max().item()) if ranged else (np.inf, -np.inf)
        seen[role.name] = Seen(pa.array([], column.type), low, high, integers)
    aside = Outbox()
    if rejected:
        aside[part.index % part.blocks] = pa.table(list(zip(*rejected)), schema=REJECTED)
    mail = scatter(rows, rows[by], part.blocks) if isinstance(by, str) else by(rows, part.blocks)
    return Out(Tally(chunk.num_rows, kept, problems, seen), rows=mail, **names, rejected=aside)


def _plain(column: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_null(column.type):
        column = column.cast(pa.string())
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _numbers(table: str, role: Role, column: pa.Array) -> Floats | None:
    """A number or time column as float64, NaN where it cannot be read. Refuses unfit types."""
    kind = column.type
    if role.kind == "vector":
        return None
    plain = is_number(kind) or is_text(kind) or pa.types.is_boolean(kind)
    moment = pa.types.is_timestamp(kind) or pa.types.is_date(kind)
    if not (plain or (moment and role.kind != "number")):
        wanted = {"number": "a number", "time": "a timestamp"}.get(role.kind, "text or an integer")
        raise InputError(f"The {role.name} column of {table} has type {kind}. Cast it to {wanted}.")
    convert = {"number": to_numbers, "time": to_seconds}.get(role.kind)
    return convert(column) if convert else None


def _faults(role: Role, column: pa.Array, numbers: Floats | None) -> Iterator[tuple[str, Flags]]:
    def flags(mask: pa.Array) -> Flags:
        return mask.fill_null(False).to_numpy(zero_copy_only=False)

    if column.null_count:
        yield "null", flags(column.is_null())
    if numbers is not None:
        unread = np.isnan(numbers)
        if is_text(column.type) and role.kind == "number" and unread.any():
            marked = flags(pc.match_substring_regex(column, r"^[+-]?\d[\d.]*,[\d.,]+$"))
            yield "unclear (its comma may be a decimal or a thousands mark: see --decimal)", marked
        if is_text(column.type) and role.kind == "time" and unread.any():
            slashed = flags(pc.match_substring_regex(column, r"^\s*\d\d?[/-]\d\d?[/-]\d"))
            yield "unclear (the day or the month may come first: write YYYY-MM-DD)", slashed
        wanted = "a number" if role.kind == "number" else "an ISO 8601 or epoch time"
        yield f"not {wanted}" if is_text(column.type) else "NaN", unread
        yield "infinite", np.isinf(numbers)
        if role.least is not None:
            yield "negative" if role.least == 0 else f"below {role.least}", numbers < role.least
    elif role.kind == "vector":
        yield "partly null, NaN or infinite", unusable(column)
    elif pa.types.is_floating(column.type):
        yield "NaN or infinite", ~flags(pc.is_finite(column))


def _describe(rows: pa.Table, roles: tuple[Role, ...]) -> list[str]:
    shown = rows.select([role.name for role in roles if role.kind != "vector"]).to_pylist()
    return [", ".join(f"{name}={_show(value)}" for name, value in row.items()) for row in shown]


def _show(value: object) -> str:
    return "null" if value is None else repr(value) if isinstance(value, str) else str(value)
