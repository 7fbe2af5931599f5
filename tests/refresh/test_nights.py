"""What a night fits, from where, and what it reports."""

import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import bcd_spark as bcd
from bcd_spark.recommend.refresh import census, probe
from bcd_spark.recommend.refresh.changes import cells_of
from bcd_spark.recommend.sparse import Sparse
from tests.refresh.nights import GIVEN, RATINGS, WORLD, Nights, changed, pairs, until

UNSET = dict.fromkeys(("reg", "confidence"))


def start(outcome):
    return outcome.record["refresh"]["start"]


def test_the_first_night_is_what_recommend_gives(nights):
    nights.refresh(1, trust=WORLD["trust"])
    expected = bcd.recommend(None, until(1), trust=WORLD["trust"], **GIVEN).recommendations
    assert bcd.current(nights.path).equals(expected)


def test_a_warm_night_is_short_as_good_and_has_seen_every_rating(nights, strict):
    tables = {"trust": WORLD["trust"], "test": WORLD["test"]}
    nights.refresh(1, **tables)
    warm, cold = nights.refresh(9, **tables), bcd.train(until(9), **tables, **GIVEN)
    assert start(warm) == "warm" and warm.record["iterations"] < cold.iterations
    assert warm.metrics["ndcg"] == pytest.approx(cold.metrics["ndcg"], rel=0.03)
    model = bcd.load_model(nights.path / "runs" / warm.run)
    assert pc.sum(model.users["count"]).as_py() == pc.sum(model.items["count"]).as_py()
    assert pc.sum(model.users["count"]).as_py() == until(9).num_rows
    assert not pairs(bcd.current(nights.path)) & pairs(until(9))


def test_tonights_ratings_are_not_recommended_back(nights):
    rated = {"u1": 3, "u2": 4, "u3": 5, "u4": 1}
    rows = [{"user": u, "item": f"i{n + 1}"} for u, count in rated.items() for n in range(count)]
    bcd.refresh(pa.Table.from_pylist(rows), store=nights.path)
    rows += [{"user": "u1", "item": "i4"}, {"user": "u5", "item": "i1"}]
    night = bcd.refresh(pa.Table.from_pylist(rows), store=nights.path)
    listed = pairs(bcd.current(nights.path))
    assert {item for user, item in listed if user == "u1"} == {"i5"}
    assert {item for user, item in listed if user == "u5"} == {"i2", "i3", "i4", "i5"}
    assert (night.metrics["new_ratings"], night.metrics["new_ratings_predicted"]) == (2, 1)


def test_settings_are_reused_until_enough_has_changed(nights):
    small = RATINGS.slice(0, 900)
    sizes = (600, 660, 700, 740, 760)
    runs = [nights.refresh(n + 1, small.slice(0, s), **UNSET) for n, s in enumerate(sizes)]
    assert list(map(start, runs)) == ["cold", "warm", "warm", "cold", "warm"]
    regs = [run.record["settings"]["reg"] for run in runs]
    assert regs[0] == regs[1] == regs[2] != regs[3] == regs[4]


@pytest.mark.parametrize(
    "change",
    [
        {"rank": 5},
        {"reg": None},
        {"seed": 1},
        {"cold": True},
        {"trust": WORLD["trust"]},
        {"objective": "rating", "link": "identity", "reg": 0.5, "reg_biases": 4.0},
        {"ratings": changed(RATINGS, rating=pc.subtract(6, RATINGS["rating"]))},
    ],
    ids=lambda change: next(iter(change)),
)
def test_another_recipe_or_other_ratings_start_cold(nights, change):
    nights.refresh(1)
    night = nights.refresh(2, **change)
    assert (start(night), night.state) == ("cold", "live")


def test_a_trained_model_can_start_an_empty_store(nights):
    model = bcd.train(until(1), **GIVEN)
    night = nights.refresh(2, previous=model, **UNSET)
    assert (start(night), night.record["settings"]["reg"]) == ("warm", GIVEN["reg"])


def test_no_probe_in_the_chain_has_seen_the_held_out_pairs(nights):
    # In random ratings there is nothing to learn, so any score above chance is a leak.
    users, items = np.divmod(np.random.default_rng(0).choice(300 * 300, 4000, replace=False), 300)
    noise, loose = pa.table({"user": users, "item": items}), {"rank": 64, "reg": 0.1}
    scores = [
        nights.refresh(n, noise.slice(0, 3800 + 40 * n), iterations=3, **loose).metrics
        for n in range(1, 5)
    ]
    assert max(score["held_out_ndcg"] for score in scores) < 0.035


def test_the_date_ends_at_midnight_in_utc(nights):
    times = ["2024-10-01T23:59:59.999Z", "2024-10-02T00:00:00Z", "2024-10-02T01:00:00+02:00"]
    table = pa.table({"user": [1, 2, 3], "item": [1, 2, 3], "timestamp": times})
    night = bcd.refresh(table, store=nights.path, date=datetime.date(2024, 10, 1))
    assert sorted(nights.load(night).users["user"].to_pylist()) == [1, 3]


@pytest.mark.parametrize("force", [False, True])
def test_a_backfill_is_reproducible_and_never_goes_live(nights, tmp_path, force):
    live = nights.refresh(20)
    backfill = nights.refresh(1, force=force)
    assert (backfill.state, nights.live) == ("backfill", live.run)
    Nights(tmp_path / "then").refresh(1, until(1))
    assert nights.load(backfill).recommendations.equals(bcd.current(tmp_path / "then"))


@pytest.mark.parametrize("text", [False, True])
def test_the_changes_equal_those_of_plain_sets(nights, text):
    ids = {role: [f"#{n}" for n in RATINGS[role].to_pylist()] for role in ("user", "item")}
    table = changed(RATINGS, **ids) if text else RATINGS
    before = pairs(nights.load(nights.refresh(1, table)).recommendations)
    night = nights.refresh(20, table.slice(100), blocks=3)
    now, new = pairs(bcd.current(nights.path)), pairs(until(20, table.slice(100)))
    new -= pairs(until(1, table))
    both = {user for user, _ in before} & {user for user, _ in now}
    assert night.metrics["new_ratings"] == len(new)
    assert night.metrics["new_ratings_predicted"] == len(before & new) > 0
    differing = {user for user, _ in before ^ now} & both
    assert night.metrics["lists_changed"] == len(differing) / len(both)
    assert night.record["refresh"]["reach"]["coverage"] == len({item for _, item in now})


def test_a_large_input_is_sampled(nights, monkeypatch):
    monkeypatch.setattr(census, "SAMPLE_PAIRS", 1000)
    monkeypatch.setattr(probe, "SCORED_USERS", 100)
    assert nights.load(nights.refresh(1)).ratings_sample.num_rows == pytest.approx(1000, rel=0.1)
    assert nights.refresh(9).metrics["new_ratings"] == until(9).num_rows - until(1).num_rows
    checks = nights.refresh(10, RATINGS.slice(len(RATINGS) // 10)).record["refresh"]["checks"]
    (kept,) = (check for check in checks if check["name"] == "pairs")
    assert kept["now"] / kept["before"] == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("seed", range(20))
def test_cells_are_found_as_in_a_dictionary(seed):
    rng = np.random.default_rng(seed)
    users, items = rng.integers(-5, 5, (2, seed * 2))
    matrix = Sparse.of(users, items, np.ones(len(users), np.float32), 3)
    places = {cell: place for place, cell in enumerate(zip(*matrix.cells()[:2]))}
    asked = rng.integers(-7, 7, (2, 50))
    assert cells_of(matrix, *asked).tolist() == [places.get(cell, -1) for cell in zip(*asked)]


def test_the_report_shows_the_trend_even_of_pruned_nights(nights):
    runs = [nights.refresh(number, keep=2) for number in (1, 2, 3, 5)]
    trend = runs[-1].record["refresh"]["trend"]
    assert [point["held_out_ndcg"] for point in trend] == [r.metrics["held_out_ndcg"] for r in runs]
    page = (nights.path / "runs" / runs[-1].run / "report.html").read_text()
    for shown in ("Quality by night", "Coverage by", "Change by", "Predictions by", "2024-10-01"):
        assert shown in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"date": "yesterday"}, "--date is 'yesterday'"),
        ({"store": ""}, "--store is missing"),
        ({"kepe": 3}, "Did you mean 'keep'"),
        ({"publish_view": "a; DROP TABLE b"}, "must be a name"),
        ({"publish_view": "lists"}, "needs a Spark session"),
        ({"date": "1999-01-01"}, "no usable rating"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_run(nights, options, message):
    with pytest.raises(bcd.InputError, match=message):
        bcd.refresh(RATINGS, **{"store": nights.path} | options)
    assert nights.store.ids() == []
