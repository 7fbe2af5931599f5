from functools import partial

import numpy as np
import pyarrow as pa
import pytest

import bcd_spark as bcd
from bcd_spark.generate.ratings import ratings as generate
from bcd_spark.generate.settings import RatingsSettings
from bcd_spark.recommend import sample, trials, tuning


@pytest.fixture
def one_split(monkeypatch):
    monkeypatch.setattr(trials, "MOST_SPLITS", 1)


def test_only_unset_settings_are_chosen_and_the_test_table_has_no_say(world, one_split):
    options = {"rank": 4, "confidence": 3, "trust": world["trust"]}
    model = bcd.train(world["ratings"], test=world["test"], **options)
    tried = model.record["tuning"]["trials"]
    assert set(tried[0]) == {"reg", "trust_weight", "ndcg"}
    assert {trial["trust_weight"] for trial in tried} > {0}
    assert model.settings["confidence"] == 3
    assert model.metrics["ndcg"] > 1.2 * model.metrics["popularity_ndcg"]
    assert bcd.train(world["ratings"], **options).items == model.items

    recorded = {name: model.settings[name] for name in tuning.CHOSEN}
    again = bcd.train(world["ratings"], **options | recorded)
    assert again.items == model.items and not again.record["tuning"]["trials"]


def test_useful_trust_is_used_and_random_trust_does_no_harm():
    made = generate(RatingsSettings(users=3000, items=400, ratings=8000, tastes=5, mixing=0.05))
    shuffled = np.random.default_rng(0).permutation(made["trust"]["dst"].to_numpy())
    train = partial(bcd.train, made["ratings"], test=made["test"], rank=4, indirect=0)
    alone, helped = train(), train(trust=made["trust"])
    misled = train(trust=made["trust"].set_column(1, "dst", pa.array(shuffled)))
    assert helped.settings["trust_weight"] > 0
    assert helped.metrics["ndcg"] > 1.01 * alone.metrics["ndcg"]
    assert misled.metrics["ndcg"] > 0.95 * alone.metrics["ndcg"]


def test_a_large_input_is_sampled_alike_at_any_block_count(monkeypatch, strict):
    made = generate(RatingsSettings(users=800, items=300, ratings=30_000, tastes=3))
    monkeypatch.setattr(tuning, "draw_sample", partial(sample.draw_sample, cells=4000))
    monkeypatch.setattr(trials, "MOST_SPLITS", 1)
    options = {"trust": made["trust"], "test": made["test"], "rank": 4, "objective": "rating"}
    one, many = (bcd.train(made["ratings"], blocks=blocks, **options) for blocks in (1, 4))
    assert 3000 < one.record["tuning"]["ratings"] <= 4000
    assert one.record["tuning"] == many.record["tuning"]
    assert one.metrics["rmse"] < 0.8 * one.metrics["mean_rmse"]


def test_filmtrust_with_default_settings(data):
    tables = {name: data / f"filmtrust/{name}.parquet" for name in ("ratings", "trust", "test")}
    assert bcd.train(**tables).metrics["ndcg"] > 0.605
    assert bcd.train(**tables, objective="rating").metrics["rmse"] < 0.8
