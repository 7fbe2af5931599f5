import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bcd_spark as bcd
from tests.communities.graphs import B, members, table

NEW_BLOCK = [(s, d) for s in ("A1", "A2", "A3") for d in ("B1", "B2", "B3")]


def changes(found):
    return [found.metrics[name] for name in ("moved", "joined", "left")]


@pytest.mark.parametrize("blocks", [1, 3])
@pytest.mark.parametrize("options", [{}, {"method": "fnmtf"}, {"count": 3}])
def test_old_communities_keep_their_numbers(options, blocks, tmp_path):
    first = bcd.find_communities(table(B))
    first.save(tmp_path / "first")
    edges = table(NEW_BLOCK + B)
    second = bcd.find_communities(edges, previous=tmp_path / "first", blocks=blocks, **options)
    assert members(second.src_nodes) == members(first.src_nodes) | {"A1": 2, "A2": 2, "A3": 2}
    assert members(second.dst_nodes) == members(first.dst_nodes) | {"B1": 2, "B2": 2, "B3": 2}
    assert changes(second) == [0, 6, 0]


def test_the_number_of_a_community_that_has_gone_is_not_given_again():
    first = bcd.find_communities(table([*B, ("e", "v")]))
    second = bcd.find_communities(table(B), previous=first)
    third = bcd.find_communities(table(NEW_BLOCK + B), previous=second)
    assert changes(second) == [0, 0, 2]
    assert (members(first.src_nodes)["e"], members(third.src_nodes)["A1"]) == (2, 3)


def test_a_node_that_changes_sides_is_counted():
    first = bcd.find_communities(table([*B, ("e", "x")]))
    second = bcd.find_communities(table([*B, ("e", "z")]), previous=first)
    assert members(second.src_nodes)["e"] == members(first.src_nodes)["c"]
    assert changes(second) == [1, 0, 0]


def test_an_earlier_run_of_another_graph_is_refused():
    with pytest.raises(bcd.InputError, match="No id in"):
        bcd.find_communities(table(NEW_BLOCK), previous=bcd.find_communities(table(B)))


@pytest.mark.parametrize("blocks", [1, 4])
def test_a_small_change_to_a_real_graph_moves_few_nodes(data, blocks):
    edges, rng = pq.read_table(data / "condmat/edges.parquet"), np.random.default_rng(0)
    dst, changed = edges["dst"].to_numpy().copy(), rng.random(len(edges)) < 0.01
    dst[changed] = rng.permutation(dst[changed])
    later = pa.table({"src": edges["src"], "dst": dst})
    first = bcd.find_communities(edges, blocks=blocks)
    warm, fresh = (bcd.find_communities(later, blocks=blocks, previous=p) for p in (first, None))
    assert warm.metrics["moved"] <= 0.05 * (len(first.src_nodes) + len(first.dst_nodes))
    assert warm.metrics["modularity"] >= fresh.metrics["modularity"] - 0.002
