"""The `fraud` job: REV2 (Kumar, Hooi, Makhija, Kumar, Faloutsos and Subrahmanian 2018).

With scores s in [-1, 1], and everything starting at 1, an iteration is

    G(p)    = sum_u R(u, p) s(u, p) / |In(p)|                                    goodness
    R(u, p) = (gamma1 F(u) + gamma2 (1 - |s(u, p) - G(p)| / 2)) / (gamma1 + gamma2)   reliability
    F(u)    = sum_p R(u, p) / |Out(u)|                                           fairness

Ratings stay with their user. R follows from F and G, so nothing is kept by rating between steps.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bcd_spark.classify.loop import Loop
from bcd_spark.classify.settings import FraudSettings
from bcd_spark.classify.suspects import describe_users, read_verdicts, score_verdicts
from bcd_spark.engine.blocks import Adjacency, Ghosts, Route, link
from bcd_spark.engine.kernels import Floats, Index, Keys, Offsets, kernel
from bcd_spark.engine.keys import union
from bcd_spark.engine.rows import Rows, gather
from bcd_spark.engine.steps import Done, Out, Outbox, Part, Runner, Shards
from bcd_spark.errors import InputError
from bcd_spark.report.sections import Curve
from bcd_spark.run import Findings, Run
from bcd_spark.tables.ids import Names
from bcd_spark.tables.load import IdColumn, Loaded, names_of

ITERATIONS, TOLERANCE = 200, 1e-6


@dataclass(frozen=True, eq=False)
class _Ratings:
    edges: Adjacency  # from own users to items; the weights are the scores
    items: Ghosts  # their bounds alone


@dataclass(frozen=True, eq=False)
class _Items:
    route: Route
    counts: Floats


class _Linked(NamedTuple):
    users: int
    merged: int


class _Progress(NamedTuple):
    sum: float
    change: float

    @staticmethod
    def of(before: Floats, after: Floats) -> "_Progress":
        return _Progress(float(after.sum()), float(np.abs(after - before).max(initial=0)))


@dataclass(frozen=True)
class _Prior:
    """Further ratings, all at the population's mean."""

    count: float
    value: float

    def mean(self, sums: Floats, counts: Floats) -> Floats:
        return (sums + self.count * self.value) / (counts + self.count)


@dataclass(frozen=True, eq=False)
class _Scores:
    fairness: Shards
    earlier_fairness: Shards  # which the last reliabilities were worked out from
    goodness: Shards
    goodness_heard: Shards  # by the users' blocks
    mean_fairness: float


def fit(run: Run, settings: FraudSettings) -> Findings:
    runner = run.runner
    verdicts = read_verdicts(run, settings.seed)
    loaded = run.load("ratings", by="user")
    scale = _scale_of(run, loaded, settings)
    users = runner.step(_link_users, loaded.rows, scale=scale)
    items = runner.step(_find_items, users.requests, users.counts)
    run.count("ratings", merged=users.total.merged)
    ids = loaded.ids
    del loaded  # frees the raw rows

    loop = Loop.of(run, settings, "Fairness", ITERATIONS, TOLERANCE)
    scores = _iterate(runner, users, items, settings, loop)
    tables = _tabulate(runner, users, items, scores, ids, settings)
    metrics = {"users": users.total.users, "items": items.total, "fairness": scores.mean_fairness}
    if verdicts is not None:
        metrics |= score_verdicts(run, verdicts, users.keys, scores.fairness, ids["user"])
    caption = "The largest change in any fairness or goodness."
    curve = Curve("Convergence", caption, {"change": loop.changes}, log_y=True)
    sections = [*describe_users(runner, tables["users"]), curve]
    return Findings(tables, metrics, loop.count, loop.converged, {"scale": scale}, sections)


def _iterate(
    runner: Runner, users: Done, items: Done, settings: FraudSettings, loop: Loop
) -> _Scores:
    judged, rated, trust = users, items, settings.trust
    mean_fairness = mean_goodness = 1.0
    while not loop.finished:
        prior = _Prior(settings.item_prior, mean_goodness)
        rated = runner.step(_rate_items, items.items, rated.goodness, judged.sums, prior=prior)
        earlier, prior = judged.fairness, _Prior(settings.user_prior, mean_fairness)
        judged = runner.step(_judge, users.ratings, earlier, rated.inbox, trust=trust, prior=prior)
        mean_goodness = rated.total.sum / items.total
        mean_fairness = judged.total.sum / users.total.users
        loop.record(max(block.change for block in [*rated.stats, *judged.stats]))
    return _Scores(judged.fairness, earlier, rated.goodness, rated.inbox, mean_fairness)


def _tabulate(
    runner: Runner,
    users: Done,
    items: Done,
    scores: _Scores,
    ids: dict[str, IdColumn],
    settings: FraudSettings,
) -> dict[str, Shards]:
    user_names, item_names = names_of(runner, ids["user"]), names_of(runner, ids["item"])
    spelled = runner.step(_tabulate_items, items.keys, items.items, scores.goodness, item_names)
    held = users.keys, users.ratings, scores.earlier_fairness, scores.fairness
    heard = scores.goodness_heard, spelled.ids
    done = runner.step(_tabulate_users, *held, *heard, user_names, trust=settings.trust)
    return {"users": done.users, "items": spelled.table, "ratings": done.ratings}


def _scale_of(run: Run, loaded: Loaded, settings: FraudSettings) -> tuple[float, float]:
    source = run.sources["ratings"]
    if not loaded.count:
        raise InputError(f"{source.label} has no usable rating.")
    found = loaded.columns["rating"]
    low, high = settings.scale or (found.low, found.high)
    if found.low < low or found.high > high:
        raise InputError(
            f"The {source.describe('rating')} runs from {found.low:g} to {found.high:g}, "
            f"outside --scale {low:g},{high:g}. Widen the scale, or mend those rows."
        )
    return low, high


def _link_users(part: Part, inbox: list[Rows], *, scale: tuple[float, float]) -> Out:
    rows = gather(inbox)
    linked = link(rows["user"], rows["item"], part.blocks)
    if "timestamp" in rows:
        ratings = linked.repeats.latest(rows["rating"], rows["timestamp"])
    else:
        ratings = linked.repeats.mean(rows["rating"])
    (low, high), items, columns = scale, linked.ghosts, linked.edges.indices
    scores = (ratings - (low + high) / 2) / ((high - low) / 2 or 1)
    return Out(
        _Linked(len(linked.nodes), linked.repeats.merged),
        keys=linked.nodes,
        ratings=_Ratings(
            replace(linked.edges, weights=scores), replace(items, keys=items.keys[:0])
        ),
        fairness=np.ones(len(linked.nodes)),
        sums=items.send(np.bincount(columns, scores, len(items)).astype(np.float64)),
        requests=items.request(),
        counts=items.send(np.bincount(columns, minlength=len(items))),
    )


def _find_items(part: Part, requests: list[Keys], counts: list[Offsets]) -> Out:
    keys = union(*requests)
    route = Route.to(keys, requests)
    items = _Items(route, route.add_up(counts, len(keys)))
    return Out(len(keys), keys=keys, items=items, goodness=np.ones(len(keys)))


def _rate_items(
    part: Part, items: _Items, before: Floats, sums: list[Floats], *, prior: _Prior
) -> Out:
    goodness = prior.mean(items.route.add_up(sums, len(before)), items.counts)
    return Out(_Progress.of(before, goodness), goodness=goodness, inbox=items.route.send(goodness))


def _judge(
    part: Part,
    ratings: _Ratings,
    before: Floats,
    inbox: list[Floats],
    *,
    trust: float,
    prior: _Prior,
) -> Out:
    _, by_user, by_item = _reliabilities(ratings, before, inbox, trust, keep=False)
    fairness = prior.mean(by_user, ratings.edges.counts())
    return Out(_Progress.of(before, fairness), fairness=fairness, sums=ratings.items.send(by_item))


def _reliabilities(
    ratings: _Ratings, fairness: Floats, inbox: list[Floats], trust: float, keep: bool
) -> tuple[Floats, Floats, Floats]:
    """Each R if it is to be kept, each user's sum of R, and each item's sum of R s."""
    goodness = np.concatenate(inbox)
    sums = (
        np.empty(len(ratings.edges.indices) * keep),
        np.zeros_like(fairness),
        np.zeros_like(goodness),
    )
    _weigh_ratings(*ratings.edges.arrays, fairness, goodness, trust, *sums)
    return sums


@kernel
def _weigh_ratings(
    indptr: Offsets,
    items: Index,
    scores: Floats,
    fairness: Floats,
    goodness: Floats,
    trust: float,
    reliabilities: Floats,
    by_user: Floats,
    by_item: Floats,
) -> None:
    for user in range(len(fairness)):
        total, earned = 0.0, trust * fairness[user]
        for e in range(indptr[user], indptr[user + 1]):
            reliability = earned + (1 - trust) * (1 - abs(scores[e] - goodness[items[e]]) / 2)
            total += reliability
            by_item[items[e]] += reliability * scores[e]
            if len(reliabilities):
                reliabilities[e] = reliability
        by_user[user] = total


def _tabulate_items(part: Part, keys: Keys, items: _Items, goodness: Floats, names: Names) -> Out:
    ids = names.spell(keys)
    table = pa.table({"item": ids, "goodness": goodness, "ratings": items.counts})
    return Out(table=table, ids=Outbox(enumerate(map(ids.take, items.route.wanted))))


def _tabulate_users(
    part: Part,
    keys: Keys,
    ratings: _Ratings,
    before: Floats,
    fairness: Floats,
    inbox: list[Floats],
    item_ids: list[pa.Array],
    names: Names,
    *,
    trust: float,
) -> Out:
    ids, edges = names.spell(keys), ratings.edges
    each = {
        "user": ids.take(edges.sources()),
        "item": pa.concat_arrays(item_ids).take(edges.indices),
        "reliability": _reliabilities(ratings, before, inbox, trust, keep=True)[0],
    }
    users = {"user": ids, "fairness": fairness, "ratings": edges.counts()}
    return Out(users=pa.table(users), ratings=pa.table(each))
