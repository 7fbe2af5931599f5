"""A fitted model in the blocks, and its form as Parquet tables and JSON."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bcd_spark.engine.kernels import Array, Floats, Index, Keys
from bcd_spark.engine.keys import find
from bcd_spark.engine.rows import Rows, gather
from bcd_spark.engine.steps import Out, Outbox, Part, Runner, Shards
from bcd_spark.errors import InputError
from bcd_spark.options import flag
from bcd_spark.recommend.ratings import Scale
from bcd_spark.recommend.sparse import at
from bcd_spark.run import Run
from bcd_spark.tables.ids import Names
from bcd_spark.tables.load import IdColumn

FORMAT = 1
BASES = ("personal", "social", "popular")
PERSONAL, SOCIAL, POPULAR = range(3)


@dataclass(frozen=True, eq=False)
class Factors:
    """The users, items or trustees that one block owns, in key order."""

    keys: Keys
    vectors: Floats  # (n, rank)
    biases: Floats
    counts: Index  # the ratings or links that each was fitted to
    friends: Index  # for a user without ratings, the trusted users who placed them

    @staticmethod
    def none(rank: int) -> "Factors":
        vectors, counts = np.empty((0, rank), np.float32), np.empty(0, np.int32)
        return Factors(np.empty(0, np.int64), vectors, np.empty(0, np.float32), counts, counts)

    def of(self, keys: Keys, unknown: Floats | float = 0) -> "Factors":
        """The rows of these keys. One that has none gets the vector `unknown`, and zeros."""
        places = find(self.keys, keys)
        others = (at(column, places) for column in (self.biases, self.counts, self.friends))
        return Factors(keys, at(self.vectors, places, unknown), *others)

    @staticmethod
    def joined(pieces: list["Factors"]) -> "Factors":
        """One after another, and so no longer in key order."""
        return Factors(**gather([vars(piece) for piece in pieces]))

    def take(self, places: Array) -> "Factors":
        return Factors(*(column[places] for column in vars(self).values()))

    def bases(self) -> Index:
        """What each user's vector rests on, as a place in BASES."""
        return np.select([self.counts > 0, self.friends > 0], [PERSONAL, SOCIAL], POPULAR)


@dataclass(frozen=True)
class Form:
    """How to read the factors. The pair (u, i) scores offset + b_u + b_i + U_u.V_i."""

    objective: str
    link: str
    scale: Scale
    mean: float  # of the training ratings, on [0, 1]
    offset: float
    newcomer: list[float]  # the vector of a user of whom nothing is known

    @property
    def rank(self) -> int:
        return len(self.newcomer)

    def outcome(self, scores: Floats) -> Floats:
        """What users are shown for b_u + b_i + U_u.V_i: a rating, or for ranking the score."""
        scores = scores.astype(np.float64) + self.offset
        if self.objective == "ranking":
            return scores
        return self.scale.from_unit(
            (1 + np.tanh(scores / 2)) / 2 if self.link == "logistic" else scores
        )

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}

    @staticmethod
    def from_record(record: Mapping[str, Any], name: str) -> "Form":
        saved = dict(record.get("model", {}))
        if (version := saved.pop("format", None)) != FORMAT:
            raise InputError(
                f"{flag(name)} has model format {version}, and this release reads format "
                f"{FORMAT}. Train it again, or use the release that wrote it."
            )
        return Form(scale=Scale(**saved.pop("scale")), **saved)


@dataclass(frozen=True, eq=False)
class Model:
    form: Form
    users: Shards  # `Factors` in each block
    items: Shards
    trustees: Shards | None = None
    ids: dict[str, IdColumn] = field(default_factory=dict)  # by table, if it was read from tables


def fetch(runner: Runner, factors: Shards, requests: Shards) -> Shards:
    """Answer `Ghosts.request` with an inbox of `Factors`, all zeros for an unknown key."""
    return runner.step(_answer, factors, requests).inbox


def _answer(part: Part, factors: Factors, requests: list[Keys]) -> Out:
    return Out(inbox=Outbox(enumerate(map(factors.of, requests))))


def read_model(run: Run, name: str) -> Model:
    """Load the earlier run called `name`."""
    form, blocks, ids = Form.from_record(run.earlier[name], name), {}, {}
    for table, role in (("users", "user"), ("items", "item"), ("trustees", "user")):
        source = run.sources.get(f"{name}.{table}")
        if source is not None and (source.rows or table != "trustees"):
            loaded = run.load(f"{name}.{table}", role)
            read = run.runner.step(
                _read, loaded.rows, role=role, rank=form.rank, label=source.label
            )
            blocks[table], ids[table] = read.factors, loaded.ids[role]
    return Model(form, **blocks, ids=ids)


def _read(part: Part, inbox: list[Rows], *, role: str, rank: int, label: str) -> Out:
    rows = gather(inbox)
    lengths = pc.list_value_length(rows["factors"]).to_numpy()
    lanes = rows["factors"].flatten().to_numpy(zero_copy_only=False).astype(np.float32, copy=False)
    order = np.argsort(rows[role])
    if (lengths != rank).any() or not np.diff(rows[role][order]).all():
        raise InputError(
            f"{label} is damaged: each {role} must have one row, of {rank} factors. "
            "Train the model again."
        )
    counts, friends = rows["count"], rows.get("friends", np.zeros(len(order)))
    columns = rows["bias"].astype(np.float32), counts.astype(np.int32), friends.astype(np.int32)
    return Out(factors=Factors(rows[role], lanes.reshape(-1, rank), *columns).take(order))


def model_tables(runner: Runner, model: Model, users: Any, items: Any) -> dict[str, Shards]:
    """The tables `users`, `items` and `trustees`, given the two kinds of id from `names_of`."""
    return runner.step(_tables, model.users, model.items, model.trustees, users, items).outputs


def _tables(
    part: Part,
    users: Factors,
    items: Factors,
    trustees: Factors | None,
    user_names: Names,
    item_names: Names,
) -> Out:
    def table(factors: Factors, role: str, names: Names, **more: Any) -> pa.Table:
        vectors = pa.FixedSizeListArray.from_arrays(factors.vectors.ravel(), rank)
        columns = {"factors": vectors, "bias": factors.biases, "count": factors.counts}
        return pa.table({role: names.spell(factors.keys), **columns, **more})

    rank = users.vectors.shape[1]
    basis = pa.array(BASES).take(users.bases())
    return Out(
        users=table(users, "user", user_names, friends=users.friends, basis=basis),
        items=table(items, "item", item_names),
        trustees=table(trustees or Factors.none(rank), "user", user_names),
    )
