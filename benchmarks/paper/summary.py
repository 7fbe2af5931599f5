"""Means and spreads over seeds, and the paper's claims set against them."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

DEFAULT_LOSS, PUBLISHED_LOSS = "fnmtf, Poisson", "fnmtf, Frobenius"
LOSSES = [PUBLISHED_LOSS, DEFAULT_LOSS]
NMF_FAMILY = ["nmf", "gnmf", "bnmtf"]
NMI_MARGINS = {"nmf": 0.0583, "gnmf": 0.0313}
MODULARITY_MARGINS = {
    ("southern_women", "scotland", "uci_forum"): {"nmf": 0.057, "bnmtf": 0.011},
    ("movielens", "condmat"): {"nmf": 0.036, "bnmtf": 0.015},
}


def _over_seeds(runs: pd.DataFrame, figure: str, statistic: str = "mean") -> pd.DataFrame:
    """Return an input a row and a method a column, both in the order in which they ran."""
    table = runs.groupby(["input", "method"])[figure].agg(statistic).unstack()
    return table.reindex(index=runs.input.unique(), columns=runs.method.unique())


def _markdown(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _spread(runs: pd.DataFrame, figure: str, corner: str, places: int) -> str:
    def cell(mean: float, spread: float) -> str:
        if pd.isna(mean):
            return "refused"
        return f"{mean:.{places}f}" + (f" ± {spread:.{places}f}" if pd.notna(spread) else "")

    means, spreads = _over_seeds(runs, figure), _over_seeds(runs, figure, "std")
    rows = ([name, *map(cell, means.loc[name], spreads.loc[name])] for name in means.index)
    return _markdown([corner, *means.columns], rows)


def claims(planted: pd.DataFrame, real: pd.DataFrame) -> Iterator[list[str]]:
    """Yield each claim, the paper's figure, and ours under the published and the default loss."""

    def row(claim: str, paper: float, ours: pd.Series, style: str) -> list[str]:
        verdicts = (f"{x:{style}}, {'holds' if x >= paper else 'fails'}" for x in ours[LOSSES])
        return [claim, f"{paper:{style}}", *verdicts]

    nmi = _over_seeds(planted, "nmi")
    easy = nmi.index.astype(float) < 0.45
    yield row("Lowest NMI up to a ratio of 0.4", 0.8, nmi[easy].min(), ".2f")
    hard = nmi[~easy].mean()
    for peer, margin in NMI_MARGINS.items():
        yield row(
            f"Mean NMI from 0.5 on, relative to {peer}", margin, hard / hard[peer] - 1, "+.2%"
        )
    for names, margins in MODULARITY_MARGINS.items():
        if len(some := real[real.input.isin(names)]):
            modularity = _over_seeds(some, "modularity").mean()
            for peer, margin in margins.items():
                claim = f"Q above {peer} on {', '.join(some.input.unique())}"
                yield row(claim, margin, modularity - modularity[peer], "+.3f")
    for name, runs in (("planted graphs", planted), ("real networks", real)):
        if len(runs):
            seconds = _over_seeds(runs, "seconds").sum()
            claim = f"Times faster than the fastest other NMF, {name} in total"
            yield row(claim, 1, seconds[NMF_FAMILY].min() / seconds, ".2f")


def _split(runs: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    is_planted = runs.input.isin(runs.input[runs.nmi.notna()])
    return runs[is_planted], runs[~is_planted]


def tables(runs: pd.DataFrame) -> str:
    planted, real = _split(runs)
    parts = {
        "NMI on planted graphs": _spread(planted, "nmi", "p_out / p_in", 2),
        "Seconds on planted graphs": _spread(planted, "seconds", "p_out / p_in", 2),
    }
    if len(real):
        parts["Modularity on real networks"] = _spread(real, "modularity", "Network", 3)
        parts["Seconds on real networks"] = _spread(real, "seconds", "Network", 2)
    parts["The paper's claims"] = _markdown(["Claim", "Paper", *LOSSES], claims(planted, real))
    capped = runs[runs.converged.eq(False)].groupby("method").size()
    parts["Runs stopped by the iteration cap"] = _markdown(
        ["Method", "Runs"], ([method, str(count)] for method, count in capped.items())
    )
    return "\n\n".join(f"## {title}\n\n{table}" for title, table in parts.items())


def plot(runs: pd.DataFrame, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    planted, _ = _split(runs)
    means, spreads = _over_seeds(planted, "nmi"), _over_seeds(planted, "nmi", "std").fillna(0)
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.subplots()
    for method, marker in zip(means.columns, "osD^v<x", strict=True):
        style: dict[str, Any] = {"marker": marker, "markersize": 4, "linewidth": 1.3, "capsize": 2}
        axes.errorbar(
            means.index.astype(float), means[method], spreads[method], label=method, **style
        )
    axes.set(xlabel="p_out / p_in", ylabel="NMI, mean and standard deviation")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "planted"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
