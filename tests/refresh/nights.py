"""Small ratings that grow by the day, and a store to refresh with them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

import bcd_spark as bcd
from bcd_spark.engine.storage import locate
from bcd_spark.generate.ratings import ratings
from bcd_spark.generate.settings import RatingsSettings
from bcd_spark.store.runs import Store

WORLD = ratings(
    RatingsSettings(users=400, items=150, ratings=9000, links=1500, tastes=5, mixing=0.1)
)
RATINGS = WORLD["ratings"]
# Nothing is left to choose, which keeps a night quick.
GIVEN = {"rank": 6, "reg": 5.0, "confidence": 4.0, "trust_weight": 0.5, "blocks": 2}


def day(number):
    """The ratings run to 2024-11-13, and grow by a third of a percent a day."""
    return f"2024-10-{number:02}"


@dataclass
class Nights:
    path: Path

    def refresh(self, number, ratings=RATINGS, **options):
        return bcd.refresh(ratings, store=self.path, date=day(number), **GIVEN | options)

    def roll_back(self):
        return bcd.refresh(store=self.path, rollback=True)

    @property
    def store(self):
        return Store(locate(self.path))

    @property
    def live(self):
        """As a program that knows only the layout would find it."""
        return max((self.path / "live").iterdir()).read_text()

    @property
    def runs(self):
        return sorted(path.name for path in (self.path / "runs").iterdir())

    def load(self, outcome):
        return bcd.load_result(self.path / "runs" / outcome.run)


def pairs(table):
    return set(zip(table["user"].to_pylist(), table["item"].to_pylist()))


def until(number, table=RATINGS):
    end = (np.datetime64(day(number)) + 1).astype("datetime64[s]").astype(int)
    return table.filter(table["timestamp"].to_numpy() < end)


def changed(table, **columns):
    return pa.table({name: columns.get(name, table[name]) for name in table.column_names})


def in_order(lists):
    return lists.sort_by([("user", "ascending"), ("rank", "ascending")])
