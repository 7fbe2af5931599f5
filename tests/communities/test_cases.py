import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import normalized_mutual_info_score

import bcd_spark as bcd
from tests.communities.graphs import B, barber, edges_of, labels_of, members, planted, table

METHODS = [{}, {"method": "fnmtf"}, {"count": 2}, {"count": 2, "loss": "frobenius"}]


def groups(found):
    nodes = members(found.src_nodes) | members(found.dst_nodes)
    return sorted("".join(sorted(n for n in nodes if nodes[n] == c)) for c in set(nodes.values()))


@pytest.mark.parametrize("blocks", [1, 3, 16])
@pytest.mark.parametrize("options", METHODS)
def test_two_squares(options, blocks, strict):
    found = bcd.find_communities(table(B), blocks=blocks, **options)
    assert groups(found) == ["abxy", "cdwz"]
    assert found.metrics["modularity"] == pytest.approx(0.5)
    assert found.metrics["count"] == 2


@pytest.mark.parametrize("blocks", [1, 2])
@pytest.mark.parametrize("iterations", [20, 21])
def test_stars_do_not_oscillate(iterations, blocks):
    edges = table([("a", "x"), ("b", "y"), ("b", "z"), ("b", "w")])
    found = bcd.find_communities(edges, iterations=iterations, tolerance=0, blocks=blocks)
    assert groups(found) == ["ax", "bwyz"]
    assert found.iterations == iterations


@pytest.mark.parametrize("count", [1, 3, 4])
@pytest.mark.parametrize("loss", ["poisson", "frobenius"])
def test_no_community_is_empty(count, loss):
    found = bcd.find_communities(table(B), count=count, loss=loss, blocks=2)
    communities = found.communities.to_pandas()
    assert sorted(communities.community) == list(range(count))
    assert (communities.src_count > 0).all() and (communities.dst_count > 0).all()
    assert np.isfinite(communities.modularity).all() and np.isfinite(found.links["s"]).all()


def test_more_communities_than_a_side_has_nodes():
    with pytest.raises(bcd.InputError, match=r"--count is 5.*only 4 nodes"):
        bcd.find_communities(table(B), count=5)


@pytest.mark.parametrize("options", [{}, {"count": 1}, {"method": "fnmtf"}])
@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (5, 1), (4, 6)])
def test_a_complete_graph_scores_zero(shape, options):
    found = bcd.find_communities(edges_of(np.ones(shape)), **options)
    assert found.metrics["modularity"] == pytest.approx(0, abs=1e-12)
    assert found.metrics["count"] == 1


@pytest.mark.parametrize("options", [{}, {"count": 3}, {"count": 3, "loss": "frobenius"}])
@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_the_unit_of_the_weights_does_not_matter(unit, options):
    X = planted(60, 45, 3, 0.6, 0.03, seed=1, weighted=True)
    usual, scaled = (bcd.find_communities(edges_of(X * u), **options) for u in (1, unit))
    assert scaled.metrics["modularity"] == pytest.approx(usual.metrics["modularity"])


@pytest.mark.parametrize("options", [{"resolution": 1.5}, {"count": 4}, {"method": "nmf"}])
def test_the_tables_agree_with_the_labels(options):
    X = planted(70, 50, 4, 0.4, 0.05, seed=2, weighted=True)
    found = bcd.find_communities(edges_of(X), blocks=3, **options)
    rows, columns = labels_of(found)
    F, G = (np.eye(found.metrics["count"])[side] for side in (rows, columns))
    W, same = F.T @ X @ G, rows[:, None] == columns

    modularity = barber(X, rows, columns, options.get("resolution", 1))
    communities = found.communities.to_pandas().sort_values("community")
    assert found.metrics["modularity"] == pytest.approx(modularity)
    assert communities.modularity.sum() == pytest.approx(modularity)
    np.testing.assert_allclose(communities.weight, np.diag(W))
    np.testing.assert_array_equal(communities[["src_count", "dst_count"]].T, [sum(F), sum(G)])
    assert (communities.src_count + communities.dst_count).is_monotonic_decreasing

    links = found.links.to_pandas()
    cells = links.src_community, links.dst_community
    assert len(links) == np.count_nonzero(W)
    np.testing.assert_allclose(links.weight, W[cells])
    np.testing.assert_allclose(links.s, W[cells] / W.sum(1)[cells[0]] / W.sum(0)[cells[1]])
    for nodes, axis in ((found.src_nodes, 1), (found.dst_nodes, 0)):
        strength = nodes.sort_by("node")["strength"]
        np.testing.assert_allclose(strength, (X * same).sum(axis) / X.sum(axis))


def test_truth_scores_the_result_and_does_not_shape_it():
    edges, classes = edges_of(planted(90, 60, 3, 0.2, 0.08, seed=3)), np.arange(80) % 4
    truth = pa.table({"node": np.arange(80), "label": classes.astype(str)})
    scored, plain = (bcd.find_communities(edges, blocks=3, truth=t) for t in (truth, None))
    rows = labels_of(scored)[0]
    np.testing.assert_array_equal(rows, labels_of(plain)[0])
    assert scored.metrics["nmi"] == pytest.approx(normalized_mutual_info_score(classes, rows[:80]))


@pytest.mark.parametrize("options", [{}, {"count": 5}])
def test_row_order_changes_nothing(options):
    edges = edges_of(planted(150, 120, 5, 0.12, 0.04, seed=4, weighted=True))
    shuffled = edges.take(np.random.default_rng(0).permutation(len(edges)))
    usual, other = (bcd.find_communities(e, blocks=3, **options) for e in (edges, shuffled))
    assert usual.src_nodes.equals(other.src_nodes) and usual.dst_nodes.equals(other.dst_nodes)


@pytest.mark.parametrize("options", [{}, {"count": 4, "alpha": 0.1, "beta": 0.1, "iterations": 3}])
def test_both_runners_give_the_same_labels(spark, options):
    edges = edges_of(planted(120, 100, 4, 0.3, 0.02, seed=5, weighted=True))
    frame = spark.createDataFrame(edges.to_pandas().sample(frac=1, random_state=0)).repartition(3)
    options = {"blocks": 2, "iterations": 1} | options
    local = bcd.find_communities(edges, **options)
    with bcd.find_communities(frame, placement="cluster", **options) as found:
        np.testing.assert_equal(labels_of(found), labels_of(local))
        assert found.metrics["modularity"] == pytest.approx(local.metrics["modularity"])
