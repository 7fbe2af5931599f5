import pyarrow as pa
import pytest

from bcd_spark.generate.ratings import ratings
from bcd_spark.generate.settings import RatingsSettings


@pytest.fixture(scope="session")
def world():
    """Generated ratings, test, trust and groups. Some users have friends and no ratings."""
    return ratings(RatingsSettings(users=500, items=150, ratings=3000, links=2500, tastes=5))


@pytest.fixture
def nested():
    """u1 rated i1-i3, u2 i1-i4, u3 i1-i5 and u4 only i1."""
    rated = {"u1": 3, "u2": 4, "u3": 5, "u4": 1}
    pairs = [(user, f"i{n}") for user, count in rated.items() for n in range(1, count + 1)]
    rows = [{"user": u, "item": i, "rating": 1.0 + n * 7 % 5} for n, (u, i) in enumerate(pairs)]
    return pa.Table.from_pylist(rows)


@pytest.fixture(scope="session")
def given():
    """Settings that leave nothing to choose, and fit trust too."""
    return {"rank": 4, "reg": 4.0, "confidence": 5.0, "trust_weight": 0.5, "iterations": 5}


@pytest.fixture(scope="session")
def table():
    """table("src dst", (1, 2), (3, 4)) builds an Arrow table from rows."""
    return lambda names, *rows: pa.table(dict(zip(names.split(), map(list, zip(*rows)))))


@pytest.fixture(scope="session")
def lists():
    """A result's recommendations as {user: [item, ...]}. Ranks must count from 1."""

    def collect(result):
        found = {}
        for row in result.recommendations.sort_by("rank").to_pylist():
            found.setdefault(row["user"], []).append(row["item"])
            assert row["rank"] == len(found[row["user"]])
        return found

    return collect
