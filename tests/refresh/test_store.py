"""Reruns, rollbacks, pruning and rivals."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pyarrow.parquet as pq
import pytest

import bcd_spark as bcd
from bcd_spark.api import tonight
from bcd_spark.engine.storage import LocalFolder
from bcd_spark.store import claims
from bcd_spark.store.runs import Store
from tests.refresh.nights import GIVEN, RATINGS, WORLD, day, until


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def while_fitting(monkeypatch, action):
    """Call `action` once, in the middle of the next refresh."""
    execute = tonight.execute

    def interrupted(*arguments):
        monkeypatch.setattr(tonight, "execute", execute)
        action()
        return execute(*arguments)

    monkeypatch.setattr(tonight, "execute", interrupted)


def test_a_rerun_on_the_same_files_does_not_read_them(nights, tmp_path, monkeypatch):
    pq.write_table(RATINGS, path := tmp_path / "ratings.parquet")
    first, before = nights.refresh(1, path), files(nights.path)
    monkeypatch.setattr(tonight, "execute", None)
    again = nights.refresh(1, path, force=True, blocks=5)
    assert (again.run, again.made, files(nights.path)) == (first.run, False, before)


def test_a_rerun_on_the_same_rows_changes_nothing(nights):
    first, before = nights.refresh(1, until(5)), files(nights.path)
    again = nights.refresh(1, RATINGS[::-1], blocks=3)
    assert (again.run, again.made, files(nights.path)) == (first.run, False, before)


@pytest.mark.parametrize(
    "change",
    [
        {"ratings": RATINGS.slice(10)},
        {"ratings": RATINGS.set_column(2, "rating", RATINGS["rating"][::-1])},
        {"trust": WORLD["trust"].slice(1)},
        {"exclude": WORLD["test"].slice(1)},
        {"top": 9},
    ],
)
def test_a_rerun_after_any_change_makes_a_new_run(nights, change):
    tables = {"trust": WORLD["trust"], "exclude": WORLD["test"]}
    first, second = nights.refresh(1, **tables), nights.refresh(1, **tables | change)
    assert nights.live == second.run != first.run
    assert nights.refresh(1, **tables).state == "live"


def test_a_rerun_is_held_back_again_and_a_backfill_is_made_once(nights):
    nights.refresh(5)
    for made in (True, False):
        with pytest.raises(bcd.HeldBackError) as held:
            nights.refresh(6, RATINGS.slice(0, 500))
        assert held.value.outcome.made == nights.refresh(1).made == made


def test_rollbacks_go_back_through_the_good_runs(nights):
    first, second, _ = (nights.refresh(number) for number in (1, 2, 4))
    nights.refresh(3)
    with pytest.raises(bcd.HeldBackError):
        nights.refresh(5, RATINGS.slice(0, 500))
    assert nights.roll_back().run == nights.live == second.run
    assert bcd.current(nights.path).equals(nights.load(second).recommendations)
    assert nights.refresh(6).record["refresh"]["baseline"] == second.run
    assert [nights.roll_back().run for _ in range(2)] == [second.run, first.run]
    with pytest.raises(bcd.InputError, match="nothing to roll back to"):
        nights.roll_back()


def test_a_retry_does_not_undo_a_rollback(nights):
    first, _ = nights.refresh(1), nights.refresh(2)
    nights.roll_back()
    assert (nights.refresh(2).state, nights.live) == ("rolled back", first.run)
    assert nights.refresh(2, force=True).state == "live"


def test_a_run_under_way_does_not_undo_a_rollback(nights, monkeypatch):
    first, _ = nights.refresh(1), nights.refresh(2)
    while_fitting(monkeypatch, nights.roll_back)
    assert (nights.refresh(3).state, nights.live) == ("never live", first.run)


@pytest.mark.parametrize(("keep", "left"), [(None, 5), (3, 3), (1, 2), (0, 2)])
def test_pruning_keeps_the_latest(nights, keep, left):
    runs = [nights.refresh(number, keep=keep).run for number in range(1, 6)]
    assert nights.runs == runs[-left:]


def test_failed_nights_never_push_out_the_good_runs(nights):
    good = [nights.refresh(number).run for number in (1, 2, 3)]
    nights.roll_back()
    for number in (4, 5, 6):
        with pytest.raises(bcd.HeldBackError) as held:
            nights.refresh(number, RATINGS.slice(0, 500), keep=1)
    assert nights.runs == [*good, held.value.outcome.run]
    assert nights.roll_back().run == good[0]


def test_pruning_spares_all_that_others_wrote(nights):
    old = nights.path / "runs" / nights.refresh(1).run
    shutil.copytree(old, f"{old}.copy")
    for name in ("notes", "runs/notes", "runs/2024-01-01/users", "live/notes", "work/notes"):
        (nights.path / name).parent.mkdir(exist_ok=True)
        (nights.path / name).write_text("mine")
    ours = {*files(old)}
    (old / "notes").write_text("mine")
    expected = {*files(nights.path)} - ours
    pruned = [nights.refresh(number, keep=1).pruned for number in (2, 3, 4)]
    assert expected <= {*files(nights.path)} and not ours & {*files(nights.path)}
    assert list(map(len, pruned)) == [0, 1, 1]


def test_a_run_on_another_machine_is_abandoned_only_after_a_day(nights, monkeypatch):
    run = claims.new_id(day(1))
    (nights.path / "runs" / run / "_publishing").mkdir(parents=True)
    (nights.store.work / run / claims.OWNER).write(b'{"host": "elsewhere", "pid": 1}')
    assert nights.refresh(2, keep=5).pruned == ()
    monkeypatch.setattr(claims, "PATIENCE", timedelta(0))
    assert nights.refresh(3, keep=5).pruned == (run,)
    assert run not in nights.store.ids()


@pytest.mark.parametrize(("rival", "state"), [(2, "live"), (3, "never live"), (4, "never live")])
def test_of_two_overlapping_refreshes_the_newer_ends_up_live(nights, monkeypatch, rival, state):
    nights.refresh(1)
    while_fitting(monkeypatch, lambda: nights.refresh(rival, keep=0))
    outcome = nights.refresh(3)
    assert (outcome.state, nights.live) == (state, max(nights.runs))
    assert nights.load(outcome).recommendations.num_rows


def test_two_refreshes_that_want_one_number_both_finish(nights, monkeypatch):
    nights.refresh(1)
    together, rename = threading.Barrier(2, timeout=60), LocalFolder.rename

    def in_step(draft, target):
        if target.name == "00000002":
            together.wait()
        rename(draft, target)

    monkeypatch.setattr(LocalFolder, "rename", in_step)
    with ThreadPoolExecutor(2) as pool:
        _, newer = pool.map(lambda number: nights.refresh(number, keep=0), (2, 3))
    history = list(nights.store.history().values())
    assert history == sorted(set(history)) and nights.live == newer.run
    assert bcd.current(nights.path).equals(nights.load(newer).recommendations)


def test_of_two_rollbacks_at_once_only_one_counts(nights):
    runs = [nights.refresh(number).run for number in (1, 2, 3)]
    slow, seen = nights.store, nights.store.history()
    slow.history = lambda: seen
    nights.roll_back()
    with pytest.raises(bcd.InputError, match="changed during the rollback"):
        Store.roll_back(slow)
    assert nights.live == runs[1]


def test_a_store_in_a_later_format_is_refused(nights):
    nights.refresh(1)
    (nights.path / "store.json").write_text(json.dumps({"format": 2}))
    for use in (lambda: nights.refresh(2), nights.roll_back, lambda: bcd.current(nights.path)):
        with pytest.raises(bcd.InputError, match="format 2"):
            use()


def test_a_store_needs_a_place_of_its_own(tmp_path):
    (tmp_path / "ratings").mkdir()
    pq.write_table(RATINGS, file := tmp_path / "ratings/part-0.parquet")
    bcd.train(RATINGS, **GIVEN).save(tmp_path / "model")
    for store in (file, tmp_path / "ratings/store", tmp_path / "model"):
        with pytest.raises(bcd.InputError, match="--store"):
            bcd.refresh(tmp_path / "ratings", store=store)
