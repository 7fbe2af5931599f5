"""Sums over each node's neighbours: the one product that every method here is built on."""

import numpy as np
from scipy.sparse import csr_array

from bcd_spark.engine.blocks import Adjacency, Route
from bcd_spark.engine.kernels import Floats, Index, Offsets, kernel
from bcd_spark.engine.steps import Out, Part
from bcd_spark.linalg.vectors import Vectors, as_vectors, load, prefetch, store, zeros

_WIDEST = 64  # columns summed in one pass
_RUN = 1024  # a hub's edges are added up in runs, or single precision would lose the later ones
_AHEAD = 24


def neighbour_sums(part: Part, edges: Adjacency, inbox: list[Floats]) -> Floats:
    """Return W V, where row j of V is what ghost j sent. It may have any shape.

    Single precision is the fast path; double precision is kept where it is given.
    """
    values = np.concatenate(inbox)
    shape = len(edges), *values.shape[1:]
    values = values.reshape(len(values), int(np.prod(shape[1:])))
    if values.dtype == np.float64:
        arrays = edges.all_weights().astype(np.float64), edges.indices, edges.indptr
        return (csr_array(arrays, (len(edges), len(values))) @ values).reshape(shape)
    if values.shape[1] <= _WIDEST:
        return _narrow_sums(part, edges, values).reshape(shape)
    sums = np.empty((len(edges), values.shape[1]), np.float32)
    for start in range(0, values.shape[1], _WIDEST):
        # The last tile overlaps the one before, so that one compiled width serves them all.
        start = min(start, values.shape[1] - _WIDEST)
        tile = slice(start, start + _WIDEST)
        sums[:, tile] = _narrow_sums(part, edges, np.ascontiguousarray(values[:, tile]))
    return sums.reshape(shape)


def send_values(part: Part, route: Route, values: Floats) -> Out:
    """A step that gives each node's value to the blocks of its neighbours."""
    return Out(inbox=route.send(values))


def _narrow_sums(part: Part, edges: Adjacency, values: Floats) -> Floats:
    sums = np.empty((len(edges), values.shape[1]), np.float32)
    arrays = *edges.arrays, as_vectors(values), as_vectors(sums)
    part.split(lambda start, stop: _sum_rows(*arrays, start, stop), len(edges))
    return sums


@kernel
def _sum_rows(
    indptr: Offsets,
    indices: Index,
    weights: Floats,
    values: Vectors,
    sums: Vectors,
    start: int,
    stop: int,
) -> None:
    last = len(indices) - 1
    for i in range(start, stop):
        total = zeros(values)
        for first in range(indptr[i], indptr[i + 1], _RUN):
            run = zeros(values)
            for e in range(first, min(first + _RUN, indptr[i + 1])):
                prefetch(values, indices[min(e + _AHEAD, last)])
                row = load(values, indices[e])
                run += row * weights[e] if len(weights) else row
            total += run
        store(sums, i, total)
