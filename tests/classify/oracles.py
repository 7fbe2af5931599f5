"""The mathematics, written the obvious way on dense matrices."""

from itertools import product

import numpy as np


def harmonic(weights, given, classes):
    """Solve (D - W) P = 0 at the free nodes of a connected graph."""
    fixed, free = list(given), [i for i in range(len(weights)) if i not in given]
    chances = np.zeros((len(weights), classes))
    chances[fixed, list(given.values())] = 1
    laplacian = np.diag(weights.sum(axis=1)) - weights
    chances[free] = np.linalg.solve(laplacian[np.ix_(free, free)], weights[free] @ chances)
    return chances


def clamped(priors, given):
    phi = priors.copy()
    phi[list(given)] = np.eye(priors.shape[1])[list(given.values())]
    return phi


def marginals(weights, phi, psi):
    """Enumerate every labelling. An edge's lower-numbered end picks psi's row."""
    nodes, classes = phi.shape
    states = np.array(list(product(range(classes), repeat=nodes)))
    mass = phi[np.arange(nodes), states].prod(axis=1)
    for i, j in zip(*np.nonzero(np.triu(weights))):
        mass *= psi[states[:, i], states[:, j]] ** weights[i, j]
    return np.array([np.bincount(state, mass, classes) for state in states.T]) / mass.sum()


def loopy_beliefs(weights, phi, psi, sweeps=150):
    """Sum-product with one message updated at a time, without logarithms or damping."""
    messages = {edge: np.ones(len(psi)) for edge in zip(*np.nonzero(weights))}

    def heard(i, but=None):
        senders = [k for k in np.flatnonzero(weights[i]) if k != but]
        return phi[i] * np.prod([messages[k, i] for k in senders], axis=0)

    for _ in range(sweeps):
        for i, j in messages:
            message = heard(i, but=j) @ psi ** weights[i, j]
            messages[i, j] = message / message.sum()
    return np.array([heard(i) / heard(i).sum() for i in range(len(weights))])


def rev2(scores, iterations, gamma1=1, gamma2=1, user_prior=0, item_prior=0):
    """Fairness, goodness and reliability. `scores` is (users, items), NaN where unrated."""
    rated = ~np.isnan(scores)
    fairness, goodness, reliability = np.ones(len(scores)), np.ones(scores.shape[1]), rated * 1.0
    for _ in range(iterations):
        goodness = np.nansum(reliability * scores, axis=0) + item_prior * goodness.mean()
        goodness /= rated.sum(axis=0) + item_prior
        agreement = 1 - np.abs(scores - goodness) / 2
        reliability = (gamma1 * fairness[:, None] + gamma2 * agreement) / (gamma1 + gamma2)
        fairness = np.nansum(reliability, axis=1) + user_prior * fairness.mean()
        fairness /= rated.sum(axis=1) + user_prior
    return fairness, goodness, reliability
