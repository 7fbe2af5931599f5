"""Fits F-NMTF with no tuning: picks the start and the regulariser's strength, then iterates."""

import os
from dataclasses import dataclass, replace

import numpy as np

from bcd_spark.communities.fnmtf import Model, State
from bcd_spark.communities.graph import COLUMNS, ROWS, Graph, Labels
from bcd_spark.communities.held_out import hold_out
from bcd_spark.communities.merging import merge_to
from bcd_spark.communities.multilevel import Search
from bcd_spark.communities.neighbours import MOST_COLUMNS, basis, neighbour_graph
from bcd_spark.communities.numbering import Numbered, number
from bcd_spark.communities.settings import CommunitySettings
from bcd_spark.communities.spectrum import Spectrum, spectrum_of
from bcd_spark.engine.steps import Shards
from bcd_spark.run import Run

P = eval(os.environ.get("P", "{}"))
ITERATIONS = 100
TOLERANCE = 1e-5
PUBLISHED_STRENGTH = 0.1
STRENGTHS = P.get("strengths", (0.0, 0.03, 0.1, 0.3))
# Above this many edges, the trials share their start and their bases with the final fit.
LARGE = 2_000_000
# Spectral starts: as many as fit this many edges times clusters, within these bounds.
START_WORK, STARTS = 20_000_000, (1, 8)

Bases = tuple[Shards | None, Shards | None]


@dataclass(frozen=True, eq=False)
class Fit:
    model: Model
    state: State
    trace: list[float]  # the objective at the start and after each iteration
    converged: bool


def descend(
    model: Model,
    labels: list[Labels],
    iterations: int = ITERATIONS,
    tolerance: float = TOLERANCE,
    run: Run | None = None,
) -> Fit:
    """Iterate until no label moves, or the objective falls by less than `tolerance` of itself."""
    state = model.start(labels)
    trace, converged = [model.objective(state)], False
    while len(trace) <= iterations and not (converged and tolerance):
        state = model.iterate(state)
        trace.append(model.objective(state))
        settled = not state.reseeded and trace[-2] - trace[-1] < tolerance * abs(trace[-1])
        converged = not state.moved or settled
        if run:
            message = f"F-NMTF: objective {trace[-1]:.6g}, {state.moved:,} nodes moved"
            run.progress(message, len(trace) - 1, iterations)
    return Fit(model, state, trace, converged)


def from_spectrum(model: Model, spectrum: Spectrum) -> list[Fit]:
    tries = int(np.clip(START_WORK // (model.graph.edges * model.count), *STARTS))
    return [
        descend(model, spectrum.cluster(model.count, model.seed + attempt), iterations=20)
        for attempt in range(tries)
    ]


@dataclass(frozen=True)
class Factoriser:
    run: Run
    settings: CommunitySettings
    count: int

    def fit(self, graph: Graph, found: list[Labels] | None = None, keep_start: bool = False) -> Fit:
        """`found` is a partition to start from. With `keep_start`, no other start is tried."""
        settings = self.settings
        start = self._start(graph, found, keep_start)
        default = None if settings.loss == "poisson" else PUBLISHED_STRENGTH
        given = [default if value is None else value for value in (settings.beta, settings.alpha)]
        bases = None
        if given[ROWS] is None or given[COLUMNS] is None:
            strengths, bases = self._choose_strengths(graph, start, given)
        else:
            strengths = given[ROWS], given[COLUMNS]
        model = self._model(graph, bases or self._bases(graph, strengths), strengths)
        tolerance = TOLERANCE if settings.tolerance is None else settings.tolerance
        return descend(model, start, settings.iterations or ITERATIONS, tolerance, self.run)

    def _model(
        self, graph: Graph, bases: Bases = (None, None), strengths: tuple[float, float] = (0, 0)
    ) -> Model:
        poisson = self.settings.loss == "poisson"
        return Model(
            self.run.runner, graph, self.count, poisson, bases, strengths, self.settings.seed
        )

    def _start(self, graph: Graph, found: list[Labels] | None, only: bool = False) -> list[Labels]:
        """The multilevel result merged to r or, if they fit better, spectral clusters."""
        runner, model = self.run.runner, self._model(graph)
        start = merge_to(runner, graph, self._enough_communities(graph, found, only), self.count)
        if only or graph.edges > LARGE:
            return start
        spectrum = spectrum_of(runner, graph, min(self.count, MOST_COLUMNS) + 4, self.settings.seed)
        fits = [descend(model, start, iterations=20), *from_spectrum(model, spectrum)]
        if P.get("v"):
            print([round(f.trace[-1] / graph.total, 4) for f in fits])
        return min(fits, key=lambda fit: fit.trace[-1]).state.labels

    def _enough_communities(self, graph: Graph, found: list[Labels] | None, only: bool) -> Numbered:
        """Raise the resolution while there are too few. Reseeding makes up any that still lack."""
        search = Search(self.run, 1.0, self.settings.seed, cycles=1, quick=True)
        numbered = number(self.run.runner, graph, found or search.find(graph).labels)
        for resolution in (2.0, 4.0, 16.0):
            if only or numbered.count >= 0.9 * self.count:
                break
            labels = replace(search, resolution=resolution).find(graph).labels
            numbered = number(self.run.runner, graph, labels)
        return numbered

    def _bases(self, graph: Graph, strengths: tuple[float, float]) -> Bases:
        runner, settings = self.run.runner, self.settings

        def of_side(side: int) -> Shards | None:
            if not strengths[side]:
                return None
            self.run.progress(f"Finding the nearest neighbours of the {('src', 'dst')[side]} nodes")
            factor = neighbour_graph(runner, graph, side, settings.neighbours, settings.seed)
            nodes, poisson = graph.layers[side].count, settings.loss == "poisson"
            return basis(runner, factor, nodes, self.count, settings.seed, unit_rows=poisson)

        return of_side(ROWS), of_side(COLUMNS)

    def _choose_strengths(
        self, graph: Graph, start: list[Labels], given: list[float | None]
    ) -> tuple[tuple[float, float], Bases | None]:
        """The strengths that best predict held-out edges, and bases if these can be used again."""

        def with_default(value: float) -> tuple[float, float]:
            beta, alpha = (value if strength is None else strength for strength in given)
            return beta, alpha

        split, large = hold_out(self.run.runner, graph, self.settings.seed), graph.edges > LARGE
        bases = self._bases(split.training, with_default(1))
        start = start if large else self._start(split.training, None)
        scores: list[float] = []
        for value in STRENGTHS:
            model = self._model(split.training, bases, with_default(value))
            scores.append(split.likelihood(descend(model, start, 1 if large else 20).state))
            self.run.progress(f"Regulariser {value}: held-out likelihood {scores[-1]:.4f}")
            if scores[-1] < max(scores) and not P.get("v"):
                break
        if P.get("v"):
            print(np.round(scores, 4))
        return with_default(STRENGTHS[int(np.argmax(scores))]), bases if large else None
