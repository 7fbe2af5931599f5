import numpy as np
import pytest
from numpy.testing import assert_allclose

from bcd_spark.engine.blocks import flip, link, unflip
from bcd_spark.engine.keys import owners
from bcd_spark.engine.steps import Part
from bcd_spark.linalg import two_hop


def neighbours(matrix, blocks, k, bound, seed=0, traits=False, **options):
    """Run both supersteps by hand, and return {row: [(neighbour, score), ...]}."""
    src, dst = np.nonzero(matrix)
    held, flipped = [], []
    for block in range(blocks):
        own = owners(src, blocks) == block
        linked = link(src[own], dst[own], blocks)
        edges = linked.edges.weighted(linked.repeats.sum(matrix[src[own], dst[own]]))
        held.append((linked.nodes, edges))
        flipped.append(flip(linked.nodes, edges, linked.ghosts)[0])
    columns = [unflip([box[block] for box in flipped]) for block in range(blocks)]
    offers = [
        two_hop.offer(*side, bound=bound, seed=seed, traits=side[2].keys if traits else None)
        for side in columns
    ]
    found = {}
    for block, (rows, edges) in enumerate(held):
        inbox = [box[block] for box in offers]
        best = two_hop.strongest(Part(block, blocks, 2), rows, edges, inbox, k=k, **options)
        for row, key, score in zip(rows[best.rows], best.keys, best.scores):
            found.setdefault(row, []).append((key, score))
    return found


def dense_top(scores, k):
    np.fill_diagonal(scores, 0)
    ranked = {
        i: [(j, row[j]) for j in np.argsort(-row, kind="stable")[:k] if row[j] > 0]
        for i, row in enumerate(scores)
    }
    return {i: row for i, row in ranked.items() if row}


def random_matrix(seed, most=3):
    rng = np.random.default_rng(seed)
    return (rng.random((80, 30)) < 0.1) * rng.integers(1, most + 1, (80, 30)).astype(np.float32)


@pytest.mark.parametrize(("blocks", "most"), [(1, 3), (3, 1), (40, 3)])
def test_below_the_bound_it_equals_the_dense_product(blocks, most):
    matrix = random_matrix(blocks, most)
    assert neighbours(matrix, blocks, k=4, bound=80) == dense_top(matrix @ matrix.T, 4)


def test_a_hub_offers_a_sample_that_depends_on_the_seed_and_not_on_the_blocks():
    matrix = np.ones((200, 1), np.float32)
    found = neighbours(matrix, 1, k=200, bound=8)
    assert len({key for row in found.values() for key, _ in row}) == 8
    assert len(found) == 200
    assert found == neighbours(matrix, 3, k=200, bound=8)
    assert found != neighbours(matrix, 1, k=200, bound=8, seed=1)


def test_closeness_blends_the_products_with_the_traits():
    matrix = random_matrix(5)
    found = neighbours(matrix, 2, 3, 80, traits=True, closeness=0.25)
    products, traits = matrix @ matrix.T, np.arange(80)
    edges = np.maximum(np.count_nonzero(matrix, axis=1), 1)[:, None]
    blended = 0.25 * (products / edges) + 0.75 * traits / (edges + traits)
    assert found == dense_top(blended * (products > 0), 3)


def test_the_bound_is_the_largest_within_the_budget():
    edges = link(np.zeros(100, np.int64), np.arange(100), 1).edges
    work = two_hop.work_by_bound(edges)
    assert_allclose(work[:3], [3200, 6400, 10000])
    assert [two_hop.affordable_bound(work, budget) for budget in (0, 7000)] == [32, 64]
