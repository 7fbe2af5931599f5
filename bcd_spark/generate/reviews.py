"""Ratings of items that have a true quality, which some raters turn upside down."""

import numpy as np
import pyarrow as pa

from bcd_spark.generate.sampling import Population, distinct_pairs
from bcd_spark.generate.settings import ReviewsSettings


def reviews(settings: ReviewsSettings) -> dict[str, pa.Table]:
    rng = np.random.default_rng(settings.seed)
    users, items = (Population.of(rng, count, 1) for count in (settings.users, settings.items))
    user, item = distinct_pairs(rng, *(side.draw(rng, settings.ratings) for side in (users, items)))
    quality, lies = rng.uniform(-2, 2, settings.items), rng.random(settings.users) < settings.frauds
    opinion = np.where(lies[user], -1, 1) * quality[item] + rng.normal(0, 0.6, len(user))
    rating = np.clip(np.rint(3 + opinion), 1, 5)
    return {
        "ratings": pa.table({"user": users.ids[user], "item": items.ids[item], "rating": rating}),
        "truth": pa.table({"node": users.ids, "label": np.where(lies, "fraud", "fair")}),
    }
