"""What is held back, and what is not."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import bcd_spark as bcd
from bcd_spark.generate.ratings import ratings
from bcd_spark.generate.settings import RatingsSettings
from bcd_spark.recommend.refresh import night
from tests.refresh.nights import RATINGS, WORLD, changed

RNG = np.random.default_rng(0)
USERS, ITEMS = RATINGS["user"].to_numpy(), RATINGS["item"].to_numpy()
RATING = {"objective": "rating", "link": "identity", "reg": 0.3, "reg_biases": 4.0}


def shuffled_ids(ids):
    known, places = np.unique(ids, return_inverse=True)
    return RNG.permutation(known)[places]


def bots(count):
    """New users who rate at random."""
    noise = {"user": 10_000 + RNG.integers(count // 20, size=count)}
    noise["item"] = RNG.choice(np.unique(ITEMS), count)
    return changed(RATINGS.take(RNG.integers(len(RATINGS), size=count)), **noise).cast(
        RATINGS.schema
    )


def failed(outcome):
    return {check["name"] for check in outcome.record["refresh"]["checks"] if not check["passed"]}


FAULTS = {
    "truncated": ({"ratings": RATINGS.slice(0, len(RATINGS) // 2)}, {"rows", "pairs"}),
    "users lost": ({"ratings": RATINGS.filter(USERS % 4 > 0)}, {"rows", "users"}),
    "items lost": ({"ratings": RATINGS.filter(ITEMS % 2 > 0)}, {"items"}),
    "items renumbered": ({"ratings": changed(RATINGS, item=shuffled_ids(ITEMS))}, {"pairs"}),
    "all items new": ({"ratings": changed(RATINGS, item=ITEMS + 10**6)}, {"pairs"}),
    "users renumbered": ({"ratings": changed(RATINGS, user=shuffled_ids(USERS))}, {"pairs"}),
    "trust truncated": ({"trust": WORLD["trust"].slice(0, 300)}, {"links"}),
    "factors crushed": ({"reg": 1e6}, {"coverage", "quality"}),
    "flood of bots": ({"ratings": pa.concat_tables([RATINGS, bots(30_000)])}, {"quality"}),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_held_back_until_forced(nights, fault):
    change, checks = FAULTS[fault]
    good, tonight = nights.refresh(1, trust=WORLD["trust"]), {"trust": WORLD["trust"]} | change
    with pytest.raises(bcd.HeldBackError, match=r"went from .* to .* \(-\d+\.\d%\)") as held:
        nights.refresh(2, **tonight)
    assert checks <= failed(held.value.outcome)
    assert all(f"Check '{name}' failed" in str(held.value) for name in checks)
    assert nights.live == good.run
    assert (
        "Held back" in (nights.path / "runs" / held.value.outcome.run / "report.html").read_text()
    )
    forced = nights.refresh(2, force=True, **tonight)
    assert (nights.live, forced.record["refresh"]["verdict"]) == (forced.run, "forced")
    assert nights.refresh(3, **tonight).state == "live"


def test_the_night_after_a_fault_is_checked_against_the_live_run(nights):
    good = nights.refresh(1)
    for number in (2, 3):
        with pytest.raises(bcd.HeldBackError):
            nights.refresh(number, RATINGS.slice(0, 1000))
    assert nights.refresh(4).record["refresh"]["baseline"] == good.run


def test_scrambled_ratings_fail_a_rating_model(nights):
    nights.refresh(1, **RATING)
    scrambled = changed(RATINGS, rating=RNG.permutation(RATINGS["rating"].to_numpy()))
    with pytest.raises(bcd.HeldBackError, match="'quality' failed"):
        nights.refresh(2, scrambled, **RATING)


@pytest.mark.parametrize(("table", "check"), [("users", "served"), ("items", "coverage")])
def test_a_truncated_request_is_held_back(nights, table, check):
    ids = pa.table({table[:-1]: pc.unique(RATINGS[table[:-1]])})
    nights.refresh(1, **{table: ids})
    with pytest.raises(bcd.HeldBackError, match=f"'{check}' failed"):
        nights.refresh(2, **{table: ids.slice(0, 20)})


def test_shorter_lists_are_no_collapse(nights):
    nights.refresh(1, top=100)
    assert nights.refresh(2, top=1).state == "live"


def test_a_limit_can_be_raised(nights):
    nights.refresh(1)
    limits = {"max_shrink": 0.5, "max_lost_pairs": 0.5, "max_quality_drop": 0.6}
    assert nights.refresh(2, RATINGS.slice(len(RATINGS) * 2 // 5), **limits).state == "live"


def spoil_models(monkeypatch, spoil, cold_only=False):
    learn = night.learn

    def spoilt(run, evidence, settings, start):
        model, findings = learn(run, evidence, settings, start)
        for items in () if cold_only and start else model.items.values:
            spoil(items)
        return replace(model), findings

    monkeypatch.setattr(night, "learn", spoilt)


def test_a_score_that_is_not_finite_is_held_back_even_on_the_first_night(nights, monkeypatch):
    spoil_models(monkeypatch, lambda items: items.vectors[0].fill(np.nan))
    with pytest.raises(bcd.HeldBackError, match=r"no run is live\. Check 'finite' failed"):
        nights.refresh(1)
    with pytest.raises(bcd.InputError, match="no live run"):
        bcd.current(nights.path)


def test_new_settings_that_fail_give_way_to_the_old(nights, monkeypatch):
    nights.refresh(1)
    spoil_models(monkeypatch, lambda items: items.vectors.fill(0), cold_only=True)
    outcome = nights.refresh(20, retune_after=0.01)
    assert (outcome.state, outcome.record["refresh"]["start"]) == ("live", "warm")


def noisy_nights(nights, count, seed, **options):
    """Each night loses a few rows at random and gains some, so that it is retuned on the way."""
    sizes = {"users": max(count // 8, 4), "items": max(count // 15, 4), "tastes": 2}
    table = ratings(RatingsSettings(ratings=count, test_share=0, seed=seed, **sizes))["ratings"]
    rng = np.random.default_rng(seed)
    for share in np.linspace(0.6, 1, 8):
        rows = table.slice(0, round(share * len(table)))
        tonight = rows.filter(rng.random(len(rows)) > 0.02)
        assert bcd.refresh(tonight, store=nights.path, **options).state == "live"


@pytest.mark.parametrize("objective", ["ranking", "rating"])
@pytest.mark.parametrize("count", [15, 60, 250, 1000])
def test_noise_in_small_data_raises_no_alarm(nights, count, objective):
    noisy_nights(nights, count, count, objective=objective)


@pytest.mark.slow
@pytest.mark.parametrize("objective", ["ranking", "rating"])
@pytest.mark.parametrize("count", [2000, 5000])
def test_nor_does_choosing_the_settings_again(nights, count, objective):
    noisy_nights(nights, count, count, objective=objective)
