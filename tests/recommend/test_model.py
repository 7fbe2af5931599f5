import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import bcd_spark as bcd


def test_a_saved_model_gives_the_same_lists(world, given, tmp_path):
    model = bcd.train(world["ratings"], trust=world["trust"], groups=world["groups"], **given)
    model.save(tmp_path / "model")
    expected = bcd.recommend(model, world["ratings"])
    assert expected.metrics["social_users"] > 0
    for saved in (bcd.load_model(tmp_path / "model"), tmp_path / "model"):
        assert bcd.recommend(saved, world["ratings"]).recommendations == expected.recommendations


def test_a_model_of_another_format_is_refused(nested, tmp_path):
    bcd.train(nested).save(tmp_path)
    record = json.loads((tmp_path / "run.json").read_text())
    record["model"]["format"] = 2
    (tmp_path / "run.json").write_text(json.dumps(record))
    with pytest.raises(bcd.InputError, match="model format 2"):
        bcd.load_model(tmp_path)


@pytest.mark.parametrize("factors", [[1.0], [np.nan] * 4])
def test_damaged_factors_are_refused(nested, factors):
    model = bcd.train(nested, rank=4)
    model.tables["items"] = model.items.set_column(1, "factors", [[factors] * 5])
    with pytest.raises(bcd.InputError, match=r"damaged|NaN"):
        bcd.recommend(model, nested)


def test_a_warm_start_is_ahead_while_users_and_items_come_and_go(world, given, strict):
    ratings, trust = world["ratings"], {"trust": world["trust"]}
    before = ratings.filter((pc.field("user") >= 10) & (pc.field("item") >= 3))
    after = ratings.filter((pc.field("user") < 490) & (pc.field("item") < 147))
    previous = bcd.train(before, **trust, **given | {"iterations": 30})
    warm = bcd.train(after, **trust, previous=previous, blocks=3)
    cold = bcd.train(after, **trust, **given | {"iterations": 30})
    assert warm.iterations < cold.iterations
    assert warm.metrics["loss"] < 1.01 * cold.metrics["loss"]
    assert set(warm.items["item"].to_pylist()) == set(after["item"].to_pylist())
    assert all(warm.settings[name] == given[name] for name in ("rank", "reg", "trust_weight"))
    assert not warm.record["tuning"]["trials"]


def test_a_model_must_fit_the_run(nested):
    model = bcd.train(nested, rank=4)
    renumbered = nested.set_column(1, "item", pa.array(range(nested.num_rows)))
    with pytest.raises(bcd.InputError, match="No id in column 'item' of ratings"):
        bcd.recommend(model, renumbered)
    with pytest.raises(bcd.InputError, match="has rank 4"):
        bcd.train(nested, previous=model, rank=32)
    with pytest.raises(bcd.InputError, match="has objective ranking"):
        bcd.train(nested, previous=model, objective="rating")
    with pytest.raises(bcd.InputError, match="--rank cannot change a --model"):
        bcd.recommend(model, nested, rank=32)
