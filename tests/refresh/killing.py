"""Kills a refresh before each change that it makes to its store, while a reader polls.

A process of its own, because it forks: python -m tests.refresh.killing FOLDER ACTION
"""

import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

import bcd_spark as bcd
from tests.refresh.nights import RATINGS, Nights

CHANGES = {"os.mkdir", "os.rename", "os.link", "os.remove", "os.rmdir"}
SMALL = {"ratings": RATINGS.slice(0, 400), "blocks": 1, "iterations": 2, "keep": 1}


def die_at_change(number):
    """A file is created by one step and filled by another, so either can be the last."""
    steps = itertools.count()

    def step():
        if next(steps) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    def hook(event, arguments):
        if event in CHANGES and not (event == "os.mkdir" and os.path.exists(arguments[0])):
            step()

    def write_bytes(path, data):
        with path.open("wb") as file:
            step()
            file.write(data)

    sys.addaudithook(hook)
    Path.write_bytes = write_bytes


def read(nights):
    """The live lists, of which the length tells the night."""
    try:
        return bcd.current(nights.path)
    except bcd.InputError as error:
        assert "has no live run" in str(error)
        return None


def main(folder, action):
    start, nights = Nights(folder / "start"), Nights(folder / "store")
    start.path.mkdir()
    for number in () if action == "first" else (1, 2):
        start.refresh(number, top=number, **SMALL)

    def act():
        return nights.roll_back() if action == "rollback" else nights.refresh(3, top=3, **SMALL)

    def reset():
        shutil.rmtree(nights.path, ignore_errors=True)
        shutil.copytree(start.path, nights.path)

    reset()
    act()
    before, after, outcomes = read(start), read(nights), []
    for number in itertools.count():
        reset()
        if not (child := os.fork()):
            die_at_change(number)
            act()
            os._exit(0)
        seen, ended = [], 0
        while not ended:
            ended, status = os.waitpid(child, os.WNOHANG)
            lists = read(nights)
            assert lists in (before, after), f"step {number}: the reader saw a broken run"
            seen.append(lists == after)
        assert seen == sorted(seen), f"step {number}: the reader went back to the old run"
        if not os.WIFSIGNALED(status):
            assert status == 0 and seen[-1]
            print(outcomes.count(False), outcomes.count(True))
            return
        outcomes.append(seen[-1])
        # Half of the time the scheduler retries, and otherwise it waits for the next night.
        night = 3 + number % 2
        assert nights.refresh(night, top=night, **SMALL).state == "live", f"step {number}"
        kept = nights.store.runs.names()
        assert len(kept) <= 2, f"step {number}: a run was not pruned"
        # A claim that does not name its process yet may be a rival's, so it is given a day.
        named = [path.parent.name for path in nights.path.glob("work/*/*.json") if path.read_text()]
        assert set(named) <= set(kept), f"step {number}: a dead process's claim was not pruned"


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
