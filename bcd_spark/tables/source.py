"""An input table that has been found, with its columns renamed to their roles."""

from dataclasses import dataclass
from typing import Any

from bcd_spark.tables.roles import Columns, Role, TableSpec


@dataclass(frozen=True)
class TextForm:
    """What the user says of delimited text, since a file cannot always show it."""

    encoding: str = "UTF-8"
    decimal: str | None = None


@dataclass(frozen=True, eq=False)
class Source:
    spec: TableSpec
    label: str  # how messages refer to it
    table: Any  # an Arrow table or a Spark DataFrame; a vector's plain columns are one struct
    columns: Columns
    rows: int
    size: int  # in bytes, roughly
    # Names, sizes and times. A run is resumed only if all of its inputs have them.
    files: list[tuple[str, int, int]] | None = None
    notes: tuple[str, ...] = ()  # what had to be inferred in order to read it

    @property
    def roles(self) -> tuple[Role, ...]:
        """The roles that have a column."""
        return tuple(role for role in self.spec.roles if role.name in self.columns)

    def describe(self, role: str) -> str:
        return f"column {', '.join(self.columns[role])!r} of {self.label}"
