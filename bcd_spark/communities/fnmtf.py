"""F-NMTF: Wang, Liu and Xi's graph-regularised fast non-negative matrix tri-factorisation.

Minimise  loss(X, F S G') + alpha |G - B_G Q_G|^2 + beta |F - B_F Q_F|^2  over one-hot F (m, r) and
G (n, r), which are stored as labels, S (r, r), and Q_F and Q_G with orthonormal rows.

With W = F'XG, cluster sizes n and cluster volumes D and E:

    frobenius   |X - F S G'|^2, so S_kl = W_kl / (n_k n_l)
    poisson     X_ij ~ d_i S_kl e_j, so S_kl = W_kl / (D_k E_l). B has unit rows, and each node's
                term of the regulariser is weighted by its degree, as its term of the loss is.

The driver holds W, S and Q. A half-step is one pass over one side's edges.
"""

from dataclasses import dataclass, replace

import numpy as np

from bcd_spark.communities.gains import Edges, Scratch, scratch_for
from bcd_spark.communities.graph import COLUMNS, ROWS, Graph, Labels, Nodes
from bcd_spark.engine.blocks import Adjacency
from bcd_spark.engine.kernels import Floats, Keys, kernel
from bcd_spark.engine.keys import group, hashes
from bcd_spark.engine.rows import join
from bcd_spark.engine.steps import Out, Part, Runner, Shards
from bcd_spark.engine.totals import add_shares, share_out

SLAB_CELLS = 1 << 18
# Scores closer than this share of their size are equal, so rounding never moves a node.
TIE = 1e-9


@dataclass(frozen=True, eq=False)
class Side:
    """One side's labels, and what the driver knows of them."""

    labels: Labels
    sizes_by_block: Floats  # (blocks, r)
    volumes: Floats  # (r,)
    pull: Floats  # B'F, (columns of B, r); weighted by degree under the Poisson loss

    @property
    def sizes(self) -> Floats:
        return self.sizes_by_block.sum(axis=0)


@dataclass(frozen=True, eq=False)
class State:
    sides: list[Side]
    W: Floats
    moved: int = 0
    reseeded: bool = False

    @property
    def labels(self) -> list[Labels]:
        return [side.labels for side in self.sides]


@dataclass(frozen=True, eq=False)
class Scoring:
    """Node i scores sum_l (XG)_il table_lk + offset_k + its weight * B_i turn_k for cluster k."""

    table: Floats
    offset: Floats
    turn: Floats | None


@dataclass(frozen=True, eq=False)
class Model:
    runner: Runner
    graph: Graph
    count: int
    poisson: bool = True
    bases: tuple[Shards | None, Shards | None] = (None, None)  # B_F and B_G
    strengths: tuple[float, float] = (0.0, 0.0)  # beta and alpha
    seed: int = 0

    def start(self, labels: list[Labels]) -> State:
        """The state for labels in [0, r), with no cluster empty."""
        rows, W, _ = self._pass(ROWS, labels, None)
        columns, _, _ = self._pass(COLUMNS, labels, None)
        return self._reseed(self._reseed(State([rows, columns], W), ROWS), COLUMNS)

    def iterate(self, state: State) -> State:
        """Update S, Q_F and F, and then S, Q_G and G."""
        state = replace(state, moved=0, reseeded=False)
        for side in (ROWS, COLUMNS):
            state = self._reseed(self.half_step(state, side), side)
        return state

    def half_step(self, state: State, side: int) -> State:
        S = self.core(state) if side == ROWS else self.core(state).T
        if self.poisson:
            table = np.log(S.T, np.full(S.shape, -np.inf), where=S.T > 0)
            offset = np.zeros(self.count)
        else:
            table, offset = 2 * S.T, -(S * S) @ state.sides[1 - side].sizes
        turn = None
        if self.strengths[side]:
            turn = (2 * self.strengths[side] * rotation(state.sides[side].pull)).astype(np.float32)
        scoring = Scoring(np.ascontiguousarray(table), offset, turn)
        return self._updated(state, side, state.labels, scoring)

    def core(self, state: State) -> Floats:
        """S."""
        rows, columns = (side.volumes if self.poisson else side.sizes for side in state.sides)
        held = state.W > 0
        S = np.divide(state.W, rows[:, None], np.zeros_like(state.W), where=held)
        return np.divide(S, columns, S, where=held)

    def objective(self, state: State) -> float:
        """Its value at the best S and Q for these labels, less the terms that no label changes."""
        W, S = state.W[state.W > 0], self.core(state)[state.W > 0]
        fit = W @ np.log(S * self.graph.total) if self.poisson else W @ S
        agreement = sum(
            strength * np.linalg.svd(side.pull, compute_uv=False).sum()
            for strength, side in zip(self.strengths, state.sides)
            if strength
        )
        return float(-fit - 2 * agreement)

    def _pass(
        self, side: int, labels: list[Labels], scoring: Scoring | None
    ) -> tuple[Side, Floats, int]:
        layer = self.graph.layers[side]
        done = self.runner.step(
            _assign,
            layer.nodes,
            layer.edges,
            labels[side].own,
            labels[1 - side].ghosts,
            self.bases[side] if self.strengths[side] else None,
            scoring=scoring,
            count=self.count,
            poisson=self.poisson,
        )
        sums = np.concatenate(self.runner.step(add_shares, done.sums).stats)
        W, pull = sums[:, : self.count], sums[:, self.count :].T
        sizes = np.array([sizes for sizes, _ in done.stats])
        found = Side(Labels.of(done), sizes, W.sum(axis=1), pull)
        return found, W if side == ROWS else W.T, sum(moved for _, moved in done.stats)

    def _updated(
        self, state: State, side: int, labels: list[Labels], scoring: Scoring | None
    ) -> State:
        sides = list(state.sides)
        sides[side], W, moved = self._pass(side, labels, scoring)
        return replace(state, sides=sides, W=W, moved=state.moved + moved)

    def _reseed(self, state: State, side: int) -> State:
        """Give each empty cluster half of the nodes of the largest one."""
        sizes, transfers = state.sides[side].sizes_by_block.copy(), []
        for empty in np.flatnonzero(sizes.sum(axis=0) == 0):
            donor = sizes.sum(axis=0).argmax()
            given = np.diff(np.cumsum(sizes[:, donor]) // 2, prepend=0)
            sizes[:, donor] -= given
            sizes[:, empty] = given
            transfers.append((int(donor), int(empty), given))
        if not transfers:
            return state
        labels, nodes = state.labels, self.graph.layers[side].nodes
        settings = {"transfers": transfers, "count": self.count, "seed": self.seed}
        labels[side] = Labels.of(self.runner.step(_transfer, nodes, labels[side].own, **settings))
        return replace(self._updated(state, side, labels, None), reseeded=True)


def rotation(pull: Floats) -> Floats:
    """Q = U V', from the singular value decomposition of B'F."""
    U, _, Vt = np.linalg.svd(pull, full_matrices=False)
    return U @ Vt


def _assign(
    part: Part,
    nodes: Nodes,
    edges: Adjacency,
    before: Keys,
    ghosts: list[Keys],
    basis: Floats | None,
    *,
    scoring: Scoring | None,
    count: int,
    poisson: bool,
) -> Out:
    labels, far = before.copy(), join(ghosts)
    basis = np.empty((len(nodes), 0), np.float32) if basis is None else basis
    weights = nodes.degrees if poisson else np.ones(len(nodes))

    def choose(start: int, stop: int) -> None:
        assert scoring is not None
        scratch, scores = scratch_for(count), np.empty(count)
        for low in range(start, stop, slab := max(1, SLAB_CELLS // count)):
            high = min(low + slab, stop)
            pulls = (
                basis[low:high, :0].copy()
                if scoring.turn is None
                else basis[low:high] @ scoring.turn
            )
            _choose(
                low, edges.arrays, far, scoring.table, scoring.offset, pulls, weights, scratch,
                scores, labels,
            )  # fmt: skip

    if scoring is not None:
        part.split(choose, len(nodes), len(edges.indices) + len(nodes) * count)
    sums = np.zeros((count, count + basis.shape[1]))
    _tally(edges.arrays, far, labels, basis, weights, sums)
    stats = np.bincount(labels, minlength=count), int(np.count_nonzero(labels != before))
    return nodes.labelled(labels, stats, sums=share_out(sums, part.blocks))


@kernel(_nrt=False)
def _choose(
    first: int,
    edges: Edges,
    far: Keys,
    table: Floats,
    offset: Floats,
    pulls: Floats,
    node_weights: Floats,
    scratch: Scratch,
    scores: Floats,
    labels: Keys,
) -> None:
    indptr, indices, weights = edges
    weight_to, touched = scratch
    for node in range(first, first + len(pulls)):
        count = 0
        for e in range(indptr[node], indptr[node + 1]):
            label = far[indices[e]]
            touched[count] = label
            count += weight_to[label] == 0
            weight_to[label] += weights[e] if len(weights) else 1.0
        for k in range(len(scores)):
            scores[k] = offset[k]
        node_weight = node_weights[node]
        for k in range(pulls.shape[1]):
            scores[k] += node_weight * pulls[node - first, k]
        for t in range(count):
            label = touched[t]
            weight, weight_to[label] = weight_to[label], 0
            for k in range(len(scores)):
                scores[k] += weight * table[label, k]
        best = labels[node]
        most = scores[best] + TIE * abs(scores[best])
        for k in range(len(scores)):
            if scores[k] > most:
                best, most = k, scores[k]
        labels[node] = best


@kernel(_nrt=False)
def _tally(
    edges: Edges, far: Keys, labels: Keys, basis: Floats, node_weights: Floats, sums: Floats
) -> None:
    """Row k of `sums` is cluster k's row of W, and then its column of B'F."""
    indptr, indices, weights = edges
    for node in range(len(labels)):
        label, node_weight = labels[node], node_weights[node]
        for e in range(indptr[node], indptr[node + 1]):
            sums[label, far[indices[e]]] += weights[e] if len(weights) else 1.0
        for column in range(basis.shape[1]):
            sums[label, len(sums) + column] += node_weight * basis[node, column]


def _transfer(
    part: Part,
    nodes: Nodes,
    labels: Keys,
    *,
    transfers: list[tuple[int, int, Keys]],
    count: int,
    seed: int,
) -> Out:
    shuffled = np.argsort(hashes(nodes.alone, seed))
    starts, order = group(labels.take(shuffled), count)
    members, labels = np.split(shuffled.take(order), starts[1:-1]), labels.copy()
    for donor, empty, given in transfers:
        members[empty], members[donor] = np.split(members[donor], [given[part.index]])
        labels[members[empty]] = empty
    return nodes.labelled(labels)
