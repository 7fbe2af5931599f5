"""Speed in one process, from a SciPy matrix to the result."""

from collections.abc import Iterator
from functools import partial

from benchmarks import calls, peers
from benchmarks.rows import Figure, Row, quality, speedup
from benchmarks.session import Session

RANKING_REG = 30


def communities(session: Session) -> Iterator[Figure]:
    folder = session.folder("large", "planted")
    others = {
        "NetworKit": session.call(peers.networkit_plm, folder),
        "scikit-network": session.call(peers.sknetwork_louvain, folder),
    }
    fastest = min(others, key=lambda name: others[name]["seconds"])
    ours = session.call(calls.time_communities, folder)
    yield speedup(ours, others[fastest], fastest, 3)
    yield quality("modularity", ours, 0.645, others)
    if "nmi" in ours:
        yield quality("nmi", ours, 0.95, others)


def leiden(name: str, session: Session) -> Iterator[Figure]:
    folder = session.folder("data", name)
    peer = session.call(peers.leidenalg, folder)
    ours = session.call(calls.time_communities, folder)
    yield speedup(ours, peer, "leidenalg", 10)
    yield quality("modularity", ours, round(peer["modularity"], 4), {"leidenalg": peer})


def fixed_count(session: Session) -> Iterator[Figure]:
    folder = session.folder("data", "condmat")
    peer = session.call(peers.sklearn_nmf, folder, count=50)
    ours = session.call(calls.time_communities, folder, count=50)
    yield speedup(ours, peer, "scikit-learn NMF", 4)
    yield quality("modularity", ours, 0.88, {"scikit-learn NMF": peer})


def ranking(key: str, session: Session) -> Iterator[Figure]:
    folder = session.folder("large", "ratings")
    peer = session.call(peers.implicit_als, folder, iterations=10)
    ours = session.call(
        calls.time_ranking, folder, rank=32, iterations=10, tolerance=0, reg=RANKING_REG
    )
    yield speedup(ours, peer, "implicit", 2, key)
    yield quality("ndcg", ours, round(peer["ndcg"], 4), {"implicit": peer})


def relational(session: Session) -> Iterator[Figure]:
    folder = session.folder("large", "labelled")
    peer = session.call(peers.sknetwork_diffusion, folder)
    ours = session.call(
        calls.time_classify, folder, method="relational", iterations=10, tolerance=0
    )
    yield speedup(ours, peer, "scikit-network", 2)
    yield quality("accuracy", ours, None, {"scikit-network": peer})


ROWS: dict[str, Row] = {
    "communities": communities,
    **{
        f"leiden/{name}": partial(leiden, name)
        for name in ("condmat", "youtube_groups", "dbpedia_genre")
    },
    "count": fixed_count,
    "train": partial(ranking, "seconds"),
    "recommend": partial(ranking, "top_seconds"),
    "relational": relational,
}
