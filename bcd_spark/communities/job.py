"""The `communities` job, from its input tables to its findings."""

from typing import Any

from bcd_spark.communities import report, scores
from bcd_spark.communities.describe import describe
from bcd_spark.communities.graph import ROWS, build_graph
from bcd_spark.communities.methods import partition
from bcd_spark.communities.numbering import number
from bcd_spark.communities.previous import read_previous
from bcd_spark.communities.settings import CommunitySettings
from bcd_spark.run import Findings, Run
from bcd_spark.tables.load import names_of


def fit(run: Run, settings: CommunitySettings) -> Findings:
    runner = run.runner
    if settings.method not in ("auto", "fnmtf"):
        from bcd_spark.communities.baselines import BASELINES

        BASELINES[settings.method].check_size(run.sources["edges"].rows)
    edges = run.load("edges", by="src")
    ids = [edges.ids["src"], edges.ids["dst"]]
    names = [names_of(runner, column) for column in ids]
    graph = build_graph(runner, edges.rows)
    del edges
    run.count("edges", merged=graph.merged)
    known = None
    if "truth" in run.sources:
        known = scores.match_truth(run, graph.layers[ROWS], ids[ROWS], names[ROWS])
    previous = read_previous(run, graph, ids) if "previous" in run.earlier else None
    del ids

    outcome = partition(run, settings, graph, previous.labels if previous else None)

    numbered = number(runner, graph, outcome.labels, previous.earlier if previous else None)
    block_means = outcome.resolved.get("method") == "fnmtf" and settings.loss == "frobenius"
    described = describe(runner, graph, numbered, names, settings.resolution, block_means)
    metrics: dict[str, Any] = {"modularity": described.modularity, "count": numbered.count}
    if known is not None:
        metrics["nmi"] = scores.normalised_mutual_information(run, known, described.numbers[ROWS])
    if previous:
        metrics |= previous.changes(runner, described.numbers)
    notes = []
    if verdict := outcome.verdict:
        metrics["structure"] = verdict.structure
        if verdict.shuffled is not None:
            metrics["shuffled_modularity"] = verdict.shuffled
        if not verdict.structure:
            notes.append(
                "No community structure: the same edges shuffled at random reach a modularity of "
                f"{verdict.shuffled:.3f}, so these communities may be only noise."
            )
    return Findings(
        described.tables,
        metrics,
        outcome.iterations,
        outcome.converged,
        outcome.resolved,
        report.sections(described.summary, numbered.count, outcome.trace),
        {"next_community": numbered.unused},
        notes,
    )
