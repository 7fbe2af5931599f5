"""Speed on Spark, from the session being up to the output being written."""

from collections.abc import Iterator
from pathlib import Path

import bcd_spark as bcd
from benchmarks import calls, scores
from benchmarks.inputs import Bipartite, frame, read
from benchmarks.rows import Figure, Row, quality, speedup
from benchmarks.scores import Figures
from benchmarks.session import Job, Session

RATING_REG = 0.5
TEN_ITERATIONS = {"iterations": 10, "tolerance": 0}

COMMUNITIES = Job("communities", ("edges",))
FNMTF = COMMUNITIES.but(method="fnmtf", count=200)
TRAIN_TUNED = Job("train", ("ratings",)).but(objective="rating", link="logistic", rank=32)
TRAIN_TUNED = TRAIN_TUNED.but(**TEN_ITERATIONS)
TRAIN = TRAIN_TUNED.but(reg=RATING_REG)
RECOMMEND = Job("recommend", ("ratings",), {"top": 10}, model=TRAIN)
CLASSIFY = Job("classify", ("edges", "labels"), TEN_ITERATIONS)
RELATIONAL = CLASSIFY.but(method="relational")
BELIEF = CLASSIFY.but(method="belief")
FRAUD = Job("fraud", ("ratings",), TEN_ITERATIONS)


def score_communities(folder: Path, output: Path) -> Figures:
    graph = Bipartite(folder, weighted=True)
    return calls.score_nodes(graph, read(output, "src_nodes"), read(output, "dst_nodes"))


def score_model(folder: Path, output: Path) -> Figures:
    return calls.score_model(bcd.load_model(str(output)), folder)


def score_classes(folder: Path, output: Path) -> Figures:
    predictions = read(output, "predictions").select(["node", "label"]).to_pandas()
    return {"accuracy": scores.accuracy(predictions, frame(folder, "truth"))}


def _against_label_propagation(session: Session, job: Job, target: float) -> Iterator[Figure]:
    folder = session.folder("large", "planted")
    peer = session.scala("label_propagation", folder, "edges")
    ours = session.job(job, folder, score_communities)
    yield speedup(ours, peer, "GraphX label propagation", target)
    if job is COMMUNITIES:
        yield quality("modularity", ours, 0.645, {})
    if "nmi" in ours:
        yield quality("nmi", ours, 0.95, {})


def _mllib(session: Session) -> tuple[Path, Figures, str]:
    folder = session.folder("large", "ratings")
    peer = session.scala("als", folder, "ratings", "test")
    return folder, peer, "MLlib" if peer["native_blas"] else "MLlib WITHOUT a native BLAS"


def train(session: Session) -> Iterator[Figure]:
    folder, peer, name = _mllib(session)
    ours = session.job(TRAIN, folder, score_model)
    yield speedup(ours, peer, name, 4)
    yield quality("rmse", ours, round(peer["rmse"], 4), {name: peer})


def recommend(session: Session) -> Iterator[Figure]:
    folder, peer, name = _mllib(session)
    yield speedup(session.job(RECOMMEND, folder), peer, name, 4, "top_seconds")


def _against_messages(session: Session, job: Job, target: float) -> Iterator[Figure]:
    folder = session.folder("large", "labelled")
    peer = session.scala("aggregate_messages", folder, "edges", "labels", "truth")
    if job is FRAUD:
        ours = session.job(job, session.folder("large", "ratings"))
    else:
        ours = session.job(job, folder, score_classes)
        yield quality("accuracy", ours, None, {"GraphX": peer})
    yield speedup(ours, peer, "GraphX aggregateMessages", target)


ROWS: dict[str, Row] = {
    "communities": lambda session: _against_label_propagation(session, COMMUNITIES, 10),
    "fnmtf": lambda session: _against_label_propagation(session, FNMTF, 2),
    "train": train,
    "recommend": recommend,
    "relational": lambda session: _against_messages(session, RELATIONAL, 3),
    "belief": lambda session: _against_messages(session, BELIEF, 1),
    "fraud": lambda session: _against_messages(session, FRAUD, 3),
}
