"""Parquet folders, catalog tables and DataFrames."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bcd_spark import InputError
from bcd_spark.tables.arrow_sources import open_arrow
from bcd_spark.tables.roles import EDGES
from bcd_spark.tables.source import TextForm
from bcd_spark.tables.spark_sources import open_spark
from tests.tables.reading import RATINGS, checked_rows, read


@pytest.fixture(params=["arrow", pytest.param("spark", marks=pytest.mark.smoke)])
def reader(request):
    if request.param == "arrow":
        return lambda path: checked_rows(open_arrow(path, EDGES, None))
    return lambda path: read(request.getfixturevalue("spark"), path)


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


def test_a_partition_key_is_no_weight_and_no_third_column(reader, tmp_path):
    folder = tmp_path / "edges [copy]"
    write(folder / "year=2023/a.parquet", author=["a"], paper=["x"])
    write(folder / "year=2024/a.parquet", author=["b"], paper=["y"])
    write(folder / "_temporary/a.parquet", author=["c"], paper=["z"])
    (folder / "_SUCCESS").touch()
    assert reader(folder) == [("a", "x"), ("b", "y")]


def test_ids_in_folder_names_stay_distinct(reader, tmp_path):
    write(tmp_path / "src=007/a.parquet", dst=["x"])
    write(tmp_path / "src=7/a.parquet", dst=["y"])
    assert reader(tmp_path) == [("007", "x"), ("7", "y")]


def test_a_pattern_reads_what_it_matches(reader, tmp_path):
    for name in ("a1", "a2", "b"):
        write(tmp_path / name, src=[name], dst=["x"])
    assert reader(tmp_path / "a*") == [("a1", "x"), ("a2", "x")]


def test_weights_that_only_some_files_have_are_not_lost(reader, tmp_path):
    write(tmp_path / "a.parquet", src=[1], dst=[2])
    write(tmp_path / "b.parquet", src=[1], dst=[3], weight=[5.0])
    with pytest.raises(InputError, match="'weight' is null in 1 row"):
        reader(tmp_path)


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ("_delta_log/0.json", "Delta table.*table:db.name"),
        ("more/b.parquet", "the folder 'more'"),
        ("b.parquet", r"b\.parquet"),
    ],
)
def test_a_folder_that_would_be_misread_is_refused(reader, tmp_path, extra, cause):
    write(tmp_path / "a.parquet", src=[1], dst=[2])
    (tmp_path / extra).parent.mkdir(exist_ok=True)
    (tmp_path / extra).write_text("not Parquet at all")
    with pytest.raises(InputError, match=cause):
        reader(tmp_path)


def test_a_missing_or_empty_path_is_named(reader, tmp_path):
    with pytest.raises(InputError, match="absent does not exist"):
        reader(tmp_path / "absent")
    with pytest.raises(InputError, match="is empty"):
        reader(tmp_path)


@pytest.mark.smoke
def test_a_catalog_table_with_a_filter(spark):
    rows = "values ('a', 'x', 1), ('b', 'y', 2) as t(src, dst, day)"
    spark.sql(f"create table links using parquet partitioned by (day) as select * from {rows}")
    assert read(spark, "table:default.links", columns="src,dst", where="day > 1") == [("b", "y")]
    with pytest.raises(InputError, match=r"--edges-where 'night > 1'.*night"):
        read(spark, "table:links", where="night > 1")
    with pytest.raises(InputError, match=r"table:absent could not be read.*cannot be found"):
        read(spark, "table:absent")


@pytest.mark.smoke
def test_a_plain_table_is_known_by_its_files_and_a_view_is_not(spark):
    def files(name):
        return open_spark(f"table:{name}", EDGES, None, None, spark, TextForm()).files

    spark.sql("create table plain using parquet partitioned by (dst) as select 1 src, 'a b:' dst")
    before = files("plain")
    assert before == files("plain") != []
    spark.sql("insert overwrite plain values (2, 'a b:')")
    assert files("plain") != before
    spark.sql("create view seen as select * from plain")
    assert files("seen") is None


@pytest.mark.smoke
def test_nanosecond_times_as_pandas_writes_them(spark, tmp_path):
    time = pa.array([10**18], pa.timestamp("ns"))
    path = write(tmp_path / "r.parquet", user=[1], item=[2], rating=[3], timestamp=time)
    assert read(spark, path, RATINGS) == [(1, 2, 3.0, 1e9)]


def test_a_missing_connector_is_named(spark):
    with pytest.raises(InputError, match=r"nowhere.*--packages"):
        read(spark, "nowhere:/edges")
