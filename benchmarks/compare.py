"""Run the jobs beside their peers, and print each figure beside its target.

ROW is a name from --list, the start of one (`spark`, `quality/ndcg`) or a pattern (`*/train`);
with none, every row runs. Peers' measurements are reused from the results file, and ours are
taken afresh. Run it on an idle machine, after one run of each job has compiled its kernels.
"""

import argparse
import os
import sys
from fnmatch import fnmatch
from pathlib import Path

import psutil

from benchmarks.inputs import MissingInputError
from benchmarks.rows import Row, in_process, on_spark, overheads, public_data, refresh
from benchmarks.session import Session, Side

GROUPS = {
    "quality": public_data,
    "spark": on_spark,
    "python": in_process,
    "overhead": overheads,
    "refresh": refresh,
}
ROWS: dict[str, Row] = {
    f"{group}/{name}": row for group, module in GROUPS.items() for name, row in module.ROWS.items()
}
RETAKE: dict[str, frozenset[Side]] = {
    "peers": frozenset({"ours"}),
    "all": frozenset(),
    "none": frozenset({"ours", "peers"}),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW")
    add("--list", action="store_true", help="print the rows' names and stop")
    for name, default, meaning in (
        ("data", os.environ.get("BCD_DATA"), "public data sets, a folder each (default: BCD_DATA)"),
        ("large", None, "holds planted/, ratings/ and labelled/, of ten million edges each"),
        ("large10", None, "the same at ten times the size"),
        ("input", None, "a folder of your own Parquet tables, in place of each row's input"),
        ("work", "build/benchmark", "for generated inputs, outputs and results.json"),
    ):
        add(f"--{name}", type=lambda text: Path(text).resolve(), default=default, help=meaning)
    add("--reuse", choices=RETAKE, default="peers", help="which saved measurements to keep")
    add("--peers-only", action="store_true", help="measure the peers and not the jobs")
    add("--cores", type=int, default=psutil.cpu_count(), help="for both sides (default: all)")
    add("--memory", default="8g", help="Spark's heap, for both sides (default: 8g)")
    return parser


def select(patterns: list[str]) -> list[str]:
    return [
        name
        for name in ROWS
        if any(fnmatch(name, pattern) or fnmatch(name, f"{pattern}/*") for pattern in patterns)
    ]


def report(name: str, session: Session) -> bool:
    """Print a row's figures as lines of a Markdown table; return whether none fell short."""
    passed = True
    try:
        for figure in ROWS[name](session):
            target = verdict = ""
            if figure.target is not None:
                target = f"{'<=' if figure.at_most else '>='} {figure.target:g}"
                verdict = "met" if figure.met else "MISSED"
            cells = [name, figure.what, f"{figure.value:.4g}", target, verdict, figure.detail]
            print("|", " | ".join(cells), "|", flush=True)
            passed &= figure.met
    except MissingInputError as reason:
        print(f"| {name} | | | | skipped | {reason} |", flush=True)
    except Exception as error:  # One broken row must not cost the hours that the others take.
        print(f"| {name} | | | | FAILED | {type(error).__name__} |", flush=True)
        print(error, file=sys.stderr)
        return False
    return passed


def main() -> int:
    parser = _parser()
    args = parser.parse_args()
    if unknown := [pattern for pattern in args.rows if not select([pattern])]:
        parser.error(f"no row matches {', '.join(unknown)}; see --list")
    names = select(args.rows or ["*"])
    if args.list:
        print("\n".join(names))
        return 0
    if args.cores < psutil.cpu_count():
        # Every child inherits this, whichever threading library it uses.
        psutil.Process().cpu_affinity(psutil.Process().cpu_affinity()[: args.cores])
    args.work.mkdir(parents=True, exist_ok=True)
    session = Session(
        folders={"data": args.data, "large": args.large, "large10": args.large10},
        input=args.input,
        work=args.work,
        results=args.work / "results.json",
        cores=args.cores,
        memory=args.memory,
        retake=RETAKE[args.reuse],
        peers_only=args.peers_only,
    )
    print("| Row | Figure | Measured | Target | | Beside |\n|---|---|---|---|---|---|")
    outcomes = [report(name, session) for name in names]
    return 0 if all(outcomes) else 1
