"""What start-up, compiling, tuning, more blocks, more data and a hub cost us."""

import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import graphs, spark
from benchmarks.inputs import locate
from benchmarks.rows import Figure, Row, cost, on_spark, quality
from benchmarks.scores import Figures
from benchmarks.session import Job, Session

# Each job, its large input, a small input, and how its output is scored.
JOBS = {
    "communities": (on_spark.COMMUNITIES, "planted", "scotland", on_spark.score_communities),
    "fnmtf": (on_spark.FNMTF, "planted", "condmat", on_spark.score_communities),
    "train": (on_spark.TRAIN, "ratings", "filmtrust", on_spark.score_model),
    "recommend": (on_spark.RECOMMEND, "ratings", "filmtrust", None),
    "relational": (on_spark.RELATIONAL, "labelled", "cora", on_spark.score_classes),
    "belief": (on_spark.BELIEF, "labelled", "cora", on_spark.score_classes),
    "fraud": (on_spark.FRAUD, "ratings", "bitcoin_otc", None),
}


def _usual(session: Session, name: str) -> Figures:
    job, large, _, score = JOBS[name]
    return session.job(job, session.folder("large", large), score)


def _command_line(session: Session, job: Job, folder: Path, **environment: str) -> Figures:
    options = {**job.arguments(folder), "master": session.local.master}
    words = [word for key, value in options.items() for word in (f"--{key}", value)]
    with tempfile.TemporaryDirectory(dir=session.work) as outputs:
        command = ["bcd-spark", job.name, *words, "--output", Path(outputs, "output")]
        return spark.run(command, **environment)


def _best(*runs: Figures) -> Figures:
    return min(runs, key=lambda figures: figures["wall_seconds"])


def start_up(session: Session) -> Iterator[Figure]:
    folder = session.folder("data", "condmat")

    def copy() -> Figures:
        with tempfile.TemporaryDirectory(dir=session.work) as outputs:
            arguments = [session.local.master, locate(folder, "edges"), Path(outputs, "copy")]
            return spark.run([sys.executable, "-m", "benchmarks.copy_table", *arguments])

    run = partial(_command_line, session, on_spark.COMMUNITIES, folder)
    floor = session.measure("peers", "copy_table", folder, lambda: _best(copy(), copy()))
    ours = session.measure("ours", "bcd-spark communities", folder, lambda: _best(run(), run()))
    yield cost("times a bare PySpark script", ours, floor, 1.5, "wall_seconds")


def help_time(session: Session) -> Iterator[Figure]:
    for words in (["--help"], ["communities", "--help"]):
        run = partial(spark.run, ["bcd-spark", *words])
        what = " ".join(words)
        ours = session.measure("ours", what, spark.SCALA, lambda run=run: _best(run(), run()))  # type: ignore[misc]
        yield Figure(f"seconds for {what}", ours["wall_seconds"], 0.5, at_most=True)


def compile_time(name: str, session: Session) -> Iterator[Figure]:
    job, _, small, _ = JOBS[name]
    folder = session.folder("data", small)

    def take() -> Figures:
        # Without --model, recommend trains first, and so compiles the most that it ever does.
        with tempfile.TemporaryDirectory(dir=session.work) as cache:
            cold, warm = (
                _command_line(session, job, folder, NUMBA_CACHE_DIR=cache) for _ in range(2)
            )
        return {"seconds": cold["wall_seconds"] - warm["wall_seconds"]}

    ours = session.measure("ours", f"compile {name}", folder, take)
    yield Figure("seconds compiling", ours["seconds"], 20, at_most=True)


def tuning(automatic: Job, given: Job, large: str, session: Session) -> Iterator[Figure]:
    runs = (session.job(job, session.folder("large", large)) for job in (automatic, given))
    yield cost("times the run with settings given", *runs, 1.5)


def blocks(name: str, session: Session) -> Iterator[Figure]:
    job, large, _, _ = JOBS[name]
    few, many = (session.job(job.but(blocks=n), session.folder("large", large)) for n in (2, 16))
    yield cost("16 blocks against 2", many, few, 2)


def scale(name: str, session: Session) -> Iterator[Figure]:
    job, large, _, _ = JOBS[name]
    base = _usual(session, name)
    if name == "recommend":
        folder = graphs.ten_times_the_users(session.work, session.folder("large", large))
    else:
        folder = session.folder("large10", large)
    tenfold = session.job(job, folder)
    yield cost("time at ten times the input", tenfold, base, 12)
    yield cost("Python driver's peak memory (MB)", tenfold, base, 1.5, "driver_mb")
    yield Figure("a worker's peak memory (MB)", tenfold["worker_mb"], None)


def skew(name: str, session: Session) -> Iterator[Figure]:
    job = JOBS[name][0].but(blocks=16)
    even, hub = (session.job(job, graphs.skewed(session.work, hub)) for hub in (False, True))
    yield cost("a hub against an even graph", hub, even, 2)


def small_driver(name: str, session: Session) -> Iterator[Figure]:
    cluster = spark.Spark(f"local-cluster[{session.cores},1,1024]", "1g")
    job, large, _, score = JOBS[name]
    job = replace(job, tables=("ratings", "trust")) if name == "train" else job
    ours = session.job(job, session.folder("large", large), score, cluster)
    yield Figure("Python driver's peak memory (MB)", ours["driver_mb"], 1000, at_most=True)
    if "modularity" in ours:
        yield quality("modularity", ours, 0.645, {})


def sizing(name: str, session: Session) -> Iterator[Figure]:
    job, large, _, _ = JOBS[name]
    for count in (2, 16, 256):
        ours = session.job(job.but(blocks=count), session.folder("large", large))
        detail = f"{ours['seconds']:.0f} s; a worker's peak memory {ours['worker_mb']:.0f} MB"
        per_edge = ours["shuffled_bytes"] / ours["rows"]
        yield Figure(f"bytes shuffled for each edge, {count} blocks", per_edge, None, detail)


FAMILIES = ("communities", "train", "relational")
CLASSIFY = Job("classify", ("edges", "labels"))
TUNING = {
    "fnmtf": (on_spark.FNMTF, on_spark.FNMTF.but(alpha=0.1, beta=0.1), "planted"),
    "train": (on_spark.TRAIN_TUNED, on_spark.TRAIN, "ratings"),
    "classify": (CLASSIFY, CLASSIFY.but(method="belief", strength=1), "labelled"),
}
ROWS: dict[str, Row] = {
    "start-up": start_up,
    "help": help_time,
    **{f"compile/{name}": partial(compile_time, name) for name in JOBS},
    **{f"tuning/{name}": partial(tuning, *runs) for name, runs in TUNING.items()},
    **{f"blocks/{name}": partial(blocks, name) for name in JOBS},
    **{f"skew/{name}": partial(skew, name) for name in JOBS},
    **{f"small-driver/{name}": partial(small_driver, name) for name in FAMILIES},
    **{f"sizing/{name}": partial(sizing, name) for name in FAMILIES},
    **{f"scale/{name}": partial(scale, name) for name in (*FAMILIES, "recommend")},
}
