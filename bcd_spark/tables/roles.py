"""What a job's tables must hold, and which of a user's columns play those roles."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from bcd_spark.errors import InputError
from bcd_spark.options import flag


@dataclass(frozen=True)
class Role:
    """A column. Ids and labels arrive in the blocks as keys, numbers and times as float64."""

    name: str
    kind: Literal["id", "label", "number", "time", "vector"] = "id"
    aliases: tuple[str, ...] = ()
    required: bool = True
    least: float | None = None
    zero_is_absent: bool = False  # a row with 0 here is dropped
    # A lone numeric column under another name may be this one, so ignoring it is an error.
    guarded: bool = False
    positional: bool = True  # if not, --TABLE-columns skips it and its name alone finds it


@dataclass(frozen=True)
class TableSpec:
    """An input table: `--NAME`, `--NAME-columns` and `--NAME-where`."""

    name: str
    roles: tuple[Role, ...]
    help: str
    required: bool = True

    @property
    def flag(self) -> str:
        return flag(self.name)


SRC = Role(
    "src", aliases=("source", "from", "srcid", "sourceid", "fromnodeid", "truster", "trustor")
)
DST = Role(
    "dst",
    aliases=("target", "to", "dest", "destination", "dstid", "targetid", "tonodeid", "trustee"),
)
WEIGHT = Role(
    "weight", "number", ("weights",), required=False, least=0, zero_is_absent=True, guarded=True
)
USER = Role("user", aliases=("userid", "uid", "customer", "customerid"))
ITEM = Role("item", aliases=("itemid", "iid", "movie", "movieid", "product", "productid"))
RATING = Role("rating", "number", ("ratings", "stars", "score"), required=False, guarded=True)
TIMESTAMP = Role("timestamp", "time", ("time", "ts", "date", "datetime"), required=False)
NODE = Role("node", aliases=("id", "nodeid", "vertex", "vertexid"))
LABEL = Role("label", "label", ("class", "category"))

EDGES = TableSpec("edges", (SRC, DST, WEIGHT), "The graph")
TRUTH = TableSpec("truth", (NODE, LABEL), "Known labels, used only to score the result", False)

CATALOG = "table:"  # marks an input as a table in the catalog

# A role's column, or for a vector its several plain columns.
Columns = dict[str, list[str]]

_PANDAS_INDEX = re.compile(r"__index_level_\d+__|Unnamed: 0|")


def match_columns(
    spec: TableSpec,
    present: Sequence[tuple[str, bool]],
    chosen: Sequence[str] | None,
    label: str,
    partitions: Collection[str] = (),
) -> Columns:
    """Give each role its column. `present` has every column's name, and whether it is a number."""
    numeric = dict(present)
    for name, count in Counter(name for name, _ in present).items():
        if name and count > 1:
            raise InputError(f"{label} has two columns called {name!r}. Rename or drop one.")
    # An index or a partition key has no role unless its name, or the user, gives it one.
    names = [
        name
        for name in numeric
        if not _PANDAS_INDEX.fullmatch(name.strip())
        and (name not in partitions or role_named(spec, name))
    ]

    def refuse(problem: str) -> InputError:
        roles = ",".join(role.name for role in spec.roles if role.positional)
        return InputError(
            f"{label}: {problem}. Its columns are: {', '.join(numeric) or 'none'}. "
            f"Set {spec.flag}-columns to those that hold {roles}, in that order; "
            "roles left out are unused."
        )

    def look_up(wanted: str, among: Sequence[str]) -> list[str]:
        found = [name for name in among if plain_name(name) == plain_name(wanted)]
        if len(found) > 1 and not (chosen and wanted in found):
            raise refuse(f"{' and '.join(map(repr, found))} could each be {wanted!r}")
        return [wanted] if wanted in found else found

    columns: Columns = {}
    if chosen is not None:
        roles = [role for role in spec.roles if role.positional]
        roles += [roles[-1]] * len(chosen) * (roles[-1].kind == "vector")
        if len(chosen) > len(roles):
            raise refuse(f"{spec.flag}-columns names {len(chosen)} columns")
        for role, wanted in zip(roles, chosen):
            if wanted.strip():
                if not (found := look_up(wanted, list(numeric))):
                    raise refuse(f"there is no column {wanted!r}")
                columns.setdefault(role.name, []).extend(found)
        for role in spec.roles:
            if not role.positional and (found := look_up(role.name, _unused(names, columns))):
                columns[role.name] = found
    else:
        for role in spec.roles:
            free = _unused(names, columns)
            found = look_up(role.name, free) or [n for a in role.aliases for n in look_up(a, free)]
            if len(found) > 1:
                raise refuse(f"{' and '.join(map(repr, found))} could each be {role.name!r}")
            if found:
                columns[role.name] = found
        _fill_in(spec, names, numeric, columns)
        spare = [name for name in _unused(names, columns) if numeric[name] and not _is_time(name)]
        for role in spec.roles:
            complete = all(role.name in columns for role in spec.roles if role.required)
            if complete and role.guarded and role.name not in columns and len(spare) == 1:
                raise refuse(f"the numeric column {spare[0]!r} may or may not be the {role.name}")
    if missing := [role.name for role in spec.roles if role.required and role.name not in columns]:
        raise refuse(f"no column was found for {' and '.join(missing)}")
    return {role.name: columns[role.name] for role in spec.roles if role.name in columns}


def role_named(spec: TableSpec, name: str) -> str | None:
    """The role that a column of this name would play."""
    plain = plain_name(name)
    found = (role.name for role in spec.roles if plain in (plain_name(role.name), *role.aliases))
    return next(found, None)


def _fill_in(
    spec: TableSpec, names: list[str], numeric: Mapping[str, bool], columns: Columns
) -> None:
    """Place the columns whose role is plain without a name."""
    required = [role for role in spec.roles if role.required]
    unplaced = [role for role in required if role.name not in columns]
    free = _unused(names, columns)
    if len(names) == len(required) <= 2 and len(free) == len(unplaced):
        columns.update((role.name, [name]) for role, name in zip(unplaced, free))
    elif [role.kind for role in unplaced] == ["vector"] and free and all(map(numeric.get, free)):
        columns[unplaced[0].name] = free


def _unused(names: list[str], columns: Columns) -> list[str]:
    used = {name for found in columns.values() for name in found}
    return [name for name in names if name not in used]


def _is_time(name: str) -> bool:
    return plain_name(name) in (TIMESTAMP.name, *TIMESTAMP.aliases)


def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()
