"""The `classify` job: reads its tables, runs a method, and describes the result."""

from collections.abc import Iterator

from bcd_spark.classify.choice import Choice, Methods
from bcd_spark.classify.inputs import read_inputs
from bcd_spark.classify.predictions import STATUSES, Summary, score, tabulate
from bcd_spark.classify.problem import Outcome
from bcd_spark.classify.sections import describe
from bcd_spark.classify.settings import ClassifySettings
from bcd_spark.errors import InputError
from bcd_spark.run import Findings, Run


def fit(run: Run, settings: ClassifySettings) -> Findings:
    _refuse_conflicts(run, settings)
    inputs = read_inputs(run, settings)
    problem, methods = inputs.problem, Methods(inputs.problem)
    choice = methods.choose()
    outcome = methods.run(choice.method)
    held = problem.graph.nodes, inputs.names, problem.given.labels, outcome.probabilities
    constants = {"classes": problem.classes, "bipartite": settings.bipartite}
    done = run.runner.step(tabulate, *held, inputs.truth, **constants)
    summary: Summary = done.total
    metrics = {
        "method": choice.method,
        "classes": problem.classes.labels.to_pylist(),
        **dict(zip(STATUSES, summary.statuses.tolist())),
        **(score(summary, problem.classes) if inputs.truth else {}),
    }
    if choice.reason:
        metrics["reason"] = choice.reason
        metrics["validation"] = {name: found.accuracy for name, found in choice.scores.items()}
    return Findings(
        {"predictions": done.table},
        metrics,
        outcome.loop.count,
        outcome.loop.converged,
        {"method": choice.method, **outcome.resolved},
        list(describe(problem, choice, outcome, summary)),
        outcome.details,
        list(_notes(run, choice, outcome, summary)),
    )


def _refuse_conflicts(run: Run, settings: ClassifySettings) -> None:
    given = {
        "--homophily": settings.homophily is not None,
        "--potential": "potential" in run.sources,
        "--strength": settings.strength is not None,
    }
    flags = [flag for flag, present in given.items() if present]
    if len(flags) > 1:
        raise InputError(f"{' and '.join(flags)} each set the edge potential. Give only one.")
    if flags and settings.method not in ("auto", "belief"):
        raise InputError(f"{flags[0]} is for --method belief, not {settings.method}. Drop one.")


def _notes(run: Run, choice: Choice, outcome: Outcome, summary: Summary) -> Iterator[str]:
    users = {"features": ("iterative", "belief"), "priors": ("belief",)}
    for table, methods in users.items():
        if table in run.sources and choice.method not in methods:
            yield f"The {choice.method} method does not use --{table}; {methods[0]} does."
    if unreached := summary.statuses[-1]:
        within = "" if outcome.loop.converged else f" in {outcome.loop.count} iterations"
        yield f"No evidence reached {unreached:,} of the nodes{within}, so they have no label."
    if summary.given_truth:
        yield f"The scores leave out {summary.given_truth:,} nodes of --truth with a given label."
