"""Turns groups and trust lists into trust values (patent CN105761151A).

N+(i) is whom i trusts or has put in a group, and N-(k) is who trusts k. With the credibility
t = |N-(k)| / (|N+(i)| + |N-(k)|), the trust of i in k is

    direct,   k in N+(i)      alpha * (share of i's groups that hold k) + (1 - alpha) * t
    indirect, any other k     beta * |N+(i) & N+(k)| / |N+(i)| + (1 - beta) * t

where an indirect link needs a shared friend, and a trust list counts as one group.
"""

from dataclasses import dataclass

import numpy as np

from bcd_spark.engine.blocks import Adjacency, Flipped, Ghosts, Route, flip, link, unflip
from bcd_spark.engine.kernels import Floats, Keys
from bcd_spark.engine.keys import distinct, find, union
from bcd_spark.engine.rows import Rows, gather, join
from bcd_spark.engine.steps import Out, Part, Shards
from bcd_spark.errors import InputError
from bcd_spark.linalg import two_hop
from bcd_spark.recommend.ratings import Ratings
from bcd_spark.recommend.settings import TrustSettings
from bcd_spark.recommend.sparse import Sparse, at
from bcd_spark.run import Run
from bcd_spark.tables.load import IdColumn, require_shared

# Indirect trust is exact while it takes no more than this many terms, a few seconds of one core.
AFFORDABLE_TERMS = 200_000_000

Trustees = tuple[Keys, Adjacency, Ghosts, Route]


@dataclass(frozen=True, eq=False)
class Trust:
    matrix: Shards  # a `Sparse` in each block, with values in (0, 1]
    is_direct: Shards  # a flag for each of its cells
    direct: int
    indirect: int
    ids: list[IdColumn]  # all the columns that name users
    candidates: int | None  # the bound on each trustee's candidates, if indirect links were sought
    notes: list[str]


def read_trust(
    run: Run, settings: TrustSettings, *, raters: Ratings | None = None, extend_given: bool = False
) -> Trust | None:
    """The trust matrix S from the tables "trust" and "groups", or None if neither was given.

    A `value` column stands in for the direct values. Such a table, when it comes alone, is all
    of S unless `extend_given` asks for indirect links too. The links must name one of `raters`.
    """
    addresses = {"trust": "src", "groups": "owner"}
    loaded = {name: run.load(name, by) for name, by in addresses.items() if name in run.sources}
    if not loaded:
        return None
    ids = [ids for table in loaded.values() for role, ids in table.ids.items() if role != "group"]
    inboxes = [loaded[name].rows if name in loaded else None for name in addresses]
    linked = run.runner.step(_link, *inboxes)
    links, left_out = linked.total
    for name in loaded:
        run.count(name, merged=left_out[name][0], dropped=left_out[name][1])
    if not links:
        labels = " and ".join(run.sources[name].label for name in loaded)
        raise InputError(f"{labels}: there is no usable link between two different users.")

    notes, given = [], loaded["trust"].columns.get("value") if "trust" in loaded else None
    largest = max(1.0, given.high) if given else 1.0
    if largest > 1:
        notes.append(f"Trust values lie in [0, 1], so those given were divided by {largest:g}.")
    complete = given is not None and "groups" not in loaded and not extend_given
    counted = run.runner.step(_count_trusters, linked.flipped, linked.route)
    if raters is not None:
        shared = run.runner.step(_count_raters, raters.matrix, counted.everyone).total
        require_shared(shared, ids[0], raters.ids["user"])
    offers, bound = None, None
    if settings.indirect and not complete:
        work, longest = zip(*counted.stats)
        bound = settings.candidates or two_hop.affordable_bound(np.sum(work, 0), AFFORDABLE_TERMS)
        offers = run.runner.step(
            _offer, counted.trustees, counted.of_candidates, bound=bound, seed=settings.seed
        ).offers
        if max(longest) > bound:
            notes.append(
                f"One user is trusted by {max(longest):,} others. Indirect trust through users "
                f"with more than {bound:,} trusters rests on a sample; --candidates sets its size."
            )
    inputs = linked.matrix, linked.given, counted.of_trustees, offers
    done = run.runner.step(_score, *inputs, largest=largest, settings=settings)
    run.progress(f"Scored {links:,} direct and {done.total:,} indirect trust links")
    return Trust(done.matrix, done.is_direct, links, done.total, ids, bound, notes)


def _link(part: Part, trust: list[Rows] | None, groups: list[Rows] | None) -> Out:
    """Find each direct link, with the share of its owner's groups that hold it."""
    owners, members, group_owners, values, left_out = [], [], [], [], {}
    for name, inbox in (("trust", trust), ("groups", groups)):
        if inbox is None:
            continue
        rows = gather(inbox)
        if name == "trust":
            lists, numbers = distinct(rows["src"])
            member = rows["dst"]
        else:
            owned = link(rows["owner"], rows["group"], 1)
            lists, member = np.repeat(owned.nodes, owned.edges.counts()), rows["member"]
            numbers = np.empty(len(member), np.int32)
            numbers[owned.repeats.order] = np.cumsum(owned.repeats.first) - 1
        others = member != lists[numbers]
        held = link(numbers[others], member[others], 1)
        owners.append(np.repeat(lists[held.nodes], held.edges.counts()))
        members.append(held.ghosts.keys.take(held.edges.indices))
        group_owners.append(lists)
        unvalued = np.zeros(len(members[-1]))
        values.append(held.repeats.mean(rows["value"][others]) if "value" in rows else unvalued)
        left_out[name] = held.repeats.merged, int(np.count_nonzero(~others))

    linked = link(join(owners), join(members), part.blocks)
    keys, counts = np.unique(join(group_owners), return_counts=True)
    group_counts = np.repeat(counts[find(keys, linked.nodes)], linked.edges.counts())
    shares = linked.edges.weighted(linked.repeats.count() / group_counts)
    flipped, route = flip(linked.nodes, linked.edges, linked.ghosts)
    return Out(
        (len(shares.indices), left_out),
        matrix=Sparse(linked.nodes, shares, linked.ghosts),
        given=linked.repeats.max(join(values)),
        flipped=flipped,
        route=(linked.nodes, route),
    )


def _count_trusters(part: Part, flipped: list[Flipped], trusters: tuple[Keys, Route]) -> Out:
    """Send |N-(k)| to those who trust k, and to those whom k trusts, who will offer k."""
    keys, edges, _, back = trustees = unflip(flipped)
    counts, (own, route) = edges.counts(), trusters
    return Out(
        (two_hop.work_by_bound(edges), int(counts.max(initial=0))),
        everyone=union(keys, own),
        trustees=trustees,
        of_candidates=route.send(at(counts, find(keys, own)).astype(np.int32)),
        of_trustees=back.send(counts),
    )


def _count_raters(part: Part, ratings: Sparse, everyone: Keys) -> Out:
    return Out(int(np.count_nonzero(find(ratings.rows, everyone) >= 0)))


def _offer(part: Part, trustees: Trustees, trusters: list[Floats], *, bound: int, seed: int) -> Out:
    return Out(offers=two_hop.offer(*trustees, bound=bound, seed=seed, traits=join(trusters)))


def _score(
    part: Part,
    links: Sparse,
    given: Floats,
    trusters: list[Floats],
    offers: list[Rows] | None,
    *,
    largest: float,
    settings: TrustSettings,
) -> Out:
    friends = links.edges.counts().astype(np.float64)
    src, dst, shares = links.cells()
    own, theirs = friends[links.edges.sources()], join(trusters).take(links.edges.indices)
    values = settings.alpha * shares + (1 - settings.alpha) * theirs / (own + theirs)
    cells = [(src, dst, np.where(given > 0, given / largest, values))]
    if offers is not None:
        edges = links.pattern().edges
        skip = edges.indptr, dst
        found = two_hop.strongest(
            part, links.rows, edges, offers, k=settings.indirect, skip=skip, closeness=settings.beta
        )
        cells.append((links.rows[found.rows], found.keys, found.scores))
    all_src, all_dst, values = map(join, zip(*cells))
    linked = link(all_src, all_dst, part.blocks)
    order = linked.repeats.order
    matrix = Sparse(linked.nodes, linked.edges.weighted(values[order]), linked.ghosts)
    return Out(len(values) - len(src), matrix=matrix, is_direct=order < len(src))
