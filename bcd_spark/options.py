"""Settings: frozen dataclasses whose fields are the Python keywords, the flags and the TOML keys.

This file and every settings class import nothing heavy, so that `--help` answers at once.
"""

import difflib
import math
import numbers
import os
import types
import typing
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

from bcd_spark import limits
from bcd_spark.errors import InputError


def option(
    default: Any,
    help: str,
    *,
    least: float | None = None,
    above: float | None = None,
    most: float | None = None,
    below: float | None = None,
) -> Any:
    """A field with its help text and its range."""
    bounds = {"at least": least, "above": above, "at most": most, "below": below}
    given = {word: bound for word, bound in bounds.items() if bound is not None}
    return field(default=default, metadata={"help": help, "bounds": given})


@dataclass(frozen=True)
class Option:
    """One field of a settings class."""

    name: str
    kind: Any  # bool, int, float, str, or a tuple of one of them
    choices: tuple[str, ...]
    optional: bool
    default: Any
    help: str
    bounds: Mapping[str, float]

    @property
    def flag(self) -> str:
        return flag(self.name)

    def check(self, value: Any) -> Any:
        """The value as its plain Python type, or an error that says what is allowed."""
        if value is None and self.optional:
            return None
        if typing.get_origin(self.kind) is tuple:
            return self._check_several(value)
        return self._check_one(value, self.kind)

    def _check_several(self, value: Any) -> tuple[Any, ...]:
        kind, *rest = typing.get_args(self.kind)
        if isinstance(value, str):
            try:
                value = [kind(part) for part in value.split(",")]
            except ValueError:
                raise self._error(value, "numbers with commas between them") from None
        if not isinstance(value, list | tuple) or not (
            rest == [...] or len(value) == 1 + len(rest)
        ):
            raise self._error(value, "a list" if rest == [...] else f"{1 + len(rest)} values")
        return tuple(self._check_one(part, kind) for part in value)

    def _check_one(self, value: Any, kind: type) -> Any:
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if self.choices and value not in self.choices:
            raise self._error(value, "one of " + ", ".join(self.choices))
        accepted, wording = _KINDS[kind]
        if not isinstance(value, accepted) or (kind is not bool and isinstance(value, bool)):
            raise self._error(value, wording)
        value = kind(value)
        if kind is float and not math.isfinite(value):
            raise self._error(value, "a finite number")
        if not all(_WITHIN[word](value, bound) for word, bound in self.bounds.items()):
            raise self._error(value, " and ".join(f"{w} {b:,}" for w, b in self.bounds.items()))
        return value

    def _error(self, value: Any, allowed: str) -> InputError:
        return InputError(f"{self.flag} is {value!r}, but must be {allowed}.")


_KINDS: dict[type, tuple[Any, str]] = {
    bool: (bool, "true or false"),
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
    str: (str, "text"),
}
_WITHIN = {
    "at least": lambda value, bound: value >= bound,
    "above": lambda value, bound: value > bound,
    "at most": lambda value, bound: value <= bound,
    "below": lambda value, bound: value < bound,
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def options_of(settings: type) -> tuple[Option, ...]:
    hints, found = typing.get_type_hints(settings), []
    for item in fields(settings):
        kind = hints[item.name]
        optional = typing.get_origin(kind) in (typing.Union, types.UnionType)
        kind = typing.get_args(kind)[0] if optional else kind
        choices = typing.get_args(kind) if typing.get_origin(kind) is Literal else ()
        kind = str if choices else kind
        found.append(Option(item.name, kind, choices, optional, item.default, **item.metadata))
    return tuple(found)


def reject_unknown(given: Iterable[str], known: Iterable[str], where: str) -> None:
    known = sorted(known)
    for name in given:
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=1, cutoff=0.4)
            hint = f"Did you mean {nearest[0]!r}?" if nearest else f"It has: {', '.join(known)}."
            raise InputError(f"{where} has no option {name!r}. {hint}")


@dataclass(frozen=True, kw_only=True)
class Checked:
    """Options that are checked once, when they are made. Later code trusts them."""

    def __post_init__(self) -> None:
        for item in options_of(type(self)):
            object.__setattr__(self, item.name, item.check(getattr(self, item.name)))

    @classmethod
    def pick(cls, given: Mapping[str, Any]) -> Self:
        """Build from those of the given values that are this class's own."""
        return cls(**{item.name: given[item.name] for item in fields(cls) if item.name in given})


@dataclass(frozen=True, kw_only=True)
class Settings(Checked):
    """What every job takes."""

    placement: Literal["auto", "cluster", "driver"] = option(
        "auto", "Where supersteps run. auto uses the driver for small inputs."
    )
    blocks: int | None = option(
        None,
        "How many blocks the graph is cut into. Default: from its size and the cores.",
        least=1,
        most=limits.BLOCKS,
    )
    seed: int = option(0, "Seed of every random choice.", least=0, below=2**63)
    iterations: int | None = option(None, "Most iterations. Default: the method's own.", least=1)
    tolerance: float | None = option(
        None,
        "Stop at a change this small; 0 runs every iteration. Default: the method's own.",
        least=0,
    )
    max_bad_rows: int = option(
        0, "Put up to this many bad rows in a 'rejected' table in place of stopping.", least=0
    )
    encoding: str = option("UTF-8", "The encoding of inputs that are delimited text.")
    decimal: Literal["point", "comma"] | None = option(
        None, "The decimal mark in delimited text. Default: the one that the file's numbers show."
    )
    scratch: str | None = option(None, "Where checkpoints go. Default: beside the output.")
    checkpoint_every: int = option(100, "Supersteps between checkpoints on Spark.", least=1)

    @property
    def node_bytes(self) -> int:
        """About what a superstep sends for one node. Only --dry-run's estimates use it."""
        return 16
