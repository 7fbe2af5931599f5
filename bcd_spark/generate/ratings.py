"""Ratings from hidden tastes, with trust links and groups among users of like taste."""

import numpy as np
import pyarrow as pa

from bcd_spark.generate.sampling import Population, distinct_pairs
from bcd_spark.generate.settings import RatingsSettings

TASTE_RANK = 4
GROUPS_PER_OWNER = 3
OWNER_SHARE = 0.2  # of the users keep groups in place of a plain trust list
YEAR = 1_700_000_000, 1_731_536_000  # the range of the timestamps


def ratings(settings: RatingsSettings) -> dict[str, pa.Table]:
    rng = np.random.default_rng(settings.seed)
    users = Population.of(rng, settings.users, settings.tastes)
    items = Population.of(rng, settings.items, settings.tastes)
    user = users.draw(rng, settings.ratings)
    user, item = distinct_pairs(rng, user, items.draw_from(rng, users.group[user], settings.mixing))

    taste = rng.normal(0, 0.8, (settings.tastes, TASTE_RANK))[users.group]
    taste += rng.normal(0, 0.5, taste.shape)
    traits = rng.normal(0, 0.4, (settings.items, TASTE_RANK))
    liking = (
        3.4 + rng.normal(0, 0.3, settings.users)[user] + rng.normal(0, 0.4, settings.items)[item]
    )
    liking += np.einsum("ij,ij->i", taste[user], traits[item]) + rng.normal(0, 0.4, len(user))
    rated = pa.table(
        {
            "user": users.ids[user],
            "item": items.ids[item],
            "rating": np.clip(np.rint(liking), 1, 5),
            "timestamp": rng.integers(*YEAR, len(user)),
        }
    )
    held = int(settings.test_share * len(user))

    src = users.draw(rng, settings.links)
    src, dst = distinct_pairs(rng, src, users.draw_from(rng, users.group[src], settings.mixing))
    src, dst = src[src != dst], dst[src != dst]
    grouped = (rng.random(settings.users) < OWNER_SHARE)[src]
    # Each friend is put in a group twice, and so ends up in one or two.
    owner, member = np.tile(src[grouped], 2), np.tile(dst[grouped], 2)
    group = rng.integers(GROUPS_PER_OWNER, size=len(owner))
    owner, group, member = np.unique([owner, group, member], axis=1)
    return {
        "ratings": rated.slice(held),
        "test": rated.slice(0, held),
        "trust": pa.table({"src": users.ids[src[~grouped]], "dst": users.ids[dst[~grouped]]}),
        "groups": pa.table(
            {"owner": users.ids[owner], "group": group, "member": users.ids[member]}
        ),
    }
