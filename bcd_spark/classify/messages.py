"""One sweep of belief propagation over a block's edges, on logarithms of the messages."""

from dataclasses import dataclass

import numpy as np

from bcd_spark.engine.kernels import Floats, Index, kernel

_TILE = 1 << 16  # numbers worked on at once, few enough to stay in the cache
_NEGLIGIBLE = -80.0  # in single precision, exp of anything lower is subnormal, and slow


@dataclass(frozen=True, eq=False)
class Ends:
    """One end of each edge."""

    nodes: Index
    beliefs: Floats  # (nodes, classes), as logarithms
    heard: Floats | None  # (classes, edges): the last message along each edge to this end


def pass_messages(
    sender: Ends, receiver: Ends, log_psi: Floats, weights: Floats, damping: float
) -> tuple[Floats, Floats, float]:
    """Return the new messages to the receivers, each receiver's sum, and the largest change.

    m(y) = log sum_x psi(x, y)^w exp(b(x) - m_back(x)), for the sender's belief b. Classes are the
    first axis so that NumPy's vectorised exp and log run along the edges.
    """
    classes, count, dtype = len(log_psi), len(sender.nodes), log_psi.dtype
    messages, sums = np.empty((classes, count), dtype), np.zeros(receiver.beliefs.shape)
    none = np.empty((classes, 0), dtype)
    back, old = (none if end.heard is None else end.heard for end in (sender, receiver))
    psi, width, change = np.exp(log_psi.T), max(256, _TILE // classes), 0.0
    for start in range(0, count, width):
        cavities = np.empty((classes, min(width, count - start)), dtype)
        _leave_out(sender.nodes, sender.beliefs, back, start, cavities)
        if len(weights):
            fresh = _weighted(cavities, log_psi, weights[start : start + width])
        else:
            fresh = np.log(psi @ _exp(cavities))
        moved = _deliver(receiver.nodes, fresh, old, dtype.type(damping), start, messages, sums)
        change = max(change, moved)
    return messages, sums, change


def _exp(logs: Floats) -> Floats:
    return np.exp(np.maximum(logs, _NEGLIGIBLE, out=logs), out=logs)


def _weighted(cavities: Floats, log_psi: Floats, weights: Floats) -> Floats:
    """psi^w underflows on a heavy edge, so each sum is taken about its largest term."""
    fresh = np.empty_like(cavities)
    for y, column in enumerate(log_psi.T):
        terms = cavities + np.outer(column, weights)
        largest = terms.max(axis=0)
        fresh[y] = largest + np.log(_exp(terms - largest).sum(axis=0))
    return fresh - fresh.max(axis=0)


@kernel
def _leave_out(nodes: Index, beliefs: Floats, back: Floats, start: int, cavities: Floats) -> None:
    classes, count = cavities.shape
    for e in range(count):
        for c in range(classes):
            cavities[c, e] = beliefs[nodes[start + e], c]
    largest = np.full(count, -np.inf, cavities.dtype)
    for c in range(classes):
        row = cavities[c]
        if back.size:
            heard = back[c, start:]
            for e in range(count):
                row[e] -= heard[e]
        for e in range(count):
            largest[e] = max(largest[e], row[e])
    for c in range(classes):
        for e in range(count):
            cavities[c, e] -= largest[e]


@kernel
def _deliver(
    nodes: Index,
    fresh: Floats,
    old: Floats,
    damping: float,
    start: int,
    messages: Floats,
    sums: Floats,
) -> float:
    classes, count = fresh.shape
    moved = np.zeros(count, fresh.dtype)
    for c in range(classes):
        row, kept = fresh[c], messages[c, start:]
        if old.size:
            before = old[c, start:]
            for e in range(count):
                gap = before[e] - row[e]
                moved[e] = max(moved[e], abs(gap) / (np.float32(1) + abs(row[e])))
                row[e] += damping * gap
        for e in range(count):
            kept[e] = row[e]
    change = 0.0 if old.size else 1.0
    for e in range(count):
        change = max(change, moved[e])
        for c in range(classes):
            sums[nodes[start + e], c] += fresh[c, e]
    return change
