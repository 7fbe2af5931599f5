"""The row solver: one Gauss-Newton step on every row of one side, the other side held still.

Row x meets a neighbour's vector v in each of its cells, and minimises

    1/2 x'Qx + sum over its cells of loss(x.v)

Q holds the regularisation and, for ranking, the Gram matrix that stands for all the cells that
were not observed (Hu, Koren and Volinsky, 2008). A cell whose value is r in [0, 1] costs

    RANKING    scale/2 * ((1 + base + slope r) (1 - x.v)^2 - (x.v)^2)
    IDENTITY   scale/2 * (r - base - x.v)^2
    LOGISTIC   scale/2 * (r - g(base + x.v))^2,   g(z) = 1 / (1 + exp(-z))

The step solves (Q + sum w v v') step = -gradient by a few conjugate-gradient iterations with a
diagonal preconditioner, so the matrix is never formed. Lanes that are not `free` never move,
which is how a constant 1 can face the other side's bias.
"""

from typing import Any, NamedTuple

import numpy as np

from bcd_spark.engine.kernels import Floats, Index, Offsets, kernel
from bcd_spark.engine.keys import frozen
from bcd_spark.engine.steps import Part
from bcd_spark.linalg.vectors import (
    Vectors,
    as_vectors,
    dot,
    load,
    prefetch,
    quotient,
    store,
    zeros,
)

RANKING, IDENTITY, LOGISTIC = range(3)

CONJUGATE_STEPS = 3
LEAST_CURVATURE = 0.01  # g'^2 vanishes where g saturates, and the step would not be bounded
LONGEST_STEP = 1.0  # the root mean square change of a row's logits
NEGLIGIBLE = 1e-20  # a squared gradient that float32 can no longer improve on
LOOK_AHEAD = 12  # cells; enough to hide a read from main memory
GRAM_ROWS = 96  # summed in float32, while they are in the cache


class Loss(NamedTuple):
    """The constants of one table's cells in the formulas above."""

    scale: float
    base: float
    slope: float


class Cells(NamedTuple):
    """One table's cells by row, as CSR, with the vectors that `indices` point into."""

    indptr: Offsets
    indices: Index
    values: Floats  # empty when all are 1
    neighbours: Vectors
    loss: Loss

    def between(self, first: int, last: int) -> "Cells":
        """Some of the rows, in the one set of types that the kernel is compiled for."""
        arrays = frozen(self.indptr[first : last + 1]), frozen(self.indices)
        values, loss = frozen(self.values, np.float32), Loss(*map(float, self.loss))
        return Cells(*arrays, values, frozen(self.neighbours), loss)


def solve_rows(
    part: Part, start: Floats, tables: list[Cells], quadratic: Floats, free: Floats, form: int
) -> tuple[Floats, float]:
    """Return the rows after one step, and the sum of their cells' losses before it.

    start (n, width); one or two tables of n rows; quadratic is Q (width, width); free (width,)
    is 1 for the lanes to fit and 0 for the others; form is RANKING, IDENTITY or LOGISTIC.
    """
    if len(tables) == 1:  # a second, empty table spares compiling the kernel twice
        tables = [*tables, tables[0]._replace(indptr=np.zeros_like(tables[0].indptr))]
    solved, matrix = np.empty_like(start), as_vectors(quadratic.astype(np.float32))

    def solve(first: int, last: int) -> float:
        pieces = tuple(table.between(first, last) for table in tables)
        longest = np.diff(pieces[0].indptr + pieces[1].indptr).max(initial=0)
        design = as_vectors(np.empty((longest, len(free)), np.float32))
        lanes = np.stack([free, quadratic.diagonal(), free]).astype(np.float32)
        scratch = as_vectors(lanes), lanes[2], design, np.empty(longest, np.float32)
        rows = frozen(as_vectors(start[first:last])), as_vectors(solved[first:last])
        return _solve(*rows, pieces, matrix, form, *scratch)

    cost = len(free) * (len(start) + sum(len(table.indices) for table in tables))
    return solved, sum(part.split(solve, len(start), cost))


def gram_of(part: Part, rows: Floats) -> Floats:
    """Return rows' rows in float64. A threaded BLAS takes far longer to wake than this to run."""

    def add_up(first: int, last: int) -> Floats:
        piece, width = frozen(rows[first:last]), rows.shape[1]
        gram, spare = np.zeros((width, width)), np.empty((1, width), np.float32)
        _add_gram(as_vectors(piece), piece, as_vectors(spare), spare[0], gram)
        return gram

    return np.sum(part.split(add_up, len(rows), rows.size), axis=0)


@kernel
def _add_gram(rows: Vectors, lanes: Floats, scratch: Vectors, spare: Floats, gram: Floats) -> None:
    """`lanes` is the memory of `rows`, and `spare` that of `scratch`."""
    for first in range(0, len(rows), GRAM_ROWS):
        for k in range(len(spare)):
            total = zeros(rows)
            for row in range(first, min(first + GRAM_ROWS, len(rows))):
                total += load(rows, row) * lanes[row, k]
            store(scratch, 0, total)
            for j in range(len(spare)):
                gram[k, j] += spare[j]


@kernel
def _linearise(form: int, loss: Loss, value: float, score: float) -> tuple[float, float, float]:
    """Return a cell's curvature w, minus its loss's derivative, and twice its loss, at x.v."""
    if form == RANKING:
        extra, error = loss.base + loss.slope * value, 1 - score
        return extra, extra * error + 1, (1 + extra) * error * error - score * score
    if form == IDENTITY:
        error = value - loss.base - score
        return 1.0, error, error * error
    fitted = 1 / (1 + np.exp(np.float32(-loss.base - score)))
    error, slope = value - fitted, fitted * (1 - fitted)
    return max(slope * slope, LEAST_CURVATURE), slope * error, error * error


@kernel
def _times(matrix: Vectors, vector: Any, lanes: Vectors, spare: Floats) -> Any:
    """Return matrix @ vector for a symmetric matrix. `spare` is the memory of lanes[2]."""
    store(lanes, 2, vector)
    product = zeros(matrix)
    for k in range(len(spare)):
        product += load(matrix, k) * spare[k]
    return product


@kernel
def _solve(
    start: Vectors,
    solved: Vectors,
    tables: tuple[Cells, Cells],
    quadratic: Vectors,
    form: int,
    lanes: Vectors,
    spare: Floats,
    design: Vectors,
    curvature: Floats,
) -> float:
    """`lanes` holds the free lanes and Q's diagonal. The arguments after it are scratch."""
    total = 0.0
    for row in range(len(start)):
        x = load(start, row)
        diagonal = load(lanes, 1)
        # Outside ranking, Q is the regularisation alone, which is diagonal.
        descent = zeros(start) - (
            _times(quadratic, x, lanes, spare) if form == RANKING else diagonal * x
        )
        count, mass = 0, 0.0
        for table in tables:
            indptr, indices, values, neighbours, loss = table
            for cell in range(indptr[row], indptr[row + 1]):
                prefetch(neighbours, indices[min(cell + LOOK_AHEAD, len(indices) - 1)])
                v = load(neighbours, indices[cell])
                value = values[cell] if len(values) else np.float32(1)
                weight, pull, cost = _linearise(form, loss, value, dot(x, v))
                weight *= loss.scale
                descent += v * (loss.scale * pull)
                diagonal += v * v * weight
                total += loss.scale * cost
                store(design, count, v)
                curvature[count] = weight
                count, mass = count + 1, mass + weight

        scaling = quotient(load(lanes, 0), diagonal)
        step, direction = zeros(start), descent * scaling
        remaining, length = dot(descent, direction), 0.0
        for _ in range(CONJUGATE_STEPS):
            if remaining < NEGLIGIBLE:
                break
            if form == RANKING:
                image = _times(quadratic, direction, lanes, spare)
            else:
                image = load(lanes, 1) * direction
            for cell in range(count):
                v = load(design, cell)
                image += v * (curvature[cell] * dot(v, direction))
            bend = dot(direction, image)
            if bend < NEGLIGIBLE:
                break
            stride = remaining / bend
            step += direction * stride
            descent -= image * stride
            length += stride * remaining  # adds up to step' (Q + sum w v v') step
            before, remaining = remaining, dot(descent, descent * scaling)
            direction = descent * scaling + direction * (remaining / before)

        if form == LOGISTIC and 0 < mass * LONGEST_STEP**2 < length:
            step = step * (LONGEST_STEP * np.sqrt(mass / length))
        store(solved, row, x + step)
    return total / 2
