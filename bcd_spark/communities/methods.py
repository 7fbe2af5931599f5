"""Runs the method that the settings name, as far as a label for every node."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bcd_spark import limits
from bcd_spark.communities import chance
from bcd_spark.communities.connected import split_disconnected
from bcd_spark.communities.factorise import Factoriser, Fit, from_spectrum
from bcd_spark.communities.fnmtf import Model
from bcd_spark.communities.graph import COLUMNS, Graph, Labels, Nodes
from bcd_spark.communities.multilevel import Found, Search
from bcd_spark.communities.numbering import number
from bcd_spark.communities.settings import CommunitySettings
from bcd_spark.communities.spectrum import Spectrum, spectrum_of
from bcd_spark.engine.kernels import Keys
from bcd_spark.engine.steps import Out, Part
from bcd_spark.errors import InputError
from bcd_spark.run import Run

# The widths at which the spectrum is searched for weak communities.
WIDTHS = (12, 32, 96)


@dataclass(frozen=True, eq=False)
class Outcome:
    labels: list[Labels]
    iterations: int
    converged: bool
    trace: dict[str, list[float]] = field(default_factory=dict)
    resolved: dict[str, Any] = field(default_factory=dict)
    verdict: chance.Verdict | None = None  # only where the count was estimated


def partition(
    run: Run, settings: CommunitySettings, graph: Graph, start: list[Labels] | None
) -> Outcome:
    """`start` is an earlier run's partition."""
    most = min(layer.count for layer in graph.layers)
    if settings.count is not None and settings.count > most:
        raise InputError(
            f"--count is {settings.count}, but one side of the graph has only {most:,} nodes, and "
            f"each community needs one. Choose {most:,} or fewer, or leave --count out."
        )
    if settings.method == "auto" and settings.count is None:
        return _auto(run, settings, graph, start)
    count, found, verdict = settings.count, start, None
    if count is None and settings.method != "guimera":
        search = replace(settings, iterations=None, tolerance=None)
        estimate = _auto(run, search, graph, start)
        found, verdict = estimate.labels, estimate.verdict
        count = min(number(run.runner, graph, found).count, most, limits.FNMTF_COMMUNITIES)
        run.progress(f"Estimated {count:,} communities")
    if settings.method in ("auto", "fnmtf"):
        assert count is not None
        outcome = _paired(Factoriser(run, settings, count).fit(graph, found, bool(start)), settings)
    else:
        from bcd_spark.communities.on_driver import run_baseline

        outcome = Outcome(*run_baseline(run.runner, settings, graph, count))
    return replace(outcome, resolved=outcome.resolved | {"count": count}, verdict=verdict)


def _auto(
    run: Run, settings: CommunitySettings, graph: Graph, start: list[Labels] | None
) -> Outcome:
    search = Search(
        run, settings.resolution, settings.seed, settings.iterations, settings.tolerance
    )
    found, verdict = replace(search, gentle=bool(start)).find(graph, start), chance.Verdict()
    if chance.may_be_chance(graph, found.modularity):
        run.progress("The modularity is low: trying a spectral start, and a shuffled graph")
        search = replace(search, cycles=None, tolerance=None)
        if not start and (spectrum := _detect(run, graph, settings.seed)).count > 1:
            found = max(found, _from_spectrum(search, graph, spectrum), key=lambda f: f.modularity)
        shuffled = search.find(chance.shuffled(run.runner, graph, settings.seed)).modularity
        verdict = chance.Verdict(bool(found.modularity > shuffled + chance.margin(graph)), shuffled)
    labels = found.labels
    if found.modularity <= 1 - settings.resolution + 1e-9:  # no better than a single community
        labels = [Labels.of(run.runner.step(_unite, layer.nodes)) for layer in graph.layers]
    labels = split_disconnected(run.runner, graph, labels)
    return Outcome(
        labels, len(found.trace), found.converged, {"modularity": found.trace}, {}, verdict
    )


def _detect(run: Run, graph: Graph, seed: int) -> Spectrum:
    for width in WIDTHS:
        spectrum = spectrum_of(run.runner, graph, width, seed)
        if spectrum.count < width - 2:
            break
    return spectrum


def _from_spectrum(search: Search, graph: Graph, spectrum: Spectrum) -> Found:
    """Poisson F-NMTF at the spectrum's count, and at higher ones while Q rises.

    Near the limit of detection, noise hides some of the eigenvalues.
    """
    best = Found([], [-np.inf], True)
    for count in range(spectrum.count, min(spectrum.count + 6, len(spectrum.values)) + 1):
        fits = from_spectrum(Model(search.runner, graph, count, seed=search.seed), spectrum)
        labels = _pair(min(fits, key=lambda fit: fit.objective), search.resolution)
        swept = search.refine(graph, labels)
        if swept.modularity <= best.modularity:
            break
        best = Found(swept.labels, [swept.modularity], True)
    return best


def _paired(fit: Fit, settings: CommunitySettings) -> Outcome:
    beta, alpha = fit.model.strengths
    resolved = {"method": "fnmtf", "alpha": alpha, "beta": beta}
    labels = _pair(fit, settings.resolution)
    return Outcome(labels, len(fit.trace) - 1, fit.converged, {"objective": fit.trace}, resolved)


def _pair(fit: Fit, resolution: float) -> list[Labels]:
    """Pair each column cluster with a row cluster so that Q is highest."""
    from scipy.optimize import linear_sum_assignment

    W, (rows, columns) = fit.state.W / fit.model.graph.total, fit.state.labels
    gains = W - resolution * np.outer(W.sum(axis=1), W.sum(axis=0))
    partners = linear_sum_assignment(gains.T, maximize=True)[1].astype(np.int64)
    nodes = fit.model.graph.layers[COLUMNS].nodes
    return [rows, Labels.of(fit.model.runner.step(_rename, nodes, columns.own, names=partners))]


def _unite(part: Part, nodes: Nodes) -> Out:
    return nodes.labelled(np.zeros(len(nodes), np.int64))


def _rename(part: Part, nodes: Nodes, labels: Keys, *, names: Keys) -> Out:
    return nodes.labelled(names.take(labels))
