"""The commands, with supersteps in the blocks and the store on a `viewfs:` mount."""

import json

import pyarrow.parquet as pq
import pytest

import bcd_spark as bcd
from bcd_spark.cli.main import main
from tests.cli.every_job import flags
from tests.refresh.nights import GIVEN, RATINGS, WORLD, Nights, day, in_order, pairs

QUICK = GIVEN | {"iterations": 2}


@pytest.fixture
def mount(spark, tmp_path):
    """A viewfs: URI for `tmp_path`, which holds the inputs."""
    for name in ("ratings", "trust"):
        pq.write_table(WORLD[name], tmp_path / f"{name}.parquet")
    name = f"refresh{abs(hash(tmp_path))}"
    spark.conf.set(key := f"fs.viewfs.mounttable.{name}.link./mounted", tmp_path.as_uri())
    yield f"viewfs://{name}/mounted"
    spark.conf.unset(key)


@pytest.fixture
def command(mount, capsys):
    """Runs a command on the store, and returns its exit status and all that it printed."""

    def run(name, **options):
        if name == "refresh":
            options = {"ratings": f"{mount}/ratings.parquet", **QUICK, **options}
        try:
            main([name, *flags(store=f"{mount}/store", **options)])
            status = 0
        except SystemExit as stop:
            status = stop.code
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.smoke
def test_a_warm_night_in_the_blocks_equals_one_in_process(command, mount, spark, tmp_path):
    local = Nights(tmp_path / "local")
    for nights in (local, Nights(tmp_path / "store")):
        nights.refresh(1, trust=WORLD["trust"], **QUICK)
    expected = local.refresh(9, trust=WORLD["trust"], **QUICK)
    options = {"trust": f"{mount}/trust.parquet", "placement": "cluster", "checkpoint_every": 40}
    status, printed = command("refresh", date=day(9), **options)
    assert status == 0 and "start: warm" in printed and "Checkpoint after" in printed
    found = bcd.current(f"{mount}/store", spark).collect()
    assert sorted(map(tuple, found)) == [
        tuple(row.values()) for row in in_order(bcd.current(local.path)).to_pylist()
    ]
    assert json.loads(command("status", json=True)[1])["runs"][0]["metrics"] == expected.metrics
    assert not list((tmp_path / "store/work").glob("2*"))


def test_a_week_of_operations(command, mount, spark, tmp_path):
    def listed():
        return spark.sql("SELECT max(rank) FROM nightly_lists").first()[0]

    status, printed = command("refresh", date=day(1), dry_run=True)
    assert status == 0 and "the store's first" in printed and not (tmp_path / "store").exists()
    options = {"publish_view": "nightly_lists", "keep": 2, "status_file": tmp_path / "status"}
    nights = Nights(tmp_path / "store")
    runs = [nights.refresh(number, top=number, **QUICK).run for number in (1, 2)]
    assert command("refresh", date=day(3), top=3, **options)[0] == 0
    assert listed() == 3 and runs[0] not in nights.runs
    assert "nothing to do" in command("refresh", date=day(3), top=3, **options)[1]

    status, printed = command("refresh", date=day(4), ratings_where="item % 2 = 0", **options)
    assert status == 3 and "Check 'items' failed" in printed and "Traceback" not in printed
    recorded = json.loads((tmp_path / "status").read_text())
    assert recorded["status"] == 3 and "Check 'items' failed" in recorded["message"]

    assert runs[1] in command("refresh", rollback=True, dry_run=True)[1] and listed() == 3
    assert command("refresh", rollback=True)[0] == 0 and listed() == 2
    heading, _, *rows = command("status")[1].splitlines()
    assert heading == f"live: {runs[1]}"
    assert [row.split("  ")[1] for row in rows] == ["held back", "rolled back", "live"]
    spark.sql("DROP VIEW nightly_lists")


def test_a_view_survives_an_awkward_path_and_never_replaces_a_table(spark, tmp_path):
    frame = spark.createDataFrame(RATINGS.slice(0, 300).to_pandas())
    store = tmp_path / "it's `a` [store] ${spark.master}"
    bcd.refresh(frame, store=store, publish_view="default.awkward", **QUICK)
    assert {(r.user, r.item) for r in spark.table("awkward").collect()} == pairs(bcd.current(store))
    spark.sql("DROP VIEW awkward")
    spark.sql("CREATE TABLE awkward (n INT) USING parquet")
    for view, message in (("awkward", "is a table"), ("absent.lists", "does not exist")):
        with pytest.raises(bcd.InputError, match=message):
            bcd.refresh(frame, store=store, publish_view=view)
    spark.sql("DROP TABLE awkward")


def test_status_needs_a_store(command):
    status, printed = command("status")
    assert status == 2 and "is not a store" in printed
