"""Quality with default settings on public data, through the Python API."""

from collections.abc import Iterator
from functools import partial

from benchmarks import calls, graphs, peers
from benchmarks.rows import Figure, Row, quality
from benchmarks.session import Session

MODULARITY = {
    "southern_women": 0.3455,
    "scotland": 0.7195,
    "uci_forum": 0.338,
    "pollinator_kato": 0.628,
    "condmat": 0.932,
    "youtube_groups": 0.7185,
    "dbpedia_genre": 0.721,
}
COUNT_AND_NMI = {"cstr": (4, 0.78), "webace": (20, 0.70), "classic3": (3, 0.93)}
NDCG = {"filmtrust": 0.61, "ciaodvd": 0.044, "ciao": 0.046}
RMSE = {"filmtrust": 0.800, "ciaodvd": 0.930, "ciao": 0.955}
ACCURACY = {"cora": 0.72, "citeseer": 0.49, "pubmed": 0.71, "cornell5": 0.66}
ACCURACY_WITH_FEATURES = {
    "cora": 0.825,
    "citeseer": 0.705,
    "pubmed": 0.795,
    "wisconsin": 0.82,
    "cornell5": 0.72,
}


def modularity(name: str, session: Session) -> Iterator[Figure]:
    folder = session.folder("data", name)
    others = {
        "scikit-network": session.call(peers.sknetwork_louvain, folder),
        "leidenalg": session.call(peers.leidenalg, folder),
    }
    ours = session.call(calls.score_communities, folder)
    yield quality("modularity", ours, MODULARITY[name], others)


def documents(name: str, session: Session) -> Iterator[Figure]:
    folder, (count, target) = session.folder("data", name), COUNT_AND_NMI[name]
    louvain = session.call(peers.sknetwork_louvain, folder, weighted=True)
    ours = session.call(calls.score_communities, folder, weighted=True, count=count)
    yield quality("nmi", ours, target, {"scikit-network": louvain})


def stability(session: Session) -> Iterator[Figure]:
    ours = session.call(calls.score_previous, session.folder("data", "condmat"))
    yield Figure("share of nodes that keep their number", ours["kept"], 0.95)
    yield Figure("modularity below a fresh run's", ours["lost"], 0.002, at_most=True)


def weak_structure(session: Session) -> Iterator[Figure]:
    folder = graphs.weak_planted(session.work)
    louvain = session.call(peers.sknetwork_louvain, folder)
    ours = session.call(calls.score_communities, folder)
    yield quality("nmi", ours, 0.60, {"scikit-network": louvain})


def ranking(name: str, session: Session) -> Iterator[Figure]:
    folder = session.folder("data", name)
    implicit = session.call(peers.implicit_als, folder, iterations=15)
    ours = session.call(calls.score_ranking, folder)
    yield quality("ndcg", ours, NDCG[name], {"implicit": implicit})


def rating(name: str, session: Session) -> Iterator[Figure]:
    ours = session.call(calls.score_rating, session.folder("data", name))
    yield quality("rmse", ours, RMSE[name], {})


def trust_effect(name: str, session: Session) -> Iterator[Figure]:
    folder = session.folder("data", name)
    for objective, score in (("ranking", "ndcg"), ("rating", "rmse")):
        social, alone = (
            session.call(calls.score_trust_effect, folder, objective=objective, trust=trust)
            for trust in (True, False)
        )
        for key in (score, f"cold_{score}"):
            yield Figure(key, social[key], None, f"without trust {alone[key]:.4f}")


def classes(name: str, session: Session) -> Iterator[Figure]:
    folder = session.folder("data", name)
    diffusion = session.call(peers.sknetwork_diffusion, folder)
    ours = session.call(calls.score_classes, folder, features=False)
    yield quality("accuracy", ours, ACCURACY[name], {"scikit-network": diffusion})


def classes_with_features(name: str, session: Session) -> Iterator[Figure]:
    ours = session.call(calls.score_classes, session.folder("data", name), features=True)
    yield quality("accuracy", ours, ACCURACY_WITH_FEATURES[name], {})


def published(session: Session) -> Iterator[Figure]:
    """Where a default departs from the published method, what that method scores."""
    for name in NDCG:
        ours = session.call(calls.score_ranking, session.folder("data", name), objective="rating")
        yield Figure(f"ndcg of the highest predicted ratings, {name}", ours["ndcg"], None)
    for name in ("cora", "citeseer", "pubmed"):
        options = {"features": False, "method": "relational", "balance": False}
        ours = session.call(calls.score_classes, session.folder("data", name), **options)
        yield Figure(f"accuracy without balancing, {name}", ours["accuracy"], None)


def fraud(session: Session) -> Iterator[Figure]:
    ours = session.call(calls.score_fraud, session.folder("data", "bitcoin_otc"))
    yield quality("average_precision", ours, 0.84, {})


ROWS: dict[str, Row] = {
    **{f"modularity/{name}": partial(modularity, name) for name in MODULARITY},
    **{f"nmi/{name}": partial(documents, name) for name in COUNT_AND_NMI},
    "nmi/weak": weak_structure,
    "previous": stability,
    **{f"ndcg/{name}": partial(ranking, name) for name in NDCG},
    **{f"rmse/{name}": partial(rating, name) for name in RMSE},
    **{f"trust/{name}": partial(trust_effect, name) for name in NDCG},
    **{f"accuracy/{name}": partial(classes, name) for name in ACCURACY},
    **{f"features/{name}": partial(classes_with_features, name) for name in ACCURACY_WITH_FEATURES},
    "fraud": fraud,
    "published": published,
}
