"""A master and two workers, whose executors cannot import the checkout."""

import json
import shutil
import venv
from pathlib import Path

import psutil
import pytest

from tests.cli.every_job import BY_NAME, CASES, assert_same, read_json

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
FRAUD = BY_NAME["fraud"]
ON_CLUSTER = {"placement": "cluster"}
# A new executor takes seconds to start, so one job of each family stands for the rest.
DISTURBED = ("communities", "train", "belief")


def kill_an_executor(cluster):
    """Kill one of two, with its Python workers. Says whether there were two."""
    pids = [int((cluster.folder / f"worker-{n}.pid").read_text()) for n in (1, 2)]
    executors = [child for pid in pids for child in psutil.Process(pid).children()]
    # One that has no Python worker yet has computed nothing that could be lost.
    working = [executor for executor in executors if executor.children()]
    if len(executors) < 2 or not working:
        return False
    for process in [working[0], *working[0].children(recursive=True)]:
        process.kill()
    return True


def disturb(process, stream, cluster):
    """Kill an executor after each job's first checkpoint. Gives the count, and all the output."""
    kills, due, lines = 0, True, []
    with process:
        for line in stream:
            lines.append(line)
            if due and line.startswith("Checkpoint") and kill_an_executor(cluster):
                kills, due = kills + 1, False
            due = due or line.startswith("  report:")
    assert process.returncode == 0, "".join(lines)
    return kills


def test_every_job_from_a_zip_while_executors_are_killed(cluster, machine, job_inputs, tmp_path):
    lines = [
        case.arguments(job_inputs, tmp_path / case.name, **ON_CLUSTER, checkpoint_every=every)
        for case in CASES
        for every in [case.midway if case.name in DISTURBED else 1000]
    ]
    (tmp_path / "lines.json").write_text(json.dumps(lines))
    script = shutil.copy(Path(__file__).with_name("several_jobs.py"), tmp_path)
    words = machine.submit(cluster.url, "--py-files", machine.package("zip"), script, "lines.json")
    process = machine.start("sh", "-c", 'exec "$@" 2>&1', "sh", *words)
    assert disturb(process, process.stdout, cluster) >= len(DISTURBED) - 1
    for case in CASES:
        assert_same(tmp_path / case.name, case.in_process(job_inputs))


def test_a_lost_executor_under_dynamic_allocation(cluster, machine, job_inputs, tmp_path):
    """Nothing is shipped by hand here: the driver sends the package that it found."""
    job, *options = FRAUD.arguments(
        job_inputs, tmp_path / "output", **ON_CLUSTER, checkpoint_every=4, iterations=8
    )
    dynamic = {"dynamicAllocation_enabled": "true", "dynamicAllocation_initialExecutors": 2}
    words = machine.submit(cluster.url, ROOT / f"jobs/{job}.py", executor_cores=1, **dynamic)
    process = machine.start(*words, *options)
    assert disturb(process, process.stderr, cluster) == 1
    assert_same(tmp_path / "output", FRAUD.in_process(job_inputs, iterations=8))


def test_a_library_that_the_executors_lack_is_named(cluster, machine, job_inputs, tmp_path):
    venv.create(tmp_path / "empty", symlinks=True)
    words = FRAUD.arguments(job_inputs, "output", **ON_CLUSTER, status_file="status.json")
    words += ["--master", cluster.url, f"--conf=spark.pyspark.python={tmp_path}/empty/bin/python"]
    failed = machine.run(machine.python, "-m", "bcd_spark", *words, PYTHONPATH=ROOT)
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1), failed.stderr
    assert "The executors cannot import" in read_json(tmp_path / "status.json")["message"]


def test_a_packed_environment_is_all_that_executors_need(cluster, machine, job_inputs, tmp_path):
    archive = f"{machine.package('environment')}#environment"
    job, *options = FRAUD.arguments(job_inputs, tmp_path / "output", **ON_CLUSTER)
    pythons = {"pyspark_python": "environment/bin/python", "pyspark_driver_python": machine.python}
    words = machine.submit(cluster.url, "--archives", archive, ROOT / f"jobs/{job}.py", **pythons)
    machine.succeed(*words, *options)
    assert_same(tmp_path / "output", FRAUD.in_process(job_inputs))
