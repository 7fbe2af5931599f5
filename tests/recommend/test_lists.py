import numpy as np
import pyarrow as pa
import pytest

import bcd_spark as bcd
from bcd_spark import limits
from bcd_spark.recommend import lists as lists_module

pytestmark = pytest.mark.usefixtures("strict")


@pytest.mark.parametrize(("blocks", "slab_bytes"), [(1, 1 << 20), (3, 900)])
def test_lists_equal_a_brute_force_ranking(world, given, lists, blocks, slab_bytes, monkeypatch):
    monkeypatch.setattr(lists_module, "SLAB_BYTES", slab_bytes)
    model = bcd.train(world["ratings"], trust=world["trust"], **given)
    offer = model.items.select(["item"]).slice(20)
    narrowed = {"items": offer, "exclude": world["test"], "top": 7, "blocks": blocks}
    top = bcd.recommend(model, world["ratings"], **narrowed)

    items = model.items.slice(20).to_pandas()
    scores = np.stack(model.users["factors"].to_numpy()) @ np.stack(items.factors).T
    scores += items.bias.to_numpy()
    barred = pa.concat_tables([world["ratings"], world["test"]]).to_pandas().groupby("user").item
    found = lists(top)
    for user, row in zip(model.users["user"].to_pylist(), scores):
        row[items.item.isin(barred.get_group(user) if user in barred.groups else [])] = -np.inf
        places = [items.item.tolist().index(item) for item in found[user]]
        assert row[places] == pytest.approx(np.sort(row)[::-1][:7], abs=1e-6)
    assert top.metrics["coverage"] == len(set().union(*found.values())) / len(items)


@pytest.mark.parametrize("objective", ["ranking", "rating"])
def test_lists_hold_no_seen_item_or_filler(nested, lists, objective):
    top = bcd.recommend(None, nested, objective=objective, blocks=5)
    expected = {"u1": {"i4", "i5"}, "u2": {"i5"}, "u4": {"i2", "i3", "i4", "i5"}}
    assert {user: set(items) for user, items in lists(top).items()} == expected
    assert np.isfinite(top.recommendations["score"]).all()


def test_only_items_on_offer_are_listed_and_lists_stay_full(nested, table, lists):
    offer = table("item", *zip(["i1", "i3", "i4", "i5", "i5", "brand new"]))
    top = bcd.recommend(None, nested, top=2, items=offer)
    assert len(lists(top)["u4"]) == 2 and set(lists(top)["u4"]) < {"i3", "i4", "i5"}
    assert "no rating of 1 " in top.record["notes"][0]
    with pytest.raises(bcd.InputError, match="No id in column 'item' of items"):
        bcd.recommend(None, nested, items=table("item", ("brand new",)))


@pytest.mark.parametrize("trust_is_new", [False, True])
def test_friends_and_strangers_are_served(nested, table, lists, trust_is_new):
    trust = {"trust": table("src dst", ("u9", "u1"), ("u8", "u7"))}
    model = bcd.train(nested, rank=4, reg=0.1, **({} if trust_is_new else trust))
    users = table("user", *zip(["u1", "u8", "u9", "u10"]))
    top = bcd.recommend(model, nested, users=users, blocks=3, **(trust if trust_is_new else {}))
    rows = top.recommendations.to_pylist()
    bases = {"u1": "personal", "u8": "popular", "u9": "social", "u10": "popular"}
    assert {row["user"]: row["basis"] for row in rows} == bases
    scores = {(row["user"], row["item"]): row["score"] for row in rows}
    assert scores["u9", "i4"] == pytest.approx(scores["u1", "i4"])
    assert scores["u9", "i4"] != pytest.approx(scores["u10", "i4"])


def test_a_user_without_ratings_sits_at_the_weighted_mean_of_rated_friends(nested, table):
    trust = table("src dst value", ("u9", "u1", 0.6), ("u9", "u3", 0.2), ("u9", "u8", 1.0))
    model = bcd.train(nested, trust=trust, rank=4, reg=0.1, blocks=2)
    at = {row["user"]: np.array(row["factors"]) for row in model.users.to_pylist()}
    assert at["u9"] == pytest.approx(0.75 * at["u1"] + 0.25 * at["u3"], abs=1e-6)


@pytest.mark.parametrize("options", [{}, {"objective": "rating"}, {"biases": False}])
def test_a_loved_item_comes_before_a_hated_one(table, lists, options):
    rows = [(u, item, r) for u in range(50) for item, r in (("a hated", 1), ("loved", 5))]
    rows += [(u, "other", 3) for u in range(40, 60)]
    users = table("user", (55,), (99,))
    top = bcd.recommend(None, table("user item rating", *rows), users=users, **options)
    for items in lists(top).values():
        assert items.index("loved") < items.index("a hated")


@pytest.mark.parametrize("role", ["model", "previous"])
def test_tonights_ratings_are_not_recommended_back(nested, table, lists, role):
    tonight = pa.concat_tables(
        [nested, table("user item rating", ("u1", "i4", 4.0), ("u5", "i1", 2.0))]
    )
    found = lists(bcd.recommend(**{"model": None, role: bcd.train(nested)}, ratings=tonight))
    assert found["u1"] == ["i5"]
    assert set(found["u5"]) == {"i2", "i3", "i4", "i5"}


def test_ids_are_shown_as_text_in_the_report(table):
    ratings = table("user item", ("<script>alert(1)</script>", "x"), ("b", "<b>y</b>"))
    page = bcd.recommend(None, ratings).report()
    assert "&lt;script&gt;alert(1)" in page and "<script>alert" not in page


def test_limits_are_named(nested, monkeypatch):
    with pytest.raises(bcd.InputError, match=f"at most {limits.TOP:,}"):
        bcd.recommend(None, nested, top=limits.TOP + 1)
    with pytest.raises(bcd.InputError, match=f"at most {limits.RANK:,}"):
        bcd.train(nested, rank=limits.RANK + 1)
    monkeypatch.setattr(limits, "LIST_ROWS_PER_BLOCK", 19)
    with pytest.raises(bcd.InputError, match="limit is 19 rows"):
        bcd.recommend(None, nested)
