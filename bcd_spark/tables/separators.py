"""Cuts the first lines of a text file into cells, and finds the separator that does so."""

import csv
import re
from collections import Counter
from collections.abc import Sequence

SPACES = " "  # any run of spaces and tabs
# The earlier ones are less likely to turn up inside a value.
SEPARATORS = ("\t", "::", ";", ",", "|", SPACES)

_NUMBER = re.compile(r"[+-]?(\d[\d.,\u00a0\u202f]*|\.\d+)([eE][+-]?\d+)?")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def split(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        line = line.replace("\t", " ").strip()
    elif len(separator) > 1:
        line, separator = line.replace(separator, "\t"), "\t"
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


def usual_width(rows: Sequence[Sequence[str]]) -> tuple[int, float]:
    """The commonest number of cells, the larger in a tie, and the share of rows that have it."""
    count, width = max((count, width) for width, count in Counter(map(len, rows)).items())
    return width, count / len(rows)


def find_separator(lines: Sequence[str], one_column: bool) -> str:
    """The separator that cuts most lines alike. With `one_column`, spaces belong to the value."""
    rows = {separator: [split(line, separator) for line in lines] for separator in SEPARATORS}
    widths = {separator: usual_width(cells) for separator, cells in rows.items()}
    shares = {separator: share for separator, (width, share) in widths.items() if width > 1}
    spaced = shares.pop(SPACES, 0) * (not one_column)
    best = max(shares, key=shares.__getitem__, default=None)
    if best is None or shares[best] < min(0.5, spaced):
        return SPACES if spaced else ","
    if spaced >= shares[best] and widths[SPACES][0] > widths[best][0]:
        # Numbers between a mixture of tabs and spaces, or decimal commas between spaces.
        cells = [cell for row in rows[SPACES] for cell in row if best == "\t" or best in cell]
        if all(is_number(cell) and cell[-1].isdigit() for cell in cells):
            return SPACES
    return best
