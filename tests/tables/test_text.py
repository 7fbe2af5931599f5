import gzip

import pytest

from bcd_spark import InputError
from tests.tables.reading import RATINGS, read

pytestmark = pytest.mark.smoke

CLEAN = [("#7", "x", 1.5), ("007", 'y, "z"', 2.0), ("Zoë", "x", 1234.5)]
CSV = 'src,dst,weight\n#7,x,1.5\n007,"y, ""z""",2\nZoë,x,1234.5\n'
SAVED = {
    "excel.CSV": (
        '\ufeffLinks;;\r\n;;\r\nSRC; Dst;Weight\r\n#7; x;1,5\r\n\r\n"007";"y, ""z""";2\r\n'
        "Zoë;x;1.234,5\r\n;;\r\n"
    ).encode(),
    "out.konect": '% bip\n#7  x\t1.5 \n% more\n 007 "y, ""z""" 2\nZoë x 1234.5'.encode(),
    "edges.csv.gz": gzip.compress(CSV.encode()),
    "notes.tsv": (
        '\tsrc\tdst\tnote\tweight\n0\t#7\tx\t"two\nlines"\t1.5\n1\t007\t"y, ""z"""\t\t2\n'
        "2\tZoë\tx\t\t1,234.5\n"
    ).encode(),
}


def saved(folder, content, name="edges.csv"):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(spark, tmp_path, name):
    assert read(spark, saved(tmp_path, SAVED[name], name)) == CLEAN


@pytest.mark.parametrize("encoding", ["windows-1252", "UTF-16"])
def test_another_encoding_is_refused_until_it_is_named(spark, tmp_path, encoding):
    path = saved(tmp_path, CSV.replace("\n", "\r\n").encode(encoding))
    with pytest.raises(InputError, match=r"UTF-8 text.*--encoding"):
        read(spark, path)
    assert read(spark, path, encoding=encoding) == CLEAN


@pytest.mark.parametrize(("number", "thousands"), [("1,250", "point"), ("1.250", "comma")])
def test_a_number_that_reads_two_ways_needs_the_decimal_mark(spark, tmp_path, number, thousands):
    path = saved(tmp_path, f"src;dst;weight\na;x;{number}\nb;x;950\n")
    with pytest.raises(InputError, match=f"--decimal.*{number}"):
        read(spark, path)
    for decimal in ("point", "comma"):
        weight = 1250 if decimal == thousands else 1.25
        assert read(spark, path, decimal=decimal) == [("a", "x", weight), ("b", "x", 950)]


def test_integer_ids_saved_as_floats_are_restored_but_never_merged(spark, tmp_path):
    path = saved(tmp_path, "src,dst\n1.0,7.0\n20.0,7\n")
    assert read(spark, path) == [("1", "7.0"), ("20", "7")]


def test_iso_and_epoch_times_agree(spark, tmp_path):
    times = ["2001-09-09T01:46:40Z", "2001-09-09 03:46:40+02:00", "1000000000", "1000000000000"]
    text = "user\titem\ttag\trating\ttime\n" + "".join(f"u\ti\t\t4\t{time}\n" for time in times)
    assert read(spark, saved(tmp_path, text), RATINGS) == [("u", "i", 4.0, 1e9)] * 4


def test_every_bad_line_is_counted_and_shown(spark, tmp_path):
    lines = ["src;dst;weight", *["a;x;1"] * 5, "b;y", "b;y;1;2", '"b;y;1', "b;y;1,234", "b;;1"]
    path = saved(tmp_path, "\n".join([*lines, "b;y;n/a", "dst;src;weight"]))
    with pytest.raises(InputError) as raised:
        read(spark, path, max_bad_rows=6)
    for part in [
        "does not have 3 values in 3 rows, e.g. ('b;y')",
        "a thousands mark: see --decimal) in 1 row",
        "'dst' is null in 1 row",
        "'weight' is not a number in 1 row",
        "a header unlike the first",
        "--max-bad-rows by 1",
    ]:
        assert part in str(raised.value)


def test_a_filter_sees_numbers_partitions_and_the_files_own_names(spark, tmp_path):
    saved(tmp_path, "Who,What,Plays\n7,x,10\n007,x,10.5\n007,y,9\n", "day=1/a.csv")
    saved(tmp_path, "Who,What,Plays\n007,z,11\n007,w,many\n", "day=2/a.csv")
    options = {"columns": "who,what,plays", "where": "plays > 9.5 and who = '007' and day < 3"}
    assert read(spark, tmp_path, **options, max_bad_rows=1) == [
        ("007", "x", 10.5),
        ("007", "z", 11.0),
    ]
    with pytest.raises(InputError, match="many"):
        read(spark, tmp_path, **options)
