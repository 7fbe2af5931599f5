import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import orthogonal_procrustes
from scipy.special import softmax, xlogy

import bcd_spark as bcd
from bcd_spark.communities import factorise, neighbours
from bcd_spark.communities.fnmtf import Model, rotation
from bcd_spark.communities.graph import COLUMNS, ROWS
from bcd_spark.communities.held_out import hold_out
from bcd_spark.communities.spectrum import spectrum_of
from tests.communities.graphs import Blocked, edges_of, planted

R = 4
ONE_HOT = np.eye(R)


class Dense:
    """The objective as written, minimised by trying each label."""

    def __init__(self, X, bases, strengths, poisson):
        self.X, self.bases, self.strengths, self.poisson = X, bases, strengths, poisson
        self.weights = [X.sum(1), X.sum(0)] if poisson else [np.ones(n) for n in X.shape]

    def core(self, labels):
        F, G = (ONE_HOT[side] * w[:, None] for side, w in zip(labels, self.weights))
        return ONE_HOT[labels[0]].T @ self.X @ ONE_HOT[labels[1]] / np.outer(sum(F), sum(G))

    def turn(self, side, labels):
        roots = np.sqrt(self.weights[side])[:, None]
        return orthogonal_procrustes(roots * self.bases[side], roots * ONE_HOT[labels[side]])[0]

    def value(self, labels, S, turns):
        fit = np.outer(*self.weights) * S[np.ix_(*labels)]
        loss = (fit - xlogy(self.X, fit)).sum() if self.poisson else ((self.X - fit) ** 2).sum()
        for side in (ROWS, COLUMNS):
            gaps = ONE_HOT[labels[side]] - self.bases[side] @ turns[side]
            loss += self.strengths[side] * self.weights[side] @ (gaps**2).sum(axis=1)
        return loss

    def objective(self, labels):
        return self.value(labels, self.core(labels), [self.turn(s, labels) for s in (0, 1)])

    def half_step(self, labels, side):
        S, turns = self.core(labels), [self.turn(s, labels) for s in (0, 1)]

        def trial(node, label):
            tried = [each.copy() for each in labels]
            tried[side][node] = label
            return self.value(tried, S, turns)

        return np.argmin([[trial(i, k) for k in range(R)] for i in range(len(labels[side]))], 1)


def problem(seed, poisson, strengths):
    X, rng = planted(36, 28, R, 0.6, 0.15, seed, weighted=True), np.random.default_rng(seed)
    bases = [rng.normal(size=(n, R)).astype(np.float32) / 2 for n in X.shape]
    blocked = Blocked(X, 1 + seed % 3)
    dealt = blocked.deal(ROWS, bases[0]), blocked.deal(COLUMNS, bases[1])
    model = Model(blocked.runner, blocked.graph, R, poisson, dealt, strengths)
    state = model.start(blocked.label(*(rng.permutation(n) % R for n in X.shape)))
    return blocked, model, state, Dense(X, bases, strengths, poisson)


@pytest.mark.parametrize("strengths", [(0, 0), (0.05, 0.2)])
@pytest.mark.parametrize("poisson", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_each_update_equals_the_dense_one(seed, poisson, strengths, strict):
    blocked, model, state, dense = problem(seed, poisson, strengths)
    for side in (ROWS, COLUMNS):
        labels = blocked.read(state.labels)
        np.testing.assert_allclose(model.core(state), dense.core(labels))
        if strengths[side]:
            turn = rotation(state.sides[side].pull)
            np.testing.assert_allclose(turn, dense.turn(side, labels), atol=1e-5)
        state = model.half_step(state, side)
        np.testing.assert_equal(blocked.read(state.labels)[side], dense.half_step(labels, side))


@pytest.mark.parametrize("poisson", [True, False])
@pytest.mark.parametrize("seed", range(8))
def test_the_objective_never_rises_except_on_a_reseed(seed, poisson):
    blocked, model, state, dense = problem(seed, poisson, (0.1, 0.1))
    value = dense.objective(blocked.read(state.labels))
    constant = value - model.objective(state)
    for _ in range(8):
        state = model.iterate(state)
        before, value = value, dense.objective(blocked.read(state.labels))
        assert state.reseeded or value <= before + 1e-6
        assert model.objective(state) + constant == pytest.approx(value, rel=1e-6)


def test_an_empty_cluster_is_reseeded():
    blocked, model, _, _ = problem(2, True, (0, 0))
    state = model.start(blocked.label(np.zeros(36), np.arange(28) % 2))
    assert state.reseeded
    assert [len(set(side)) for side in blocked.read(state.labels)] == [R, R]


@pytest.mark.parametrize("side", [ROWS, COLUMNS])
def test_the_basis_spans_the_neighbour_graphs_leading_eigenvectors(side, strict):
    X = planted(60, 48, 3, 0.5, 0.1, seed=0, weighted=True)
    X = np.block([[X, np.zeros((60, 1))], [np.zeros((1, 48)), np.ones((1, 1))]])
    blocked, own = Blocked(X, 3), X.T if side else X
    unit = own / np.linalg.norm(own, axis=1, keepdims=True)
    cosines = unit @ unit.T - 2 * np.eye(len(own))
    W = (cosines >= np.sort(cosines)[:, [-5]]) & (cosines > 0)
    W = (W | W.T).astype(float)
    scale = np.maximum(W.sum(axis=1), 1) ** -0.5
    values, vectors = np.linalg.eigh(W * np.outer(scale, scale))
    expected = vectors[:, -3:] * np.sqrt(values[-3:])

    factor = neighbours.neighbour_graph(blocked.runner, blocked.graph, side, 5, seed=0)
    basis = neighbours.basis(blocked.runner, factor, len(own), 3, seed=0, unit_rows=False)
    found = blocked.collect(side, basis)
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-4)
    assert not found[-1].any()


@pytest.mark.parametrize("groups", [1, 2, 6])
def test_the_count_is_the_bethe_hessians_negative_eigenvalues(groups):
    X = planted(240, 180, groups, 0.3, 0.03, seed=groups)
    degrees = X.sum(1), X.sum(0)
    rho = np.prod([d @ d / d.sum() - 1 for d in degrees]) ** 0.25
    A = np.block([[np.zeros((240, 240)), X], [X.T, np.zeros((180, 180))]])
    hessian = np.diag(rho**2 - 1 + np.concatenate(degrees)) - rho * A
    blocked = Blocked(X, 2)
    count = spectrum_of(blocked.runner, blocked.graph, 12, seed=0).count
    assert count == (np.linalg.eigvalsh(hessian) < 0).sum() == groups


def test_held_out_edges_leave_both_layers_and_strand_no_node(strict):
    X = planted(200, 150, 2, 0.05, 0.01, seed=0)
    blocked = Blocked(X, 3)
    split = hold_out(blocked.runner, blocked.graph, seed=0)
    assert 0.85 * X.sum() < split.training.total < 0.95 * X.sum()
    for layer in split.training.layers:
        degrees = np.concatenate([e.degrees() for e in blocked.runner.collect(layer.edges)])
        assert degrees.min() >= 1 and degrees.sum() == split.training.total


def test_the_chosen_settings_are_recorded():
    edges = edges_of(planted(120, 90, 3, 0.4, 0.02, seed=0))
    settings = bcd.find_communities(edges, method="fnmtf", beta=0.25).record["settings"]
    assert (settings["method"], settings["count"], settings["beta"]) == ("fnmtf", 3, 0.25)
    assert settings["alpha"] >= 0


def test_softening_equals_dense_mean_field_sweeps(monkeypatch, strict):
    X = (np.random.default_rng(0).random((40, 30)) < 0.3) * 1.0
    seen, soften = [], factorise.soften

    def watched(model, start):
        start = model.start(start).labels
        soft = soften(model, start)
        seen.append([[model.runner.collect(s.own)[0] for s in pair] for pair in (start, soft)])
        return soft

    monkeypatch.setattr(factorise, "soften", watched)
    bcd.find_communities(sp.csr_array(X), count=3, alpha=0, beta=0, blocks=1)
    (rows, columns), found = seen[0]
    F, G = np.eye(3)[rows], np.eye(3)[columns]
    W = F.T @ X @ G + 1
    logs = np.log(W * W.sum() / np.outer(W.sum(1), W.sum(0)))
    d, e, shares = X.sum(1), X.sum(0), W.sum(0) / W.sum()
    for _ in range(4):
        F = softmax((X @ G - np.outer(d, shares)) @ logs.T, axis=1)
        G = softmax((X.T @ F - np.outer(e, d @ F / d.sum())) @ logs, axis=1)
        shares = e @ G / e.sum()
    assert [side.tolist() for side in found] == [F.argmax(1).tolist(), G.argmax(1).tolist()]
