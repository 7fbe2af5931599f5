"""Rerun the F-NMTF paper's evaluation: NMI on planted graphs and modularity on real networks.

Every finished run is appended to OUTPUT/runs.jsonl, so the same command carries on after an
interruption. Tables are printed as Markdown, and the plot is written to OUTPUT/planted.svg.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from time import perf_counter
from typing import Any

import pandas as pd
import scipy.sparse as sp
from sklearn.metrics import normalized_mutual_info_score

import bcd_spark as bcd
from benchmarks import graphs, scores
from benchmarks.inputs import Bipartite
from benchmarks.paper import summary
from benchmarks.scores import Figures, Labels

METHODS: dict[str, dict[str, Any]] = {
    "auto": {"method": "auto"},
    summary.DEFAULT_LOSS: {"method": "fnmtf", "loss": "poisson"},
    summary.PUBLISHED_LOSS: {"method": "fnmtf", "loss": "frobenius"},
    "nmf": {"method": "nmf"},
    "gnmf": {"method": "gnmf"},
    "bnmtf": {"method": "bnmtf"},
    "guimera": {"method": "guimera"},
}
FIND_THEIR_OWN_COUNT = {"auto", "guimera"}
RATIOS = [tenths / 10 for tenths in range(1, 10)]
SIZE, GROUPS, P_IN = 1000, 5, 0.1
MAX_COUNT = 50


@dataclass(frozen=True)
class Case:
    matrix: sp.csr_matrix
    count: int
    truth: Labels | None = None


def planted(ratio: float, seed: int, size: int = SIZE) -> Case:
    matrix, group = graphs.planted(size, GROUPS, P_IN, ratio * P_IN, seed)
    return Case(matrix, GROUPS, group)


@cache
def network(folder: Path) -> Case:
    """A real network has no true count, so methods that need one get the count `auto` finds."""
    matrix = Bipartite(folder).matrix
    return Case(matrix, min(bcd.find_communities(matrix).metrics["count"], MAX_COUNT))


def measure(case: Case, method: str, seed: int) -> Figures:
    count = {} if method in FIND_THEIR_OWN_COUNT else {"count": case.count}
    start = perf_counter()
    found = bcd.find_communities(case.matrix, seed=seed, **METHODS[method], **count)
    seconds = perf_counter() - start
    rows, columns = scores.labels_of(found, case.matrix.shape)
    figures = {"seconds": seconds, "converged": found.converged, "count": case.count}
    if case.truth is None:
        return figures | {"modularity": scores.modularity(case.matrix, rows, columns)}
    return figures | {"nmi": normalized_mutual_info_score(case.truth, rows)}


@cache
def _warm_up(method: str) -> None:
    """Keep imports and the loading of kernels out of a method's first timing."""
    measure(planted(0.5, 0, size=200), method, 0)


def _pending(folders: list[Path], seeds: int, done: pd.DataFrame) -> Iterator[dict[str, Any]]:
    finished = {(run["input"], run["method"], run["seed"]) for run in done.to_dict("records")}
    for seed in range(seeds):
        cases = {f"{ratio:.1f}": partial(planted, ratio, seed) for ratio in RATIOS}
        cases |= {folder.name: partial(network, folder) for folder in folders}
        for name, case in cases.items():
            for method in METHODS:
                if (name, method, seed) not in finished:
                    _warm_up(method)
                    print(f"seed {seed}, {name}, {method}", file=sys.stderr)
                    try:
                        figures = measure(case(), method, seed)
                    except bcd.InputError as refusal:
                        print(refusal, file=sys.stderr)
                        figures = {}
                    yield {"input": name, "method": method, "seed": seed, **figures}


def _read(log: Path) -> pd.DataFrame:
    return pd.DataFrame(map(json.loads, log.read_text().splitlines()))


def main() -> int:
    parser = argparse.ArgumentParser("scripts/reproduce", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, nargs="?", help="holds NAME/edges.parquet for each real network")
    add("--networks", nargs="+", metavar="NAME", help="only these (default: all in the folder)")
    add("--seeds", type=int, default=50, help="runs of each method on each input (default: 50)")
    add("--output", type=Path, default=Path("build/reproduce"), help="default: build/reproduce")
    args = parser.parse_args()

    found = sorted({p.parent for p in args.folder.glob("*/edges*")}) if args.folder else []
    if missing := set(args.networks or []) - {folder.name for folder in found}:
        parser.error(f"no edges table for {', '.join(sorted(missing))}")
    if args.folder and not found:
        parser.error(f"{args.folder} has no NAME/edges.parquet")
    folders = [folder for folder in found if not args.networks or folder.name in args.networks]

    args.output.mkdir(parents=True, exist_ok=True)
    log = args.output / "runs.jsonl"
    with log.open("a") as lines:
        for run in _pending(folders, args.seeds, _read(log)):
            print(json.dumps(run), file=lines, flush=True)
    runs = _read(log)
    print(summary.tables(runs))
    summary.plot(runs, args.output / "planted.svg")
    return 0
