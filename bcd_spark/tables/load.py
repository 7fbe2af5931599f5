"""Brings an input table into the blocks, and stops the job if its rows are bad."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from bcd_spark.engine.steps import Runner, Shards
from bcd_spark.errors import InputError
from bcd_spark.tables.checks import Address, Seen, Tally, check_chunk
from bcd_spark.tables.ids import Names, is_own_key, learn_names
from bcd_spark.tables.source import Source
from bcd_spark.tables.values import is_text


@dataclass(frozen=True, eq=False)
class IdColumn:
    """A column of ids or labels that has been read."""

    description: str
    seen: Seen
    spellings: Shards | None


@dataclass(frozen=True, eq=False)
class Loaded:
    """A checked table. Let go of it once the blocks are built, which frees its rows."""

    rows: Shards  # in each block, an inbox of `Rows` by role, in no fixed order
    count: int  # of those rows
    columns: dict[str, Seen]
    ids: dict[str, IdColumn]
    rejected: Shards
    rejected_count: int


def load(runner: Runner, source: Source, by: Address, seed: int, max_bad_rows: int) -> Loaded:
    done = runner.scan(
        check_chunk,
        source.table,
        table=source.spec.name,
        roles=source.roles,
        by=by,
        seed=seed,
        max_bad_rows=max_bad_rows,
    )
    tallies: list[Tally] = done.stats
    bad = count_bad_rows(source, tallies, max_bad_rows)
    columns = {name: _together([t.columns[name] for t in tallies]) for name in source.columns}
    ids = {
        role.name: IdColumn(
            source.describe(role.name), columns[role.name], done.outputs.get(f"names_{role.name}")
        )
        for role in source.roles
        if role.kind in ("id", "label")
    }
    return Loaded(done.rows, sum(t.kept for t in tallies), columns, ids, done.rejected, bad)


def count_bad_rows(source: Source, tallies: Sequence[Tally], max_bad_rows: int) -> int:
    """Stops the job if there are more than it may set aside."""
    bad = sum(problem.count for tally in tallies for problem in tally.problems)
    if bad > max_bad_rows:
        raise InputError(_complaint(source, tallies, bad - max_bad_rows))
    return bad


def names_of(runner: Runner, main: IdColumn, *others: IdColumn) -> Any:
    """A step's input that arrives as the `Names` of all these columns, which share their ids.

    The ids keep the main column's type, widened if it cannot hold those of the others.
    """
    kind = main.seen.prototype.type
    strangers = [column.seen for column in others if column.seen.prototype.type != kind]
    if not (is_text(kind) or all(_fits(seen, kind) for seen in strangers)):
        integers = all(seen.integers for seen in [main.seen, *strangers])
        kind = pa.int64() if integers else pa.string()
    spellings = [column.spellings for column in (main, *others) if column.spellings is not None]
    if not spellings or (is_own_key(kind) and all(c.seen.integers for c in (main, *others))):
        return Names.of_integers(kind)
    return runner.step(learn_names, *spellings, prototype=pa.array([], kind)).names


def require_shared(count: int, column: IdColumn, other: IdColumn) -> None:
    """Stop if two columns that should share ids have none, `count`, in common."""
    if not count:
        raise InputError(
            f"No id in {column.description} is also in {other.description}. "
            "Check that both tables use the same ids, and that the right columns were chosen."
        )


def _fits(seen: Seen, kind: pa.DataType) -> bool:
    if not (seen.integers and pa.types.is_integer(kind)):
        return seen.low > seen.high
    limits = np.iinfo(kind.to_pandas_dtype())
    return limits.min <= seen.low and seen.high <= limits.max


def _together(chunks: list[Seen]) -> Seen:
    return Seen(
        chunks[0].prototype,
        min(seen.low for seen in chunks),
        max(seen.high for seen in chunks),
        all(seen.integers for seen in chunks),
    )


def _complaint(source: Source, tallies: Sequence[Tally], excess: int) -> str:
    counts: Counter[tuple[str | None, str]] = Counter()
    examples: dict[tuple[str | None, str], str] = {}
    for problem in (problem for tally in tallies for problem in tally.problems):
        counts[problem.role, problem.reason] += problem.count
        examples.setdefault((problem.role, problem.reason), problem.example)
    found = "; ".join(
        (f"column {', '.join(source.columns[role])!r} is" if role else "the line")
        + f" {reason} in {count:,} row{'s' * (count > 1)}, e.g. ({examples[role, reason]})"
        for (role, reason), count in counts.items()
    )
    # A filter cannot judge a line that has no columns.
    filtered = f" leave them out with {source.spec.flag}-where," * all(role for role, _ in counts)
    return (
        f"{source.label}: {found}. Mend those rows,{filtered} "
        f"or set them aside by raising --max-bad-rows by {excess:,}."
    )
