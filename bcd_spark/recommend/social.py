"""Places users who have no ratings at the trust-weighted mean of the rated users they trust."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from bcd_spark.engine.kernels import Floats
from bcd_spark.engine.keys import find
from bcd_spark.engine.steps import Out, Part, Runner, Shards
from bcd_spark.recommend.model import Factors, Model, fetch
from bcd_spark.recommend.sparse import Sparse


def place_by_friends(runner: Runner, model: Model, trust: Shards) -> Model:
    """Give every truster a row. One who trusts nobody with ratings gets a newcomer's vector."""
    asked = runner.step(_ask, model.users, trust)
    friends = fetch(runner, model.users, asked.requests)
    done = runner.step(_average, model.users, asked.links, friends, newcomer=model.form.newcomer)
    return replace(model, users=done.users)


def _ask(part: Part, users: Factors, trust: Sparse) -> Out:
    links = trust.select_rows(find(users.keys[users.counts > 0], trust.rows) < 0)
    return Out(links=links, requests=links.columns.request())


def _average(
    part: Part, users: Factors, links: Sparse, inbox: list[Factors], *, newcomer: Floats
) -> Out:
    friends, edges = Factors.joined(inbox), links.edges
    weights = edges.all_weights() * (friends.counts > 0).take(edges.indices)
    trust = csr_array((weights, edges.indices, edges.indptr), (len(edges), len(friends.keys)))
    helpers = np.bincount(edges.sources()[weights > 0], minlength=len(edges)).astype(np.int32)
    vectors = trust @ friends.vectors / np.where(helpers, trust.sum(axis=1), 1)[:, None]
    vectors[helpers == 0] = newcomer
    zeros = np.zeros_like(helpers)
    placed = Factors(links.rows, vectors.astype("f4"), zeros.astype("f4"), zeros, helpers)
    others = users.take(np.flatnonzero(find(links.rows, users.keys) < 0))
    everyone = Factors.joined([others, placed])
    return Out(users=everyone.take(np.argsort(everyone.keys)))
