"""The ways to install and start a job, each in a process of its own."""

import shutil
import sys
from pathlib import Path

import psutil
import pytest

from tests.cli.every_job import BY_NAME, assert_same, read_json

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
FRAUD = BY_NAME["fraud"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_quietly_from_an_installed_package(machine, tmp_path, source):
    package = machine.package("wheel") if source == "wheel" else f"git+{ROOT.as_uri()}"
    pip = [sys.executable, "-m", "pip", "--python", machine.python]
    machine.succeed(*pip, "install", "--no-deps", "--ignore-installed", package)
    done = machine.succeed(machine.python.with_name("bcd-spark"), "demo")
    assert (tmp_path / "demo-output/communities/report.html").exists()
    assert "demo-output/communities/report.html" in done.stdout
    for chatter in ("WARN", "INFO", "Warning", "log4j", "[Stage", "incubator"):
        assert chatter not in done.stdout + done.stderr


def test_a_zip_and_a_home_that_cannot_be_written(machine, job_inputs, tmp_path):
    (tmp_path / "file").touch()  # nobody, not even root, can write below a file
    (tmp_path / "temporary").mkdir()
    job, *options = FRAUD.arguments(job_inputs, "output", placement="cluster")
    script = shutil.copy(ROOT / f"jobs/{job}.py", tmp_path / "temporary")
    words = machine.submit("local[2]", "--py-files", machine.package("zip"), script, *options)
    places = {"HOME": tmp_path / "file/home", "TMPDIR": tmp_path / "temporary"}
    machine.succeed(*words, **places, XDG_CACHE_HOME="", NUMBA_CACHE_DIR="")
    assert_same(tmp_path / "output", FRAUD.in_process(job_inputs))
    assert list(tmp_path.glob("temporary/bcd-spark-*/**/*.nbc"))


def test_a_killed_driver_resumes_from_a_bare_checkout(machine, job_inputs, tmp_path):
    settings = {"iterations": 12, "tolerance": 0}
    job, *options = FRAUD.arguments(
        job_inputs, "output", **settings, placement="cluster", checkpoint_every=6, status_file="end"
    )
    words = machine.submit("local[2]", ROOT / f"jobs/{job}.py", *options)
    del machine.environment["SPARK_LOCAL_IP"]
    with machine.start(*words) as process:
        next(line for line in process.stderr if line.startswith("Checkpoint"))
        jvm = psutil.Process(process.pid)
        listening = {c.laddr.ip for c in jvm.net_connections() if c.status == "LISTEN"}
        # Python outlives the JVM for a moment, and must not tidy the checkpoint away.
        jvm.kill()
        process.stdout.read()
    assert listening and listening <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert read_json(tmp_path / "end")["status"] != 0
    done = machine.succeed(*words)
    assert "Resuming from the checkpoint" in done.stderr
    assert done.stdout.startswith("fraud: ")
    assert " INFO " not in done.stderr
    assert_same(tmp_path / "output", FRAUD.in_process(job_inputs, **settings))
    assert not list(tmp_path.glob("bcd-scratch*"))
