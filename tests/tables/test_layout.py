import pytest

from bcd_spark import InputError
from bcd_spark.tables.layout import find_layout
from bcd_spark.tables.roles import EDGES, NODE, USER, Role, TableSpec, match_columns
from bcd_spark.tables.separators import split
from tests.tables.reading import RATINGS

USERS = TableSpec("users", (USER,), "")
FEATURES = TableSpec("features", (NODE, Role("features", "vector")), "")


def rows(text, spec=EDGES, chosen=None):
    """The cells of the columns that get a role."""
    lines = text.splitlines()
    layout = find_layout(lines, spec, chosen and chosen.split(","), "file")
    present = list(zip(layout.names, layout.numeric))
    columns = match_columns(spec, present, layout.chosen, "file")
    places = [layout.names.index(name) for names in columns.values() for name in names]
    cells = [split(line, layout.separator) for line in lines if line and line not in layout.above]
    return ["/".join(row[place] for place in places) for row in cells]


@pytest.mark.parametrize(
    "text",
    [
        "src,dst\n1,7\n2,8",
        "SOURCE ; Target \n1;7\n2;8",
        "dst\tsrc\n7\t1\n8\t2",
        "src   dst\n1  7\n 2 8 ",
        "src|dst\n1|7\n2|8",
        '"src","dst"\n"1","7"\n"2","8"',
        "1,7\n2,8",
        "1::7\n2::8",
        "author,paper\n1,7\n2,8",
        "node1 node2\n1 7\n2 8",
        ",src,dst\n0,1,7\n1,2,8",
        ",0,1\n0,1,7\n1,2,8",
        "src,dst,\n1,7,\n2,8,",
        "src,dst\n1,7,\n2,8,",
        "Edges of 2024, final\n\nExported,today\nsrc,dst\n1,7\n2,8",
        "sep=;\nsrc;dst\n1;7\n2;8",
        "% bip unweighted\n% 2 2 2\n1 7\n2 8",
        "# Links from source to target\n1 7\n2 8",
        "# A graph\n# FromNodeId\tToNodeId\n1\t7\n2\t8",
        "#src,dst\n1,7\n2,8",
        "#exported\n1,7\n2,8",
    ],
)
def test_ways_to_save_two_edges(text):
    assert rows(text) == ["1/7", "2/8"]


@pytest.mark.parametrize(
    ("text", "spec", "chosen", "expected"),
    [
        ("a,x\na,y\nb,x", EDGES, None, ["a/x", "a/y", "b/x"]),
        ("u1,i1\nu22,i5", EDGES, None, ["u1/i1", "u22/i5"]),
        ("woman,event\nEve,E1\nAnn,E2", EDGES, None, ["Eve/E1", "Ann/E2"]),
        ("#python,x\n#java,x", EDGES, None, ["#python/x", "#java/x"]),
        ("from,x,1\nto,y,2", EDGES, "1,2", ["from/x", "to/y"]),
        ("ann,cat\nbob,dog", EDGES, "2,1", ["cat/ann", "dog/bob"]),
        ("who,pet\nbob,dog", EDGES, "who,pet", ["bob/dog"]),
        ("1 7 3 1100000000\n2 8 4 1100000001", EDGES, None, ["1/7/3", "2/8/4"]),
        ("1 7 3\n2 8 4", EDGES, "src,dst", ["1/7", "2/8"]),
        ("1 7\t3\n2 8\t4", EDGES, None, ["1/7/3", "2/8/4"]),
        ("a x 1,5\nb y 2,5", EDGES, None, ["a/x/1,5", "b/y/2,5"]),
        ("a;x;1,5\nb;y;2,5", EDGES, None, ["a/x/1,5", "b/y/2,5"]),
        ("Ann Lee,7\nBob Ray,8", EDGES, None, ["Ann Lee/7", "Bob Ray/8"]),
        ("196\t242\t3\t881250949", RATINGS, None, ["196/242/3/881250949"]),
        ("userId,movieId,rating,timestamp\n1,2,3.5,9", RATINGS, None, ["1/2/3.5/9"]),
        ("1,7,881250949\n2,8,881250950", RATINGS, "1,2,,3", ["1/7/881250949", "2/8/881250950"]),
        ("user\nAnn Lee\nBob Ray", USERS, None, ["Ann Lee", "Bob Ray"]),
        ("5\n6", USERS, None, ["5", "6"]),
        ("node,0,1\n5,0.5,1\n6,1,0", FEATURES, None, ["5/0.5/1", "6/1/0"]),
        ("node,0,1\na,0.5,1\nb,1,0", FEATURES, None, ["a/0.5/1", "b/1/0"]),
        ("5,0.5,1\n6,1,0", FEATURES, None, ["5/0.5/1", "6/1/0"]),
        ("src,dst", EDGES, None, []),
    ],
)
def test_the_first_row_is_neither_lost_nor_invented(text, spec, chosen, expected):
    assert rows(text, spec, chosen) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("who,pet\nbob,dog", "could be a header or a row.*who,pet.*1,2"),
        ("My graph\n1,7\n2,8", "title"),
        ("1 7 1100000000\n2 8 1100000001", "times where a number belongs"),
        ("0,5,7\n1,5,8\n2,6,7\n3,6,9", "row numbers"),
        ("1,7,3,4\n2,8,3,5", "4 columns"),
        ('"src","dst"\n"1",5,7\n"2",6,8', "2 names in its header.*3 values"),
        ("src,dst,plays\n1,7,3", "'plays' may or may not be the weight"),
        ("src,src\n1,7", "two columns called 'src'"),
        ('{"src": 1, "dst": 7}', "neither Parquet nor delimited"),
        ("%%MatrixMarket matrix coordinate\n2 2 1\n1 1 1", "neither Parquet nor delimited"),
        ("% nothing\n", "no rows"),
    ],
)
def test_doubt_stops_the_job(text, cause):
    with pytest.raises(InputError, match=cause):
        rows(text)


def test_what_was_left_out_is_noted():
    layout = find_layout(["Report", "src,dst", "1,7"], EDGES, None, "file")
    assert "1 line(s) above the header, from 'Report'" in layout.note
