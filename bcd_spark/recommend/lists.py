"""Each user's best items.

Users stay in their blocks. The catalogue comes to them in slabs, one a superstep, and each user's
best so far carry over, so no executor ever holds more of it than a slab.
"""

from dataclasses import dataclass

import numpy as np

from bcd_spark import limits
from bcd_spark.engine.blocks import Ghosts
from bcd_spark.engine.kernels import Floats, Index, Keys
from bcd_spark.engine.keys import find, union
from bcd_spark.engine.steps import Out, Outbox, Part, Runner, Shards
from bcd_spark.errors import InputError
from bcd_spark.linalg.topk import Best, largest_products
from bcd_spark.recommend.model import Factors, Form, Model
from bcd_spark.recommend.sparse import Sparse, at

SLAB_BYTES = 64 << 20


@dataclass(frozen=True, eq=False)
class Lists:
    """The lists of one block's users, by user and best first."""

    users: Keys  # all who were served, even with nothing
    bases: Index  # of each user: a place in BASES
    counts: Index  # of each user's ratings in the model
    rows: Index  # of each entry: a place in `users`
    ranks: Index  # from 0
    items: Index  # a place in `catalogue`
    scores: Floats
    catalogue: Ghosts


@dataclass(frozen=True, eq=False)
class Listed:
    lists: Shards  # `Lists` in each block
    requests: Shards  # in each block, an inbox of its item keys that were recommended
    offered: int  # how many items could be recommended


def top_lists(
    runner: Runner,
    model: Model,
    seen: Shards,
    top: int,
    *,
    users: Shards | None = None,
    items: Shards | None = None,
    exclude: Shards | None = None,
) -> Listed:
    """Rank the items that each user has not `seen`.

    `seen` and `exclude` hold a `Sparse`. `users` and `items` hold sorted keys, and default to all
    the users of the model or of `seen`, and to all the model's items.
    """
    inputs = model.users, model.items, seen, exclude, users, items
    ready = runner.step(_prepare, *inputs, newcomer=model.form.newcomer)
    offered, crowd = ready.total[0], max(served for _, served in ready.stats)
    top = min(top, offered)
    if crowd * top > limits.LIST_ROWS_PER_BLOCK:
        raise InputError(
            f"One block would list {top:,} items for each of {crowd:,} users, and the limit is "
            f"{limits.LIST_ROWS_PER_BLOCK:,} rows. Lower --top, or raise --blocks."
        )
    slabs = max(1, -(-offered * 4 * (model.form.rank + 5) // SLAB_BYTES))
    best = None
    for slab in range(slabs):
        inbox = runner.step(_share, ready.catalogue, slab=slab, slabs=slabs).inbox
        form = model.form if slab == slabs - 1 else None
        done = runner.step(_rank, ready.audience, ready.barred, best, inbox, top=top, form=form)
        best = done.best
    return Listed(done.best, done.requests, offered)


def _prepare(
    part: Part,
    users: Factors,
    items: Factors,
    seen: Sparse,
    exclude: Sparse | None,
    wanted: Keys | None,
    on_offer: Keys | None,
    *,
    newcomer: Floats,
) -> Out:
    wanted = union(users.keys, seen.rows) if wanted is None else wanted
    if exclude is not None:
        rows, columns, values = map(np.concatenate, zip(seen.cells(), exclude.cells()))
        seen = Sparse.of(rows, columns, values, part.blocks)
    if on_offer is not None:
        items = items.take(np.flatnonzero(find(on_offer, items.keys) >= 0))
    return Out(
        (len(items.keys), len(wanted)),
        audience=users.of(wanted, newcomer),
        barred=seen.over(wanted).pattern(),
        catalogue=items,
    )


def _share(part: Part, catalogue: Factors, *, slab: int, slabs: int) -> Out:
    piece = catalogue.take(np.arange((slab + part.index) % slabs, len(catalogue.keys), slabs))
    return Out(inbox=Outbox.fromkeys(range(part.blocks), piece))


def _rank(
    part: Part,
    users: Factors,
    barred: Sparse,
    best: Best | None,
    inbox: list[Factors],
    *,
    top: int,
    form: Form | None,
) -> Out:
    """Offer a slab to every user. Given the form, it is the last, and the lists are finished."""
    slab = Factors.joined(inbox)
    order = np.argsort(slab.keys)
    places = at(order.astype(np.int32), find(slab.keys[order], barred.columns.keys), -1)
    skip = barred.edges.indptr, places.take(barred.edges.indices)
    best = best or Best.empty(len(users.keys), top)
    best = largest_products(part, best, users.vectors, slab.keys, slab.vectors, slab.biases, skip)
    if form is None:
        return Out(best=best)
    rows, ranks, keys, scores = best.ranked()
    catalogue, items = Ghosts.of(keys, part.blocks)
    scores = form.outcome(scores + users.biases[rows])
    lists = Lists(users.keys, users.bases(), users.counts, rows, ranks, items, scores, catalogue)
    return Out(best=lists, requests=catalogue.request())
