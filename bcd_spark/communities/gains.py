"""Kernels of the modularity search: where a node gains most, and the graph between groups.

Barber's modularity is Q = (1/M) sum_c (w_c - resolution * A_c B_c / M), where community c holds
edge weight w_c, row volume A_c and column volume B_c. So a node with volumes (a, b) and weight w
to community c adds (w - price * (a B_c + b A_c)) / M by being there, with price = resolution / M.
"""

import numpy as np

from bcd_spark.engine.blocks import Adjacency
from bcd_spark.engine.kernels import Array, Flags, Floats, Index, Keys, Offsets, kernel
from bcd_spark.engine.keys import group, mix

Edges = tuple[Offsets, Index, Floats]
# A node may only follow edges on which these agree: a label for it, and one for each far end.
Fence = tuple[Keys, Keys]
Scratch = tuple[Floats, Index]
# The price, and the share of its degree that a node must gain in order to move.
Terms = tuple[float, float]

NO_FENCE: Fence = np.empty(0, np.int64), np.empty(0, np.int64)
# Gains closer than this share of a node's degree are equal, so rounding never moves a node.
TIE = 1e-10


def scratch_for(labels: int) -> Scratch:
    return np.zeros(labels), np.empty(labels + 1, np.int32)


@kernel(_nrt=False, inline="always")
def best_label(
    node: int,
    current: int,
    edges: Edges,
    far: Index,
    fence: Fence,
    volumes: Floats,
    totals: Floats,
    terms: Terms,
    ranks: Keys,
    scratch: Scratch,
) -> tuple[int, float]:
    """The best of the node's own and its neighbours' labels, and its gain. Low ranks win ties."""
    indptr, indices, weights = edges
    weight_to, touched = scratch
    count = 0
    for e in range(indptr[node], indptr[node + 1]):
        if len(fence[0]) and fence[1][indices[e]] != fence[0][node]:
            continue
        label = far[indices[e]]
        touched[count] = label
        count += weight_to[label] == 0
        weight_to[label] += weights[e] if len(weights) else 1.0
    a, b = volumes[node, 0], volumes[node, 1]
    price, inertia = terms
    for_columns, for_rows = price * a, price * b
    stay = weight_to[current] - for_columns * (totals[current, 1] - b)
    stay -= for_rows * (totals[current, 0] - a)
    best, most = current, stay + max(inertia, TIE) * (a + b)
    for t in range(count):
        label = touched[t]
        gain = weight_to[label] - for_columns * totals[label, 1] - for_rows * totals[label, 0]
        weight_to[label] = 0
        if gain > most or (best != current and gain == most and ranks[label] < ranks[best]):
            best, most = label, gain
    return best, stay if best == current else most


@kernel(_nrt=False)
def move_together(
    start: int,
    stop: int,
    active: Flags,
    labels: Index,
    edges: Edges,
    far: Index,
    fence: Fence,
    volumes: Floats,
    totals: Floats,
    terms: Terms,
    ranks: Keys,
    scratch: Scratch,
    gains: Floats,
) -> None:
    """Give each active node its best label, all against the same totals."""
    for node in range(start, stop):
        if active[node]:
            labels[node], gains[node] = best_label(
                node, labels[node], edges, far, fence, volumes, totals, terms, ranks, scratch
            )


@kernel(_nrt=False)
def move_in_turn(
    queue: Index,
    waiting: Flags,
    labels: Index,
    edges: Edges,
    fence: Fence,
    volumes: Floats,
    totals: Floats,
    terms: Terms,
    ranks: Keys,
    scratch: Scratch,
) -> None:
    """Move the queued nodes one at a time.

    Without a fence, a move queues the node's neighbours again (Traag et al.'s fast local move).
    With one, only nodes that are still alone move, once each (their refinement).
    """
    indptr, indices, _ = edges
    head, size = 0, len(queue)
    while size:
        node = queue[head]
        head, size = head + 1 if head + 1 < len(queue) else 0, size - 1
        if not waiting[node]:
            continue
        waiting[node], current = False, labels[node]
        best, gain = best_label(
            node, current, edges, labels, fence, volumes, totals, terms, ranks, scratch
        )
        # The second half of `totals` is a spare label for each node.
        spare = len(labels) + node
        if gain < 0 and not len(fence[0]) and totals[spare, 0] + totals[spare, 1] == 0:
            best = spare
        if best == current:
            continue
        labels[node] = best
        for side in range(2):
            totals[current, side] -= volumes[node, side]
            totals[best, side] += volumes[node, side]
        if len(fence[0]):
            waiting[best] = False
            continue
        for e in range(indptr[node], indptr[node + 1]):
            other = indices[e]
            if not waiting[other] and labels[other] != best:
                tail = head + size
                queue[tail if tail < len(queue) else tail - len(queue)] = other
                waiting[other], size = True, size + 1


@kernel(_nrt=False)
def shuffle(order: Index, seed: int) -> None:
    """Shuffle short runs of nodes, and the nodes within each. Whole runs share cache lines."""
    state, count = np.int64(mix(seed)), len(order)
    run = 1 + count // 4096
    for i in range(count // run - 1, 0, -1):
        other = np.int64(mix(state + i) % np.uint64(i + 1))
        for offset in range(run):
            a, b = i * run + offset, other * run + offset
            order[a], order[b] = order[b], order[a]
    for i in range(count):
        other = i - np.int64(
            (mix(state - i) >> np.uint64(32)) * np.uint64(i % run + 1) >> np.uint64(32)
        )
        order[i], order[other] = order[other], order[i]


def between_groups(
    edges: Adjacency, own: Array, groups: int, far: Index, far_groups: int, loops: bool = True
) -> Adjacency:
    """F'XG: the total weight from each group of own nodes to each group of far ends.

    Without `loops`, both ends' groups are numbered alike, and edges inside a group are left out.
    """
    starts, members = group(own, groups)
    most = min(len(edges.indices), groups * far_groups) + 1
    found = np.zeros(groups + 1, np.int64), np.empty(most, np.int32), np.empty(most)
    count = _add_between(starts, members, edges.arrays, far, loops, np.zeros(far_groups), found)
    return Adjacency(found[0], found[1][:count], found[2][:count])


@kernel(_nrt=False)
def _add_between(
    starts: Offsets,
    members: Index,
    edges: Edges,
    far: Index,
    loops: bool,
    weight_to: Floats,
    found: Edges,
) -> int:
    indptr, indices, weights = edges
    ends, targets, sums = found
    count = 0
    for source in range(len(starts) - 1):
        for m in range(starts[source], starts[source + 1]):
            for e in range(indptr[members[m]], indptr[members[m] + 1]):
                target = far[indices[e]]
                if loops or target != source:
                    targets[count] = target
                    count += weight_to[target] == 0
                    weight_to[target] += weights[e] if len(weights) else 1.0
        for e in range(ends[source], count):
            sums[e] = weight_to[targets[e]]
            weight_to[targets[e]] = 0
        ends[source + 1] = count
    return count


def weight_inside(edges: Adjacency, own: Index, far: Index) -> Floats:
    """Each node's weight to far ends that have its own label."""
    inside = np.zeros(len(edges))
    _add_inside(edges.arrays, own, far, inside)
    return inside


@kernel(_nrt=False)
def _add_inside(edges: Edges, own: Index, far: Index, inside: Floats) -> None:
    indptr, indices, weights = edges
    for node in range(len(own)):
        total = 0.0
        for e in range(indptr[node], indptr[node + 1]):
            total += (far[indices[e]] == own[node]) * (weights[e] if len(weights) else 1.0)
        inside[node] = total
