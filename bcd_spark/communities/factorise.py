"""Fits F-NMTF with no tuning: picks the start and the regulariser's strength, then iterates."""

from collections.abc import Iterator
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
from bcd_spark.communities.softening import soften
from bcd_spark.communities.spectrum import Spectrum, spectrum_of
from bcd_spark.engine.steps import Shards
from bcd_spark.run import Run

ITERATIONS = 100
TOLERANCE = 1e-5
PUBLISHED_STRENGTH = 0.1
STRENGTHS = (0.0, 0.03, 0.1, 0.3)
# Above this many edges, the trials share their start and their bases with the final fit.
LARGE = 2_000_000
# Spectral starts: as many as fit this many edges times clusters, within these bounds.
START_WORK, STARTS = 20_000_000, (1, 8)
# Spectral starts differ by less than this share of the objective, so one further behind ends them.
WITHIN_REACH = 0.05
# Softening sends a dense row for each node, so it is for few clusters.
MOST_SOFT = 32

Bases = tuple[Shards | None, Shards | None]


@dataclass(frozen=True, eq=False)
class Fit:
    model: Model
    state: State
    trace: list[float]  # the objective at the start and after each iteration
    converged: bool

    @property
    def objective(self) -> float:
        return self.trace[-1]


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


def from_spectrum(model: Model, spectrum: Spectrum) -> Iterator[Fit]:
    for attempt in range(np.clip(START_WORK // (model.graph.edges * model.count), *STARTS)):
        start = spectrum.cluster(model.count, model.seed + attempt)
        yield descend(model, soften(model, start) if model.count <= MOST_SOFT else start, 20)


@dataclass(frozen=True)
class Factoriser:
    run: Run
    settings: CommunitySettings
    count: int

    def fit(self, graph: Graph, found: list[Labels] | None = None, keep_start: bool = False) -> Fit:
        """`found` is a partition to start from. With `keep_start`, no other start is tried."""
        settings = self.settings
        start, spectral = self._merged(graph, found, keep_start), False
        if not keep_start and graph.edges <= LARGE:
            start, spectral = self._better_start(graph, start)
        default = None if settings.loss == "poisson" else PUBLISHED_STRENGTH
        beta, alpha = (default if v is None else v for v in (settings.beta, settings.alpha))
        if beta is None or alpha is None:
            strengths, bases = self._choose_strengths(graph, start, spectral, [beta, alpha])
        else:
            strengths, bases = (beta, alpha), None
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

    def _merged(self, graph: Graph, found: list[Labels] | None, only: bool = False) -> list[Labels]:
        """A partition, by default the multilevel search's, merged down to r."""
        numbered = self._enough_communities(graph, found, only)
        return merge_to(self.run.runner, graph, numbered, self.count)

    def _better_start(self, graph: Graph, start: list[Labels]) -> tuple[list[Labels], bool]:
        """`start` or spectral clusters, whichever fits better, and whether it was the latter."""
        model, width = self._model(graph), min(self.count, MOST_COLUMNS) + 4
        best = first = descend(model, start, iterations=20)
        for fit in from_spectrum(model, spectrum_of(model.runner, graph, width, model.seed)):
            if fit.objective > first.objective + WITHIN_REACH * abs(first.objective):
                break
            best = min(best, fit, key=lambda fit: fit.objective)
        return best.state.labels, best is not first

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
            nodes, poisson = graph.layers[side].count, settings.loss == "poisson"
            k, seed = settings.neighbours, settings.seed
            factor = neighbour_graph(runner, graph, side, k, seed, weighted=not poisson)
            return basis(runner, factor, nodes, self.count, settings.seed, unit_rows=poisson)

        return of_side(ROWS), of_side(COLUMNS)

    def _choose_strengths(
        self, graph: Graph, start: list[Labels], spectral: bool, given: list[float | None]
    ) -> tuple[tuple[float, float], Bases | None]:
        """The strengths, and bases if these can be used again.

        They are the strongest that predict held-out edges about as well as the best: within half
        a standard error, since the fits share most of their labels and so most of their noise.
        """

        def with_default(value: float) -> tuple[float, float]:
            beta, alpha = (value if strength is None else strength for strength in given)
            return beta, alpha

        split, large = hold_out(self.run.runner, graph, self.settings.seed), graph.edges > LARGE
        bases = self._bases(split.training, with_default(1))
        if not large:  # the given start has seen the held-out edges
            start = self._merged(split.training, None)
            start = self._better_start(split.training, start)[0] if spectral else start
        chosen, best = 0.0, 0.0
        for value in STRENGTHS:
            model = self._model(split.training, bases, with_default(value))
            score, error = split.likelihood(descend(model, start, 1 if large else 20).state)
            self.run.progress(f"Regulariser {value}: held-out likelihood {score:.4f}")
            # Where nothing beats chance, the scores say nothing about the regulariser.
            if score <= max(0, best - error / 2):
                break
            chosen, best = value, max(best, score)
        return with_default(chosen), bases if large else None
