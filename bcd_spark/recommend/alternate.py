"""Fits the factors by turns: all users, then all items and trustees.

Ratings R and trust S share the user factors U. A row is its factors and two more lanes,

    user [U, bias, 1]      item [V, 1, bias]      trustee [Z, 0, bias]

so that one inner product gives a cell's whole score. A sweep is two supersteps. Rows stay in their
blocks and travel only as ghosts; the driver sees their Gram matrices and the loss.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import log

import numpy as np

from bcd_spark.engine.blocks import Adjacency, Flipped, Route, flip, unflip
from bcd_spark.engine.kernels import Floats, Keys
from bcd_spark.engine.keys import hashes, uniform
from bcd_spark.engine.rows import join
from bcd_spark.engine.steps import Done, Out, Part, Runner, Shards
from bcd_spark.linalg.vectors import as_vectors
from bcd_spark.recommend.model import Factors, Form, Model
from bcd_spark.recommend.ratings import Ratings, Scale
from bcd_spark.recommend.settings import TrainSettings
from bcd_spark.recommend.solver import IDENTITY, LOGISTIC, RANKING, Cells, Loss, solve_rows
from bcd_spark.recommend.sparse import Sparse

ITERATIONS = 30
TOLERANCE = 1e-3
START_LENGTH = 0.3  # of a random item or trustee vector
USER_BIAS, COLUMN_BIAS = -2, -1


@dataclass(frozen=True, eq=False)
class Side:
    """One table's cells in a block, by user or by column, and the route to those who need them."""

    keys: Keys
    edges: Adjacency
    route: Route


@dataclass(frozen=True, eq=False)
class Layout:
    """The ratings, and the trust if it is used, held both ways. Any number of fits can share it."""

    users: Shards  # a `Side` for each table
    columns: Shards
    means: list[float]  # of each table's values, on [0, 1]
    scale: Scale


@dataclass(frozen=True, eq=False)
class Fit:
    model: Model
    losses: list[float]  # one for each sweep, taken halfway through it
    converged: bool


@dataclass(frozen=True, eq=False)
class Problem:
    """The constants of the objective. Lists have an entry for each table."""

    form: int
    losses: list[Loss]
    user_penalty: Floats  # the regularisation of each lane
    column_penalties: list[Floats]
    user_free: Floats  # 1 for the lanes to fit
    column_free: Floats

    @staticmethod
    def of(settings: TrainSettings, means: list[float]) -> "Problem":
        """The settings must be complete, as `tuning.choose` leaves them."""
        rank, biases, weight = settings.rank or 0, settings.biases, settings.trust_weight or 0.0
        if settings.objective == "ranking":
            c = settings.confidence or 0.0
            form, losses = RANKING, [Loss(1, 0.25 * c, 0.75 * c), Loss(weight, 0, c)]
        else:
            form = LOGISTIC if settings.link == "logistic" else IDENTITY
            offsets = [_logit(mean) if form == LOGISTIC else mean for mean in means]
            losses = [Loss(scale, base * biases, 0) for scale, base in zip((1, weight), offsets)]

        def lanes(factors: float | None, bias: float | None, place: int) -> Floats:
            values = np.append(np.full(rank, settings.reg if factors is None else factors), (0, 0))
            values[place] = bias or 0
            return values

        columns = settings.reg_items, settings.reg_trustees
        return Problem(
            form,
            losses[: len(means)],
            lanes(settings.reg_users, settings.reg_biases, USER_BIAS),
            [lanes(reg, settings.reg_biases, COLUMN_BIAS) for reg in columns[: len(means)]],
            lanes(1, biases and form != RANKING, USER_BIAS),
            lanes(1, biases, COLUMN_BIAS),
        )

    def unobserved(self, table: int, gram: Floats) -> Floats:
        """The quadratic form that counts all of a table's cells as zeros, from the other side's."""
        return gram * (self.losses[table].scale if self.form == RANKING else 0)


def lay_out(runner: Runner, ratings: Ratings, trust: Shards | None) -> Layout:
    """Only users with ratings are fitted, so the trust of the others is left out."""
    matrices = [ratings.matrix] if trust is None else [ratings.matrix, trust]
    users = runner.step(_by_user, *matrices, scale=ratings.scale)
    columns = runner.step(_by_column, *(users.outputs[f"flipped{t}"] for t in range(len(matrices))))
    means = [float(total / max(count, 1)) for total, count in users.total]
    return Layout(users.sides, columns.sides, means, ratings.scale)


def alternate(
    runner: Runner,
    layout: Layout,
    settings: TrainSettings,
    start: Model | None = None,
    progress: Callable[[str, int, int], None] | None = None,
) -> Fit:
    """Sweep from random factors, or from those of `start`, until the loss settles."""
    problem, tables = Problem.of(settings, layout.means), range(len(layout.means))
    most = settings.iterations or ITERATIONS
    tolerance = TOLERANCE if settings.tolerance is None else settings.tolerance
    known = (start.users, start.items, start.trustees) if start else (None, None, None)
    columns = runner.step(
        _start_columns, layout.columns, *known[1:], rank=settings.rank, seed=settings.seed
    )
    losses: list[float] = []
    user_rows, converged = known[0], False
    while len(losses) < most and not converged:
        _, grams = columns.total
        zeros = sum(problem.unobserved(table, grams[table]) for table in tables)
        inputs = layout.users, user_rows, *_mail(columns)
        users = runner.step(_move_users, *inputs, zeros=zeros, problem=problem)
        user_rows, gram = users.rows, users.total
        inputs = layout.columns, columns.rows, *_mail(users)
        columns = runner.step(_move_columns, *inputs, gram=gram, problem=problem)

        penalties = [problem.user_penalty, *problem.column_penalties]
        penalty = sum(lanes @ g.diagonal() for lanes, g in zip(penalties, [gram, *grams]))
        losses.append(float(columns.total[0] + (penalty + np.vdot(gram, zeros)) / 2))
        if len(losses) > 1 and tolerance:
            converged = abs(losses[-2] - losses[-1]) <= tolerance * abs(losses[-2])
        if progress:
            progress(f"Sweep {len(losses)}: loss {losses[-1]:.6g}", len(losses), most)

    done = runner.step(_finish, layout.users, user_rows, layout.columns, columns.rows)
    # The constant lane makes the Gram matrix's last row the sum of all users.
    average = gram[COLUMN_BIAS, :USER_BIAS] / gram[COLUMN_BIAS, COLUMN_BIAS]
    form = Form(
        settings.objective,
        "logistic" if problem.form == LOGISTIC else "identity",
        layout.scale,
        layout.means[0],
        0.0 if problem.form == RANKING else problem.losses[0].base,
        (np.zeros_like(average) if settings.biases else average).tolist(),
    )
    return Fit(Model(form, **done.outputs), losses, converged)


def _logit(mean: float) -> float:
    mean = min(max(mean, 0.01), 0.99)
    return log(mean / (1 - mean))


def _mail(done: Done) -> list[Shards]:
    return [shards for name, shards in done.outputs.items() if name.startswith("mail")]


def _by_user(part: Part, ratings: Sparse, trust: Sparse | None = None, *, scale: Scale) -> Out:
    unit = scale.to_unit(ratings.edges.all_weights())
    tables = [replace(ratings, edges=ratings.edges.weighted(unit))]
    if trust is not None:
        trust = trust.over(ratings.rows)
        tables.append(replace(trust, edges=trust.edges.weighted(trust.edges.weights.astype("f4"))))
    sides, flipped, sums = [], {}, []
    for number, table in enumerate(tables):
        flipped[f"flipped{number}"], route = flip(table.rows, table.edges, table.columns)
        sides.append(Side(table.rows, table.edges, route))
        sums.append((table.edges.all_weights().sum(dtype=np.float64), len(table.edges.indices)))
    return Out(tuple(sums), sides=sides, **flipped)


def _by_column(part: Part, *inboxes: list[Flipped]) -> Out:
    return Out(sides=[Side(keys, edges, route) for keys, edges, _, route in map(unflip, inboxes)])


def _start_columns(
    part: Part, sides: list[Side], *known: Factors | None, rank: int, seed: int
) -> Out:
    tables = []
    for table, (side, earlier) in enumerate(zip(sides, known)):
        lanes = (hashes(side.keys, seed, table)[:, None] + np.arange(rank)).ravel()
        rows = np.zeros((len(side.keys), rank + 2), np.float32)
        rows[:, :rank] = (
            (uniform(lanes) - 0.5).reshape(-1, rank) * START_LENGTH * (12 / rank) ** 0.5
        )
        rows[:, USER_BIAS] = table == 0
        if earlier is not None:
            # New rows start small beside the fitted ones. A lane that is zero in every row would
            # stay zero, so the old rows get a trace of noise too.
            earlier = earlier.of(side.keys)
            rows[:, :rank] = earlier.vectors + 0.001 * rows[:, :rank]
            rows[:, COLUMN_BIAS] = earlier.biases
        tables.append(rows)
    return _send_columns(sides, tables, 0.0)


def _move_users(
    part: Part,
    sides: list[Side],
    rows: Floats | Factors | None,
    *inboxes: list[Floats],
    zeros: Floats,
    problem: Problem,
) -> Out:
    """On the first sweep, `rows` is None or an earlier model's users."""
    if not isinstance(rows, np.ndarray):
        known = (rows or Factors.none(len(zeros) - 2)).of(sides[0].keys)
        rows = np.column_stack([known.vectors, known.biases, np.ones_like(known.biases)])
    tables = [_cells(*table) for table in zip(sides, inboxes, problem.losses)]
    quadratic = zeros + np.diag(problem.user_penalty)
    rows, _ = solve_rows(part, rows, tables, quadratic, problem.user_free, problem.form)
    mail = {f"mail{table}": side.route.send(rows) for table, side in enumerate(sides)}
    return Out(_gram(rows), rows=rows, **mail)


def _move_columns(
    part: Part,
    sides: list[Side],
    tables: list[Floats],
    *inboxes: list[Floats],
    gram: Floats,
    problem: Problem,
) -> Out:
    moved, total = [], 0.0
    for table, rows in enumerate(tables):
        cells = _cells(sides[table], inboxes[table], problem.losses[table])
        quadratic = problem.unobserved(table, gram) + np.diag(problem.column_penalties[table])
        rows, loss = solve_rows(part, rows, [cells], quadratic, problem.column_free, problem.form)
        moved.append(rows)
        total += loss
    return _send_columns(sides, moved, total)


def _send_columns(sides: list[Side], tables: list[Floats], loss: float) -> Out:
    mail = {f"mail{t}": side.route.send(rows) for t, (side, rows) in enumerate(zip(sides, tables))}
    return Out((loss, tuple(map(_gram, tables))), rows=tables, **mail)


def _cells(side: Side, inbox: list[Floats], loss: Loss) -> Cells:
    return Cells(*side.edges.arrays, as_vectors(join(inbox)), loss)


def _gram(rows: Floats) -> Floats:
    """rows' rows, in pieces short enough for float32 sums to stay accurate."""
    pieces = np.array_split(rows, 1 + len(rows) // 16384)
    return sum((piece.T @ piece for piece in pieces), np.zeros((rows.shape[1],) * 2))


def _finish(
    part: Part, users: list[Side], user_rows: Floats, columns: list[Side], tables: list[Floats]
) -> Out:
    def factors(side: Side, rows: Floats, bias: int) -> Factors:
        counts = side.edges.counts().astype(np.int32)
        vectors = rows[:, :USER_BIAS].copy()
        return Factors(side.keys, vectors, rows[:, bias].copy(), counts, np.zeros_like(counts))

    fitted = (factors(side, rows, COLUMN_BIAS) for side, rows in zip(columns, tables))
    return Out(
        users=factors(users[0], user_rows, USER_BIAS), **dict(zip(("items", "trustees"), fitted))
    )
