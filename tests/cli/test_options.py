"""What the command line settles before Spark starts."""

import subprocess
import sys
from pathlib import Path

import pytest

from bcd_spark import InputError, limits
from bcd_spark.cli.main import commands
from bcd_spark.cli.session import require_java
from tests.cli.every_job import CASES, JOBS

ROOT = Path(__file__).parents[2]
COMMANDS = {command.name: command for command in commands()}
RUN = ["communities", "--edges", "e", "--output", "o"]


def test_every_job_has_a_case():
    assert {case.job for case in CASES} == set(JOBS)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_script_runs_from_a_bare_checkout_and_its_help_loads_no_library(name, tmp_path):
    # -S hides every installed package, this one included.
    command = [sys.executable, "-S", ROOT / "jobs" / f"{name}.py", "--help"]
    shown = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (shown.returncode, shown.stderr) == (0, "")
    assert shown.stdout.startswith(f"usage: bcd-spark {name}")


@pytest.mark.parametrize("name", sorted(set(COMMANDS) - {"generate", "demo", "status"}))
def test_every_job_takes_the_shared_options(name):
    shared = {"--config", "--status-file", "--dry-run", "--max-bad-rows", "--encoding", "--scratch"}
    assert shared <= set(COMMANDS[name].flags)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "COMMAND"),
        (["communities", "--output", "o"], "needs --edges"),
        (["communities", "--edges", "e"], "--output is missing"),
        ([*RUN, "--resolutoin", "2"], "Did you mean '--resolution'"),
        ([*RUN, "--method", "best"], "invalid choice"),
        ([*RUN, "--blocks", "0"], "--blocks is 0, but must be at least 1"),
        ([*RUN, "--tolerance", "nan"], "a finite number"),
        ([*RUN, "--conf", "spark.ui.enabled"], "KEY=VALUE"),
        ([*RUN, "--config", "absent.toml"], "not a readable TOML file"),
        ([*RUN, "--count", 10**6], f"at most {limits.FNMTF_COMMUNITIES:,}"),
        (["train", "--ratings", "r", "--output", "o", "--rank", 10**6], f"at most {limits.RANK:,}"),
        (["recommend", "--ratings", "r", "--output", "o", "--top", 10**9], f"{limits.TOP:,}"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(cli, words, message):
    outcome = cli(*words)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err


def test_flags_win_over_the_config_file(tmp_path):
    (tmp_path / "job.toml").write_text('seed = 1\nmax-bad-rows = 2\nedges_columns = ["a", "b"]')
    given = COMMANDS["communities"].complete({"config": tmp_path / "job.toml", "seed": 3})
    assert given == {"seed": 3, "max_bad_rows": 2, "edges_columns": ("a", "b")}


@pytest.mark.parametrize(
    ("line", "message"),
    [("sede = 1", "Did you mean 'seed'"), ('seed = "1"', "a whole number"), ("seed", "TOML")],
)
def test_a_mistake_in_the_config_file(tmp_path, line, message):
    (tmp_path / "job.toml").write_text(line)
    with pytest.raises(InputError, match=message):
        COMMANDS["communities"].complete({"config": tmp_path / "job.toml"})


@pytest.mark.parametrize("path", sorted(ROOT.glob("conf/*.toml")), ids=lambda path: path.stem)
def test_the_example_configs_are_valid(path):
    assert COMMANDS[path.stem].complete({"config": path})


@pytest.mark.parametrize(("banner", "found"), [(None, "none"), ('version "1.7.0_80"', "Java 7")])
def test_missing_or_old_java_says_what_to_install(tmp_path, monkeypatch, banner, found):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    if banner:
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin/java").write_text(f"#!/bin/sh\necho '{banner}' >&2")
        (tmp_path / "bin/java").chmod(0o755)
    with pytest.raises(InputError, match=f"found {found} .*openjdk-17"):
        require_java()
