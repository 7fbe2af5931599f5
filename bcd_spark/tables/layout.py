"""Tells, from the first lines of a text file, where its rows start and what its columns are.

A line is left out only on evidence: it is a comment, a header, or stands above a header that names
the table's roles. Where the evidence points both ways, the user is asked.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bcd_spark.errors import InputError
from bcd_spark.tables.roles import TableSpec, plain_name, role_named
from bcd_spark.tables.separators import (
    SEPARATORS,
    find_separator,
    is_number,
    split,
    usual_width,
)

SAMPLE_LINES = 1000
# How far down, comments aside, a header is looked for.
_TITLE_LINES = 30
_COMMENT = re.compile(r"[#%]([#%\s]|$)|sep=.$")
_OTHER_FORMAT = re.compile(r"""[\[{]\s*(["{\[]|$)|%%MatrixMarket|<\?xml|(?i:<!doctype)""")
_TIME = re.compile(r"\d{9,19}(\.\d+)?|\d{4}-\d\d-\d\d.*")

Row = list[str]


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]  # "" where a column has none
    numeric: list[bool]
    header: bool
    above: list[str]  # the lines above the first row, the header among them
    chosen: Sequence[str] | None  # the user's choice of columns, as names
    note: str | None


def find_layout(
    sample: Sequence[str], spec: TableSpec, chosen: Sequence[str] | None, label: str
) -> Layout:
    lines = [line for line in sample if line.strip(' \t,;|"')]
    if lines and _OTHER_FORMAT.match(lines[0].strip()):
        raise InputError(
            f"{label} starts with {lines[0][:40]!r}, so it is neither Parquet nor delimited text. "
            "Convert it to one of those."
        )
    separator, start, header = _named_header(lines, spec, chosen) or _unnamed_start(
        lines, spec, chosen, label
    )
    rows = [split(line, separator) for line in lines[start:] if line not in lines[:start]]
    width = usual_width(rows)[0] if rows else len(header or ())
    rows = [row for row in rows if len(row) == width]
    filled = max((place + 1 for row in rows for place, cell in enumerate(row) if cell), default=0)
    if header is not None and len(header) >= filled:
        # A separator may end the rows and not the header, or the other way round.
        width = max(width, len(header)) if any(header[width:]) else width
        names = [*header, *[""] * width][:width]
    elif header is not None:
        raise InputError(
            f"{label} has {len(header)} names in its header, {lines[start - 1][:80]!r}, but "
            f"{filled} values in a row, {separator.join(rows[0])[:80]!r}. Name every column, "
            "and quote values that hold the separator."
        )
    else:
        names = _by_position(rows, filled, spec, chosen, label)
        chosen = chosen or names[: filled if spec.roles[-1].kind == "vector" else len(spec.roles)]
        names += [""] * (width - filled)
    if chosen is not None:
        places = {str(place + 1): name for place, name in enumerate(names)}
        chosen = [name if name in names else places.get(name.strip()) or name for name in chosen]
    numeric = [
        _mostly([is_number(row[place]) for row in rows if place < len(row) and row[place]])
        for place in range(width)
    ]
    titles = [line for line in lines[: max(0, start - 1)] if not _COMMENT.match(line)]
    note = None
    if header is None:
        note = f"{label} has no header, so its columns were taken by position."
    elif titles:
        note = f"{label}: left out {len(titles)} line(s) above the header, from {titles[0][:60]!r}."
    return Layout(separator, names, numeric, header is not None, lines[:start], chosen, note)


def _named_header(
    lines: Sequence[str], spec: TableSpec, chosen: Sequence[str] | None
) -> tuple[str, int, Row] | None:
    """The separator, the first row's place and the header, if a line names enough columns."""
    wanted = {plain_name(name) for name in chosen or () if name.strip() and not is_number(name)}
    enough = min(2, sum(role.required for role in spec.roles))
    plain = [place for place, line in enumerate(lines) if not _COMMENT.match(line)]
    # A comment just above the rows may be their header, and one name alone is weak evidence.
    first = plain[0] if plain else len(lines)
    for place in [*plain[: _TITLE_LINES if enough > 1 else 1], *[first - 1] * (first > 0)]:
        for separator in SEPARATORS:
            cells = split(lines[place].lstrip("#% "), separator)
            known = {role_named(spec, cell) for cell in cells} - {None}
            if max(len(known), len(wanted & set(map(plain_name, cells)))) < enough:
                continue
            below = [split(line, separator) for line in lines[place + 1 :]]
            width = usual_width(below)[0] if below else len(cells)
            # A sentence can hold the names too, but it will not be as wide as the rows.
            if width == len(cells) or (min(width, len(cells)) > 1 and separator != " "):
                return separator, place + 1, cells
    return None


def _unnamed_start(
    lines: Sequence[str], spec: TableSpec, chosen: Sequence[str] | None, label: str
) -> tuple[str, int, Row | None]:
    """As `_named_header`, judged by how the first line differs from the rest."""
    body = [line for line in lines if not _COMMENT.match(line)]
    if not body:
        raise InputError(f"{label} has no rows. Check the export that wrote it.")
    separator = find_separator(body, one_column=len(spec.roles) == 1)
    width = usual_width([split(line, separator) for line in body])[0]
    start = next(
        place
        for place, line in enumerate(lines)
        if not _COMMENT.match(line)
        and (line[0] not in "#%" or len(split(line, separator)) == width)
    )
    first, *rest = (split(line, separator) for line in lines[start:])
    rest = [row for row in rest if len(row) == width and row != first]
    if len(first) != width or (width > 2 and sum(map(bool, first)) == 1):
        raise InputError(
            f"{label} starts with {lines[start][:80]!r}, unlike the rows of {width} values below "
            f"it. If it is a title, remove it, or give the header's names as {spec.flag}-columns."
        )
    header = _is_header(first, rest, spec)
    if header is None and not any(name.strip().isdigit() for name in chosen or ()):
        count = len(spec.roles)
        raise InputError(
            f"{label} starts with {lines[start][:80]!r}, which could be a header or a row. Set "
            f"{spec.flag}-columns to names, such as {','.join(first[:count])}, if it is a header, "
            f"or to places, such as {','.join(map(str, range(1, min(width, count) + 1)))}, if not."
        )
    return separator, start + bool(header), first if header else None


def _is_header(first: Row, rest: Sequence[Row], spec: TableSpec) -> bool | None:
    columns = [(cell, [row[place] for row in rest]) for place, cell in enumerate(first)]
    named = any(role_named(spec, cell) for cell in first)
    if not first[0] and _counts_up(columns[0][1]):  # pandas leaves its index unnamed
        return True
    if named and len(first) > 2 and _counts_up(first[1:]):  # and numbers the columns of a matrix
        return True
    if any(map(is_number, first)) and not named:
        return False
    for cell, below in columns:
        if cell and not is_number(cell) and _mostly([is_number(value) for value in below]):
            return True
    if not any(map(_has_digit, first)) and any(
        _mostly([_has_digit(value) for value in below]) for _, below in columns
    ):
        return True
    alike = any(
        cell in below or (_has_digit(cell) and _shape(cell) in map(_shape, below))
        for cell, below in columns
    )
    return None if named == alike else named


def _by_position(
    rows: Sequence[Row], width: int, spec: TableSpec, chosen: Sequence[str] | None, label: str
) -> list[str]:
    """Names for columns that have none: the roles in order, or the places if the user gave any."""
    places = [str(place + 1) for place in range(width)]
    if any(name.strip().isdigit() for name in chosen or ()):
        return places
    roles = [role.name for role in spec.roles if role.kind != "vector"]
    columns = [[row[place] for row in rows] for place in range(width)]
    times = [all(map(_TIME.fullmatch, column)) for column in columns]
    doubt = None
    if chosen is not None or len(roles) < len(spec.roles):
        pass
    elif not all(times[len(roles) :]):
        doubt = f"has {width} columns"
    elif any(time and role.kind == "number" for role, time in zip(spec.roles, times)):
        doubt = "has times where a number belongs"
    elif width > 2 and spec.roles[1].kind == "id" and len(rows) > 3 and _counts_up(columns[0]):
        doubt = "its first column may be row numbers"
    if doubt:
        raise InputError(
            f"{label} has no header, and {doubt}: {' '.join(rows[0])[:80]!r}. Set "
            f"{spec.flag}-columns to the places of {','.join(roles)}, counted from 1."
        )
    return [*roles[:width], *places[len(roles) :]]


def _counts_up(column: Sequence[str]) -> bool:
    return list(column) == [str(number) for number in range(len(column))]


def _mostly(flags: Sequence[bool]) -> bool:
    return sum(flags) > 0.8 * len(flags)


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _shape(cell: str) -> str:
    """What ids of one scheme have in common: u1 and u25, or two hashes of one length."""
    return str(len(cell)) if len(cell) >= 10 else re.sub(r"\d+", "0", cell)
