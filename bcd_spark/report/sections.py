"""What a job can put in its report.

A job returns a list of these, and `page.render` draws them in that order. Each holds a summary
in plain lists, so the page costs the same at any input size. The bounds below are what a reader
can take in: past them the page draws the leading entries and says so, so put the largest first.
All strings are shown as text, never as markup.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

MAX_POINTS = 400  # of a curve; a longer one is thinned evenly
MAX_BARS = 60
MAX_HEAT_MAP_SIDE = 48
MAX_LISTING_ROWS = 50

Cell = str | int | float | bool | None


@dataclass(frozen=True)
class Section:
    """A heading, and one line that tells the reader what to look for."""

    title: str
    caption: str


@dataclass(frozen=True)
class Note(Section):
    """A remark that stands alone; the caption is its text. Warnings go to the top of the page."""

    warning: bool = False


@dataclass(frozen=True)
class Curve(Section):
    """Named lines over a shared x axis, such as {"loss": [9.1, 4.0, 3.2]}."""

    lines: Mapping[str, Sequence[float]]
    x: Sequence[float] | None = None  # 1, 2, 3, ... when not given
    x_label: str = "iteration"
    y_label: str = ""
    log_y: bool = False  # values of 0 or less are left out


@dataclass(frozen=True)
class Bars(Section):
    """One bar per label, such as sizes or a histogram. Several series are stacked."""

    labels: Sequence[Cell]
    series: Mapping[str, Sequence[float]]  # each as long as labels, and not negative
    x_label: str = ""
    y_label: str = ""


@dataclass(frozen=True)
class HeatMap(Section):
    """A matrix of values that are not negative, such as a block matrix or a confusion matrix."""

    rows: Sequence[Cell]
    columns: Sequence[Cell]
    values: Sequence[Sequence[float]]  # values[row][column]
    row_label: str = ""
    column_label: str = ""


@dataclass(frozen=True)
class Listing(Section):
    """A table. A cell that holds a list, such as a community's leading members, shows as tags."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Cell | Sequence[Cell]]]
