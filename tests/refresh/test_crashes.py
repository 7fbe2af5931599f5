"""A reader always sees one whole run, and a killed refresh needs no cleaning up."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("action", "least_steps"),
    [("night", 40), ("rollback", 2), pytest.param("first", 40, marks=pytest.mark.slow)],
)
def test_a_kill_at_any_step_does_no_harm(tmp_path, action, least_steps):
    command = [sys.executable, "-m", "tests.refresh.killing", tmp_path, action]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert done.returncode == 0, done.stderr
    before_going_live, after = map(int, done.stdout.split())
    assert before_going_live >= least_steps and after
