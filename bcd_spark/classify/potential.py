"""The edge potential of belief propagation: as the user gave it, or learned from the labels.

Learning follows Krishna Kumar, Langton and Gatterbauer's distant compatibility estimation. With few
labels, hardly any edge has both ends labelled, but many paths of two edges do.
"""

from dataclasses import dataclass, replace

import numpy as np

from bcd_spark.classify.chances import inverse_of, normalised, one_hot, shares, totals
from bcd_spark.classify.graph import Nodes
from bcd_spark.classify.neighbours import neighbour_sums, send_values
from bcd_spark.classify.problem import Classes, Problem, Seeds
from bcd_spark.classify.settings import ClassifySettings
from bcd_spark.engine.blocks import Adjacency
from bcd_spark.engine.kernels import Array, Floats, Index
from bcd_spark.engine.rows import Rows
from bcd_spark.engine.steps import Out, Part
from bcd_spark.errors import InputError

_HUNCH = 4  # labelled edges that the assumption of mild homophily is worth
_MOST_PATHS_PER_CLASS = 1000  # beyond this, paths add the model's error and not information
_FLOOR = 0.02  # a pair that was never seen is rare, not impossible


@dataclass(frozen=True, eq=False)
class Potential:
    psi: Floats  # [src class, dst class], for an edge of weight `unit`
    prior: Floats  # (sides, classes), of a node that nothing else describes
    unit: float = 1.0
    balanced: bool = False  # whether to hold the classes to their shares: see `restraint`

    @staticmethod
    def given(psi: Floats) -> "Potential":
        """A class that the potential rules out for a side is no guess for that side."""
        return Potential(psi, normalised(np.stack([psi.any(axis=1), psi.any(axis=0)]) * 1.0))

    def weakened(self, strength: float) -> "Potential":
        return replace(self, psi=1 + strength * (self.psi - 1))

    def restraint(self, volumes: Floats) -> Floats:
        """The log message of an average edge to each side, given the `class_volumes`.

        A node discounts it from every edge, as in the degree-corrected block model, where absent
        edges are evidence too. Without that, the class that gets ahead takes the whole graph.
        """
        if not self.balanced:
            return np.zeros_like(self.prior)
        src, dst = normalised(volumes if volumes[1].any() else volumes[[0, 0]])
        return np.log([self.psi @ dst, src @ self.psi]) / self.unit


def class_volumes(nodes: Nodes, degrees: Floats, chances: Floats) -> Floats:
    """Each side's sum of its nodes' chances, weighted by degree."""
    return np.stack([np.tensordot(degrees[side], chances[side], axes=1) for side in nodes.sides])


def discounts(nodes: Nodes, degrees: Floats, restraint: Floats) -> Floats:
    """Each node's degree times its side's restraint."""
    return np.concatenate(
        [np.multiply.outer(degrees[side], own) for side, own in zip(nodes.sides, restraint)]
    )


def given_potential(
    settings: ClassifySettings, classes: Classes, rows: Rows | None
) -> Floats | None:
    """The matrix that `--homophily` or `--potential` describes."""
    count, homophily = len(classes), settings.homophily
    if homophily is not None:
        others = (1 - homophily) / max(1, count - 1)
        return np.where(np.eye(count), homophily, others) if count > 1 else np.ones((1, 1))
    if rows is None:
        return None
    src, dst, values = (
        classes.number(rows["src_label"]),
        classes.number(rows["dst_label"]),
        rows["value"],
    )
    if not settings.bipartite:
        src, dst, values = np.append(src, dst), np.append(dst, src), np.tile(values, 2)

    def pair(src: int, dst: int) -> str:
        return f"({classes.labels[src].as_py()!r}, {classes.labels[dst].as_py()!r})"

    psi = np.full((count, count), np.nan)
    psi[src, dst] = values
    if len(torn := np.flatnonzero(~np.isclose(psi[src, dst], values, atol=0))):
        raise InputError(
            f"--potential gives {pair(src[torn[0]], dst[torn[0]])} two values. Keep one; "
            "only with --bipartite may the two directions differ."
        )
    # On a bipartite graph, each side may have classes of its own.
    needed = np.outer(*(np.isin(range(count), side) for side in (src, dst)))
    unlisted = ~np.isin(range(count), np.append(src, dst))
    if len(missing := np.argwhere(np.isnan(psi) & (needed | np.diag(unlisted)))):
        raise InputError(f"--potential has no row for {pair(*missing[0])}. Add one; it may be 0.")
    psi = np.nan_to_num(psi)
    if not psi.any():
        raise InputError(
            "Every value of --potential is 0. Raise those of the pairs that can occur."
        )
    return psi


def learn_potentials(problem: Problem, seeds: Seeds) -> list[Potential]:
    """One for each trial, from the labels that it may see."""
    runner, graph = problem.runner, problem.graph
    sent = runner.step(send_values, graph.route, seeds.labels)
    inputs = graph.edges, graph.nodes, seeds.labels, sent.inbox
    pairs = runner.step(_count_pairs, *inputs, classes=len(problem.classes), unit=graph.mean_weight)
    priors = map(_side_priors, seeds.counts)
    return [
        Potential(
            fit_potential(counts, prior, problem.settings.bipartite),
            prior,
            graph.mean_weight,
            problem.settings.balance,
        )
        for counts, prior in zip(pairs.total, priors)
    ]


def _side_priors(counts: Array) -> Floats:
    """A side without labels borrows the other's. Sides with no class in common stay apart."""
    if not counts.any(axis=1).all():
        return np.tile(shares(counts.sum(axis=0)), (2, 1))
    return shares(counts) if counts.all(axis=0).any() else normalised(counts * 1.0)


def _count_pairs(
    part: Part,
    edges: Adjacency,
    nodes: Nodes,
    labels: Index,
    inbox: list[Index],
    *,
    classes: int,
    unit: float,
) -> Out:
    """By trial, the class pairs at the ends of: an edge, a path through dst, a path through src."""
    ghosts = [one_hot(np.concatenate(inbox), classes)]
    edges = Adjacency(edges.indptr, edges.indices, edges.weights / np.float32(unit))
    votes = echoes = neighbour_sums(part, edges, ghosts)
    if len(edges.weights):
        echoes = neighbour_sums(part, edges.weighted(edges.weights**2), ghosts)
    src, dst = nodes.sides
    pairs = np.zeros((labels.shape[1], 3, classes, classes))
    for trial, counts in enumerate(pairs):
        own = np.flatnonzero(labels[src, trial] >= 0)
        np.add.at(counts[0], labels[own, trial], votes[own, trial])
        for paths, middle in zip(counts[1:], (dst, src)):
            ends = votes[middle, trial].astype(np.float64)
            # A node with k labelled neighbours counts k - 1 times, so that no hub drowns the rest.
            damped = inverse_of(totals(ends))
            paths += ends.T @ (ends * damped[:, None]) - np.diag(damped @ echoes[middle, trial])
    return Out(np.maximum(pairs, 0))


def fit_potential(pairs: Floats, prior: Floats, bipartite: bool) -> Floats:
    """Return psi = 1 + B / sqrt(p q'), for the sides' class shares p and q.

    B minimises n1 |B - B1|^2 + n2 |B B' - B2|^2 + n3 |B'B - B3|^2, where Bk is the excess of the
    k-th table of `pairs` over chance and nk its total, plus a weak pull towards homophily.
    """
    from scipy.optimize import minimize

    count, roots = prior.shape[1], np.sqrt(prior)
    n1, n2, n3 = np.minimum(pairs.sum(axis=(1, 2)), [np.inf, *[_MOST_PATHS_PER_CLASS * count] * 2])
    hunch = (np.diag(prior.all(axis=0)) - np.outer(*roots) * prior.all(axis=0).any()) / 2
    direct, src_paths, dst_paths = (
        _steadied(_excess(counts), counts.sum(), hunch) for counts in pairs
    )
    direct, n1 = (n1 * direct + _HUNCH * hunch) / (n1 + _HUNCH), n1 + _HUNCH

    def loss(flat: Floats) -> tuple[float, Floats]:
        b = flat.reshape(count, count)
        one, two, three = b - direct, b @ b.T - src_paths, b.T @ b - dst_paths
        value = n1 * (one**2).sum() + n2 * (two**2).sum() + n3 * (three**2).sum()
        return value, (2 * n1 * one + 4 * n2 * two @ b + 4 * n3 * b @ three).ravel()

    excess = minimize(loss, direct.ravel(), jac=True, method="L-BFGS-B").x.reshape(count, count)
    psi = np.maximum(1 + excess * inverse_of(np.outer(*roots)), _FLOOR)
    # Scaled so that a node which knows only its prior tells its neighbours nothing.
    for _ in range(100):
        psi /= (psi @ prior[1])[:, None]
        psi /= prior[0] @ psi
    return psi if bipartite else (psi + psi.T) / 2


def _steadied(excess: Floats, pairs: float, hunch: Floats) -> Floats:
    """With fewer pairs than cells, only the overall homophily can be told from noise."""
    overall = hunch * (excess * hunch).sum() / ((hunch**2).sum() or 1)
    doubt = (len(hunch) - 1) ** 2 * hunch.any()
    return excess + (overall - excess) * doubt / max(pairs + doubt, 1)


def _excess(counts: Floats) -> Floats:
    """(J - a b') / sqrt(a b'), for the joint distribution J with margins a and b."""
    joint = counts / max(counts.sum(), 1e-9)
    chance = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    return (joint - chance) * inverse_of(np.sqrt(chance))
