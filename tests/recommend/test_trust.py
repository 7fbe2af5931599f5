from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bcd_spark as bcd

pytestmark = pytest.mark.usefixtures("strict")


def values(result, kind):
    rows = zip(*(result.trust[name].to_pylist() for name in ("src", "dst", "kind", "value")))
    return {(src, dst): value for src, dst, found, value in rows if found == kind}


def by_sets(trust, groups, alpha=0.5, beta=0.5, indirect=20):
    """The patent's definitions, word for word."""
    owned = defaultdict(lambda: defaultdict(set))
    for row in trust.to_pylist():
        owned[row["src"]][None].add(row["dst"])
    for row in groups.to_pylist():
        owned[row["owner"]][row["group"]].add(row["member"])
    friends = {i: set().union(*own.values()) - {i} for i, own in owned.items()}
    trusters = defaultdict(set)
    for i, theirs in friends.items():
        for k in theirs:
            trusters[k].add(i)
    direct, second = {}, {}
    for i, theirs in friends.items():

        def blend(weight, closeness, k, size=len(theirs)):  # noqa: B008
            return weight * closeness + (1 - weight) * len(trusters[k]) / (size + len(trusters[k]))

        for k in theirs:
            share = sum(k in group for group in owned[i].values()) / len(owned[i])
            direct[i, k] = blend(alpha, share, k)
        shared = Counter(k for friend in theirs for k in trusters[friend] - theirs - {i})
        scored = sorted((-blend(beta, n / len(theirs), k), k) for k, n in shared.items())
        second.update(((i, k), -value) for value, k in scored[:indirect])
    return direct, second


def test_the_worked_example(table):
    members = [("u1", "a", u) for u in ("u2", "u3", "u4")] + [("u5", "a", u) for u in ("u3", "u4")]
    found = bcd.score_trust(groups=table("owner group member", *members), blocks=2)
    direct = values(found, "direct")
    assert (direct["u1", "u3"], direct["u1", "u2"]) == pytest.approx((0.7, 0.625), abs=1e-12)
    assert values(found, "indirect") == pytest.approx({("u1", "u5"): 1 / 3, ("u5", "u1"): 0.5})
    assert found.metrics == {"direct": 5, "indirect": 2}
    assert "Trust values" in found.report()


@pytest.mark.parametrize(("seed", "blocks"), [(0, 1), (1, 3), (2, 50)])
def test_lists_and_groups_with_repeats_and_loops_equal_the_sets(seed, blocks):
    rng = np.random.default_rng(seed)
    trust = pa.table(dict(zip(("src", "dst"), rng.integers(40, size=(2, 120)))))
    columns = rng.integers([[15], [3], [40]], size=(3, 150))
    groups = pa.table(dict(zip(("owner", "group", "member"), columns)))
    options = {"alpha": 0.3, "beta": 0.8, "indirect": 4}
    found = bcd.score_trust(trust, groups, blocks=blocks, **options)
    direct, indirect = by_sets(trust, groups, **options)
    assert values(found, "direct") == pytest.approx(direct)
    assert values(found, "indirect") == pytest.approx(indirect)


def test_facebook_circles_and_friendships_equal_the_sets(data):
    trust, groups = (pq.read_table(data / f"ego_facebook/{n}.parquet") for n in ("trust", "groups"))
    found = bcd.score_trust(trust, groups, blocks=2)
    for kind, expected in zip(("direct", "indirect"), by_sets(trust, groups)):
        ours = values(found, kind)
        assert ours.keys() == expected.keys()
        assert max(abs(ours[pair] - expected[pair]) for pair in ours) < 1e-12


def test_a_celebrity_is_sampled_and_the_run_says_so():
    trust = pa.table({"src": np.arange(1, 3001), "dst": np.zeros(3000, int)})
    found = bcd.score_trust(trust, candidates=32, blocks=3)
    assert found.metrics == {"direct": 3000, "indirect": 60_000}
    assert "3,000 others" in found.record["notes"][0]


def test_given_values_stand_for_the_direct_ones(table):
    rows = (1, 3, 0.2), (1, 3, 0.4), (2, 3, 1.0), (2, 4, 0.0), (2, 2, 1.0)
    found = bcd.score_trust(table("src dst value", *rows))
    assert values(found, "direct") == pytest.approx({(1, 3): 0.3, (2, 3): 1.0})
    assert set(values(found, "indirect")) == {(1, 2), (2, 1)}
    counts = found.record["inputs"]["trust"]
    assert (counts["merged"], counts["dropped"]) == (1, 2)


def test_values_above_one_are_scaled_down(table):
    found = bcd.score_trust(table("src dst value", (1, 2, 5), (1, 3, 1)))
    assert values(found, "direct") == {(1, 2): 1.0, (1, 3): 0.2}
    assert "divided by 5" in found.record["notes"][0]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(1, 2, 1.0), (1, 3, -1.0)], "'value' is negative in 1 row"),
        ([(1, 2, 1.0), (1, 3, np.nan)], "NaN"),
        ([(1, 2, 1.0), (None, 3, 1.0)], "'src' is null"),
        ([(1, 2, 0.0)], "no usable link"),
        ([(1, 1, 1.0)], "no usable link"),
    ],
)
def test_bad_links_are_refused(table, rows, message):
    with pytest.raises(bcd.InputError, match=message):
        bcd.score_trust(table("src dst value", *rows))


def test_it_needs_a_table_and_weights_strictly_inside_the_unit_interval(table):
    with pytest.raises(bcd.InputError, match="--trust, --groups or both"):
        bcd.score_trust()
    with pytest.raises(bcd.InputError, match="--alpha"):
        bcd.score_trust(table("src dst", (1, 2)), alpha=1)
