import numpy as np
import pyarrow as pa
import pytest

from bcd_spark.engine import keys, totals
from bcd_spark.engine.blocks import flip, link, unflip
from bcd_spark.engine.local import LocalRunner
from bcd_spark.engine.rows import gather, join, scatter
from bcd_spark.engine.steps import Out

EXTREMES = np.array([-(2**63), -1, 0, 2**32 + 1, 2**53, 2**53 + 1, 2**63 - 1])


def random_keys(rng, count, spread):
    return rng.choice(np.append(rng.integers(spread, size=20), EXTREMES[: spread // 100]), count)


@pytest.mark.parametrize("spread", [30, 2**40])
@pytest.mark.parametrize("count", [0, 1, 300])
def test_distinct_and_find_equal_numpy(count, spread):
    rng = np.random.default_rng(count)
    values, asked = random_keys(rng, count, spread), random_keys(rng, 50, spread)
    known, places = keys.distinct(values)
    np.testing.assert_equal((known, places), np.unique(values, return_inverse=True))
    place_of = {key: place for place, key in enumerate(known.tolist())}
    assert keys.find(known, asked).tolist() == [place_of.get(key, -1) for key in asked.tolist()]


@pytest.mark.parametrize("stride", [1, 16, 2**32])
def test_regular_ids_are_spread_evenly(stride):
    sizes = np.bincount(keys.owners(np.arange(64_000) * stride, 16))
    assert len(sizes) == 16 and sizes.min() > 3700 and sizes.max() < 4300


def _send(part, chunk):
    rows = {name: chunk[name].to_numpy() for name in chunk.schema.names}
    return Out(rows=scatter(rows, rows["src"], part.blocks))


def _link(part, inbox):
    rows = gather(inbox)
    linked = link(rows["src"], rows["dst"], part.blocks)
    edges = linked.edges.weighted(linked.repeats.sum(rows["weight"]))
    flipped, route = flip(linked.nodes, edges, linked.ghosts)
    return Out(block=(linked.nodes, edges), flipped=flipped, ghosts=route.send(linked.nodes))


def _unflip(part, inbox):
    nodes, edges, _, route = unflip(inbox)
    return Out(block=(nodes, edges), ghosts=route.send(nodes))


def _list_edges(part, block, ghosts):
    nodes, edges = block
    ends = nodes[edges.sources()].tolist(), join(ghosts)[edges.indices].tolist()
    return Out(list(zip(*ends, edges.all_weights().tolist())))


@pytest.mark.parametrize("spread", [30, 2**40])
@pytest.mark.parametrize("blocks", [1, 2, 7, 64])
def test_both_sides_hold_every_edge_once_and_routes_reach_their_ghosts(blocks, spread, strict):
    rng, runner = np.random.default_rng(blocks), LocalRunner(blocks)
    ends = random_keys(rng, 400, spread), random_keys(rng, 400, spread)
    table = pa.table({"src": ends[0], "dst": ends[1], "weight": rng.integers(1, 4, 400) * 1.0})
    summed = table.to_pandas().groupby(["src", "dst"]).weight.sum()
    expected = [(*pair, weight) for pair, weight in summed.items()]

    left = runner.step(_link, runner.scan(_send, table).rows)
    right = runner.step(_unflip, left.flipped)
    assert sorted(runner.step(_list_edges, left.block, right.ghosts).total) == expected
    back = runner.step(_list_edges, right.block, left.ghosts).total
    assert sorted((src, dst, weight) for dst, src, weight in back) == expected


def test_merging_repeats_does_not_depend_on_row_order():
    rng = np.random.default_rng(0)
    src, times = rng.integers(5, size=200), rng.integers(3, size=200)
    values = rng.random(200) * 10.0 ** rng.integers(-8, 8, 200)

    def merged(order):
        repeats, given = link(src[order], src[order], 1).repeats, values[order]
        latest = repeats.latest(given, times[order])
        return [repeats.sum(given), repeats.mean(given), repeats.max(given), latest]

    found = merged(np.arange(200))
    np.testing.assert_equal(merged(rng.permutation(200)), found)
    for key in range(5):
        own, newest = values[src == key], values[(src == key) & (times == 2)]
        expected = [own.sum(), own.mean(), own.max(), newest.mean()]
        assert [column[key] for column in found] == pytest.approx(expected)


def test_every_block_learns_the_totals_that_it_asked_for(strict):
    def ask(part, asked):
        question, outbox = totals.ask(asked, np.ones((40, 1)), part.blocks)
        return Out(question=question, asked=outbox)

    def hear(part, question, answers):
        return Out(join(answers)[question.places, 0])

    runner, asked = LocalRunner(3), np.random.default_rng(0).integers(25, size=(3, 50))
    done = runner.step(ask, runner.deal(asked))
    heard = runner.step(hear, done.question, runner.step(totals.answer, done.asked).answers)
    np.testing.assert_equal(heard.stats, np.bincount(asked[:, :40].ravel(), minlength=25)[asked])
