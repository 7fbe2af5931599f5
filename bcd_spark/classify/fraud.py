"""The `fraud` job: REV2 (Kumar, Hooi, Makhija, Kumar, Faloutsos and Subrahmanian 2018).

With scores s in [-1, 1], and everything starting at 1, an iteration is

    G(p)    = sum_u R(u, p) s(u, p) / |In(p)|                                    goodness
    R(u, p) = (gamma1 F(u) + gamma2 (1 - |s(u, p) - G(p)| / 2)) / (gamma1 + gamma2)   reliability
    F(u)    = sum_p R(u, p) / |Out(u)|                                           fairness

Ratings stay with their user. R follows from F and G, so nothing is kept by rating between steps.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from bcd_spark.classify.problem import Stopping
from bcd_spark.classify.settings import FraudSettings
from bcd_spark.classify.suspects import describe_users, read_verdicts, score_verdicts
from bcd_spark.engine.blocks import Adjacency, Ghosts, Route, link
from bcd_spark.engine.kernels import Floats, Index, Keys, Offsets, kernel
from bcd_spark.engine.keys import union
from bcd_spark.engine.rows import Rows, gather
from bcd_spark.engine.steps import Done, Out, Outbox, Part
from bcd_spark.errors import InputError
from bcd_spark.report.sections import Curve
from bcd_spark.run import Findings, Run
from bcd_spark.tables.ids import Names
from bcd_spark.tables.load import names_of

ITERATIONS, TOLERANCE = 200, 1e-6


@dataclass(frozen=True, eq=False)
class _Ratings:
    edges: Adjacency  # from own users to items; the weights are the scores
    items: Ghosts  # their bounds alone


@dataclass(frozen=True, eq=False)
class _Items:
    route: Route
    counts: Floats


def fit(run: Run, settings: FraudSettings) -> Findings:
    runner = run.runner
    verdicts = read_verdicts(run, settings.seed)
    users, user_ids, item_ids, scale = _read_ratings(run, settings)
    items = runner.step(_find_items, users.requests, users.counts)
    (user_count, _), item_count = users.total, items.total
    tolerance = TOLERANCE if settings.tolerance is None else settings.tolerance
    stop = Stopping(settings.iterations or ITERATIONS, tolerance)
    trust = settings.gamma1 / (settings.gamma1 + settings.gamma2)

    judged, rated, changes = users, items, list[float]()
    fairness_mean = goodness_mean = 1.0
    while len(changes) < stop.iterations and not (changes and stop.early(changes[-1])):
        prior = settings.item_prior, goodness_mean
        rated = runner.step(_rate_items, items.items, rated.goodness, judged.sums, prior=prior)
        before, prior = judged.fairness, (settings.user_prior, fairness_mean)
        judged = runner.step(_judge, users.ratings, before, rated.inbox, trust=trust, prior=prior)
        goodness_mean, fairness_mean = rated.total[0] / item_count, judged.total[0] / user_count
        changes.append(max(change for _, change in [*rated.stats, *judged.stats]))
        message = f"Iteration {len(changes)}: change {changes[-1]:.2g}"
        run.progress(message, len(changes), stop.iterations)

    user_names, item_names = names_of(runner, user_ids), names_of(runner, item_ids)
    spelled = runner.step(_tabulate_items, items.keys, items.items, rated.goodness, item_names)
    inputs = (
        users.keys,
        users.ratings,
        before,
        judged.fairness,
        rated.inbox,
        spelled.ids,
        user_names,
    )
    done = runner.step(_tabulate_users, *inputs, trust=trust)
    metrics: dict[str, Any] = {"users": user_count, "items": item_count, "fairness": fairness_mean}
    if verdicts is not None:
        metrics |= score_verdicts(run, verdicts, users.keys, judged.fairness, user_ids)
    caption = "The largest change in any fairness or goodness."
    return Findings(
        {"users": done.users, "items": spelled.table, "ratings": done.ratings},
        metrics,
        len(changes),
        stop.met(changes[-1]),
        {"scale": scale},
        [
            *describe_users(runner, done.users),
            Curve("Convergence", caption, {"change": changes}, log_y=True),
        ],
    )


def _read_ratings(run: Run, settings: FraudSettings) -> tuple[Done, Any, Any, tuple[float, float]]:
    source, loaded = run.sources["ratings"], run.load("ratings", by="user")
    if not loaded.count:
        raise InputError(f"{source.label} has no usable rating.")
    found = loaded.columns["rating"]
    low, high = scale = settings.scale or (found.low, found.high)
    if found.low < low or found.high > high:
        raise InputError(
            f"The {source.describe('rating')} runs from {found.low:g} to {found.high:g}, "
            f"outside --scale {low:g},{high:g}. Widen the scale, or mend those rows."
        )
    users = run.runner.step(_link_users, loaded.rows, scale=scale)
    run.count("ratings", merged=users.total[1])
    return users, loaded.ids["user"], loaded.ids["item"], scale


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
        (len(linked.nodes), linked.repeats.merged),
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


def _mean(sums: Floats, counts: Floats, prior: tuple[float, float]) -> Floats:
    """`prior` is a number of further ratings, and their value."""
    return (sums + prior[0] * prior[1]) / (counts + prior[0])


def _progress(before: Floats, after: Floats) -> tuple[float, float]:
    return float(after.sum()), float(np.abs(after - before).max(initial=0))


def _rate_items(
    part: Part, items: _Items, before: Floats, sums: list[Floats], *, prior: tuple[float, float]
) -> Out:
    goodness = _mean(items.route.add_up(sums, len(before)), items.counts, prior)
    return Out(_progress(before, goodness), goodness=goodness, inbox=items.route.send(goodness))


def _judge(
    part: Part,
    ratings: _Ratings,
    before: Floats,
    inbox: list[Floats],
    *,
    trust: float,
    prior: tuple[float, float],
) -> Out:
    _, by_user, by_item = _reliabilities(ratings, before, inbox, trust, keep=False)
    fairness = _mean(by_user, ratings.edges.counts(), prior)
    return Out(_progress(before, fairness), fairness=fairness, sums=ratings.items.send(by_item))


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
