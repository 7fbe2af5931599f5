"""Fits the factors by turns: all users, then all items and trustees.

A sweep is two supersteps. Rows stay in their blocks and travel only as ghosts; the driver sees
their Gram matrices and the loss.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bcd_spark.engine.kernels import Floats
from bcd_spark.engine.keys import hashes, uniform
from bcd_spark.engine.rows import join
from bcd_spark.engine.steps import Done, Out, Part, Runner, Shards
from bcd_spark.engine.totals import add_shares, share_out
from bcd_spark.linalg.vectors import as_vectors
from bcd_spark.recommend.layout import Layout, Side
from bcd_spark.recommend.model import Factors, Form, Model
from bcd_spark.recommend.objective import COLUMN_BIAS, USER_BIAS, Problem
from bcd_spark.recommend.settings import TrainSettings
from bcd_spark.recommend.solver import LOGISTIC, RANKING, Cells, Loss, gram_of, solve_rows

ITERATIONS = 30
TOLERANCE = 1e-3
START_LENGTH = 0.3  # of a random item or trustee vector
# While factors grow out of a small start, the loss can stand almost still for some sweeps.
SETTLED_GROWTH = 1.1
DRIVER_GRAM_CELLS = 1 << 22  # from all blocks together; more are summed on the executors


@dataclass(frozen=True, eq=False)
class Fit:
    model: Model
    losses: list[float]  # one for each sweep, taken halfway through it
    converged: bool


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
    user_rows, size, converged = known[0], 0.0, False
    while len(losses) < most and not converged:
        grams = _grams(runner, columns, problem)
        zeros = sum(problem.unobserved(table, grams[table]) for table in tables)
        inputs = layout.users, user_rows, *_mail(columns)
        users = runner.step(_move_users, *inputs, zeros=zeros, problem=problem)
        user_rows, (gram,) = users.rows, _grams(runner, users, problem)
        inputs = layout.columns, columns.rows, users.mail
        columns = runner.step(_move_columns, *inputs, gram=gram, problem=problem)

        penalties = [problem.user_penalty, *problem.column_penalties]
        penalty = sum(lanes @ g.diagonal() for lanes, g in zip(penalties, [gram, *grams]))
        losses.append(float(columns.total[0] + (penalty + (gram * zeros).sum()) / 2))
        before, size = size, np.sqrt(np.square(gram[:USER_BIAS, :USER_BIAS]).sum())
        if tolerance and len(losses) > (1 if start else 3) and size <= SETTLED_GROWTH * before:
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


def _grams(runner: Runner, done: Done, problem: Problem) -> Floats:
    """The Gram matrix of each table of rows that a step moved."""
    if "shares" not in done.outputs:
        return done.total[1]
    width = len(problem.user_free)
    return np.concatenate(runner.step(add_shares, done.shares).stats).reshape(-1, width, width)


def _mail(done: Done) -> list[Shards]:
    return [shards for name, shards in done.outputs.items() if name.startswith("mail")]


def _start_columns(
    part: Part, sides: list[Side], *known: Factors | None, rank: int, seed: int
) -> Out:
    tables = []
    for table, (side, earlier) in enumerate(zip(sides, known)):
        lanes = (hashes(side.keys, seed, table)[:, None] + np.arange(rank)).ravel()
        rows = np.zeros((len(side.keys), rank + 2), np.float32)
        spread = START_LENGTH * (12 / rank) ** 0.5
        rows[:, :rank] = spread * (uniform(lanes) - 0.5).reshape(-1, rank)
        rows[:, USER_BIAS] = table == 0
        if earlier is not None:
            # New rows start small beside the fitted ones. A lane that is zero in every row would
            # stay zero, so the old rows get a trace of noise too.
            earlier = earlier.of(side.keys)
            rows[:, :rank] = earlier.vectors + 0.001 * rows[:, :rank]
            rows[:, COLUMN_BIAS] = earlier.biases
        tables.append(rows)
    return _send_columns(part, sides, tables, 0.0)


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
    tables = [_cells(*table) for table in zip(sides, map(join, inboxes), problem.losses)]
    quadratic = zeros + np.diag(problem.user_penalty)
    rows, _ = solve_rows(part, rows, tables, quadratic, problem.user_free, problem.form)
    return _with_grams(part, [rows], 0.0, rows=rows, mail=sides[0].route.send(rows))


def _move_columns(
    part: Part,
    sides: list[Side],
    tables: list[Floats],
    inbox: list[Floats],
    gram: Floats,
    problem: Problem,
) -> Out:
    users, moved, total = join(inbox), [], 0.0
    for table, rows in enumerate(tables):
        cells = _cells(sides[table], users, problem.losses[table])
        quadratic = problem.unobserved(table, gram) + np.diag(problem.column_penalties[table])
        rows, loss = solve_rows(part, rows, [cells], quadratic, problem.column_free, problem.form)
        moved.append(rows)
        total += loss
    return _send_columns(part, sides, moved, total)


def _send_columns(part: Part, sides: list[Side], tables: list[Floats], loss: float) -> Out:
    mail = {f"mail{t}": side.route.send(rows) for t, (side, rows) in enumerate(zip(sides, tables))}
    return _with_grams(part, tables, loss, rows=tables, **mail)


def _with_grams(part: Part, tables: list[Floats], loss: float, **outputs: Any) -> Out:
    grams = np.stack([gram_of(part, rows) for rows in tables])
    if grams.size * part.blocks <= DRIVER_GRAM_CELLS:
        return Out((loss, grams), **outputs)
    return Out((loss,), **outputs, shares=share_out(grams.ravel(), part.blocks))


def _cells(side: Side, neighbours: Floats, loss: Loss) -> Cells:
    return Cells(*side.edges.arrays, as_vectors(neighbours), loss)


def _finish(
    part: Part, users: list[Side], user_rows: Floats, columns: list[Side], tables: list[Floats]
) -> Out:
    def factors(side: Side, rows: Floats, bias: int) -> Factors:
        counts = side.edges.counts().astype(np.int32)
        vectors = rows[:, :USER_BIAS].copy()
        return Factors(side.keys, vectors, rows[:, bias].copy(), counts, np.zeros_like(counts))

    fitted = (factors(side, rows, COLUMN_BIAS) for side, rows in zip(columns, tables))
    named = dict(zip(("items", "trustees"), fitted))
    return Out(users=factors(users[0], user_rows, USER_BIAS), **named)
