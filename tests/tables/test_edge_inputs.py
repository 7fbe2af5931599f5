"""What users' edge tables hold, taken through a whole job."""

from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse

import bcd_spark as bcd

B = [(s, d, 1.0) for ss, ds in (("ab", "xy"), ("cd", "zw")) for s in ss for d in ds]
B_COMMUNITIES = {("a", "b", "x", "y"), ("c", "d", "w", "z")}


def table(rows):
    return pa.table(list(zip(*rows)), names=["src", "dst", "weight"][: len(rows[0])])


def find(edges, **options):
    return bcd.find_communities(edges, blocks=3, **options)


def groups(found):
    members = {}
    for side in (found.src_nodes, found.dst_nodes):
        for row in side.sort_by("node").to_pylist():
            members.setdefault(row["community"], []).append(row["node"])
    return set(map(tuple, members.values()))


@pytest.mark.parametrize(
    "ids",
    [
        pa.array([1, 4294967297, 9007199254740992, 9007199254740993, -(2**63)]),
        pa.array([1, 2**63, 2**64 - 1], pa.uint64()),
        pa.array(["7", "007", "7.0", " 7", "-0", "0", "", "99999999999999999999"]),
        pa.array([1, 2], pa.int32()),
        pa.array([Decimal(10**30), Decimal(10**30 + 1)]),
    ],
    ids=lambda ids: str(ids.type),
)
def test_ids_stay_distinct_and_keep_their_type(ids):
    nodes = find(pa.table({"src": ids, "dst": range(len(ids))})).src_nodes["node"]
    assert nodes.type == ids.type
    assert sorted(nodes.to_pylist()) == sorted(ids.to_pylist())


def test_the_same_id_on_both_sides_is_two_nodes():
    assert groups(find(table([(1, 2), (2, 1)]))) == {(1, 2), (2, 1)}


def test_a_repeated_edge_in_two_files_is_one_of_their_summed_weight(tmp_path):
    pq.write_table(table([("a", "x", 2.0), *B[1:]]), tmp_path / "1.parquet")
    pq.write_table(table([("a", "x", 3.0)]), tmp_path / "2.parquet")
    found, merged = find(tmp_path), find(table([("a", "x", 5.0), *B[1:]]))
    assert found.metrics == merged.metrics
    assert found.communities == merged.communities
    assert found.record["inputs"]["edges"]["merged"] == 1


def test_weight_zero_is_no_edge():
    found = find(table([*B, ("a", "z", 0.0), ("e", "z", 0.0)]))
    assert groups(found) == B_COMMUNITIES
    assert found.metrics["modularity"] == pytest.approx(0.5)
    assert found.record["inputs"]["edges"]["dropped"] == 2


@pytest.mark.parametrize("edges", [table(B).slice(0, 0), table([("a", "x", 0.0)])])
def test_no_usable_edge(edges):
    with pytest.raises(bcd.InputError, match="no usable edge"):
        find(edges)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("a", "z", -1.0), r"'weight' is negative in 2 rows, e.g. \(src='a', dst='z', weight=-1"),
        (("a", "z", float("nan")), "'weight' is NaN in 2 rows"),
        (("a", "z", float("inf")), "'weight' is infinite in 2 rows"),
        (("a", "z", None), "'weight' is null in 2 rows"),
        ((None, "z", 1.0), r"'src' is null in 2 rows, e.g. \(src=null, dst='z'"),
    ],
)
def test_bad_rows_stop_the_job_or_are_set_aside(row, message):
    edges = table([row, *B, row])
    with pytest.raises(bcd.InputError, match=message):
        find(edges, max_bad_rows=1)
    found = find(edges, max_bad_rows=2)
    assert groups(found) == B_COMMUNITIES
    assert found.rejected["table"].to_pylist() == ["edges", "edges"]


def test_all_tables_share_one_budget_of_bad_rows():
    truth = pa.table({"node": ["a", "c", None], "label": [0, 1, 1]})
    with pytest.raises(bcd.InputError, match="--max-bad-rows by 1"):
        find(table([*B, ("a", "z", -1.0)]), truth=truth, max_bad_rows=1)


@pytest.mark.parametrize("weight", [pa.int32(), pa.float32(), pa.decimal128(22, 2), pa.string()])
def test_column_types_do_not_change_the_result(weight):
    plain = table([(s, d, 1 + n) for n, (s, d, _) in enumerate(B)])
    typed = [plain["src"].dictionary_encode(), plain["dst"], plain["weight"].cast(weight)]
    found, expected = find(pa.table(typed, plain.column_names)), find(plain)
    assert (found.src_nodes, found.metrics) == (expected.src_nodes, expected.metrics)


def test_integer_and_text_ids_are_matched_across_tables():
    edges = table([(1, 7), (2, 7), (3, 8), (4, 8)])
    truth = pa.table({"node": ["1", "2", "3", "4"], "label": ["p", "p", "q", "q"]})
    assert find(edges, truth=truth).metrics["nmi"] == pytest.approx(1)
    with pytest.raises(bcd.InputError, match=r"'node' of truth.*'src' of edges"):
        find(edges, truth=pa.table({"node": ["01"], "label": ["p"]}))


def test_pandas_and_scipy():
    frame = pd.DataFrame(B, columns=[" Source", "TARGET", "Weight"], index=range(8, 0, -1))
    assert groups(find(frame)) == B_COMMUNITIES
    assert groups(find(scipy.sparse.csr_array([[0, 2], [3, 0]]))) == {(0, 1), (1, 0)}


def test_columns_that_are_not_plain_must_be_chosen():
    edges = table(B).rename_columns(["author", "paper", "pages"])
    with pytest.raises(bcd.InputError, match=r"author, paper, pages\. Set --edges-columns"):
        find(edges)
    with pytest.raises(bcd.InputError, match="'pages' may or may not be the weight"):
        find(edges.rename_columns(["src", "dst", "pages"]))
    assert groups(find(edges, edges_columns="author,paper")) == B_COMMUNITIES


def test_an_id_is_text_in_the_report():
    script = "<script>alert(1)</script>"
    page = find(table([(script, "x"), (script, "y"), ("b", "z")])).report()
    assert script not in page
    assert "&lt;script&gt;alert(1)" in page


@pytest.mark.smoke
def test_dataframes_keep_their_ids_and_leave_the_session_as_it_was(spark):
    edges = spark.sql(
        "select src, dst, cast(weight as decimal(5, 1)) as weight from values "
        "(9007199254740992, '7', 2), (9007199254740992, '7', 3), (9007199254740993, '007', 5), "
        "(null, '7', 1) as t(src, dst, weight)"
    )
    with pytest.raises(bcd.InputError, match="'src' is null in 1 row"):
        bcd.find_communities(edges, placement="cluster", blocks=2)
    before = spark.sql("set").collect(), spark.sparkContext.getCheckpointDir()
    with bcd.find_communities(edges, placement="cluster", blocks=2, max_bad_rows=1) as found:
        assert {row.node for row in found.src_nodes.collect()} == {2**53, 2**53 + 1}
        assert {row.node for row in found.dst_nodes.collect()} == {"7", "007"}
        assert [row.reason for row in found.rejected.collect()] == ["null"]
        assert found.metrics["modularity"] == pytest.approx(0.5)
    assert (spark.sql("set").collect(), spark.sparkContext.getCheckpointDir()) == before
