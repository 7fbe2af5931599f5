"""Checkpoints at work in every job, with every path on a file system that is not `file:`."""

import logging
import os
import shutil
from contextlib import contextmanager

import pytest

from bcd_spark.cli.main import main
from bcd_spark.engine.jvm import Jvm
from bcd_spark.engine.storage import locate
from bcd_spark.errors import ClusterError
from bcd_spark.options import Settings
from tests.cli.every_job import BY_NAME, CASES, assert_same, read_json

pytestmark = pytest.mark.slow


@pytest.fixture
def mount(spark, job_inputs, tmp_path, monkeypatch):
    """A viewfs: URI for `tmp_path`, which holds the inputs. No local path has that name."""
    shutil.copytree(job_inputs, tmp_path / "inputs")
    monkeypatch.chdir(tmp_path)
    name = f"mount{abs(hash(tmp_path))}"
    spark.conf.set(key := f"fs.viewfs.mounttable.{name}.link./mounted", tmp_path.as_uri())
    yield f"viewfs://{name}/mounted"
    spark.conf.unset(key)


@contextmanager
def failing_at_a_checkpoint():
    class Saboteur(logging.Handler):
        def emit(self, record):
            if record.getMessage().startswith("Checkpoint"):
                raise ClusterError("The cluster has gone.")

    log = logging.getLogger("bcd_spark")
    log.addHandler(saboteur := Saboteur())
    with pytest.raises(SystemExit, match="1"):
        try:
            yield
        finally:
            log.removeHandler(saboteur)


@pytest.mark.smoke
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_failed_run_resumes_to_the_usual_result(case, mount, job_inputs, tmp_path, capsys, spark):
    every = case.midway
    options = {"placement": "cluster", "checkpoint_every": every, "status_file": f"{mount}/status"}
    words = case.arguments(f"{mount}/inputs", f"{mount}/output", **options)
    with failing_at_a_checkpoint():
        main(words)
    assert "will resume from the checkpoint in viewfs:" in read_json(tmp_path / "status")["message"]
    main(words)
    assert f"Resuming from the checkpoint after superstep {every}" in capsys.readouterr().err
    assert_same(tmp_path / "output", case.in_process(job_inputs))
    assert locate(mount, spark).names() == ["inputs", "output", "status"]


@pytest.mark.parametrize("change", ["settings", "inputs"])
def test_a_changed_run_starts_afresh(change, mount, job_inputs, tmp_path, capsys):
    case, options = BY_NAME["fraud"], {"placement": "cluster", "checkpoint_every": 4}
    with failing_at_a_checkpoint():
        main(case.arguments(f"{mount}/inputs", f"{mount}/output", **options))
    changed = {"gamma1": 2.0} if change == "settings" else {}
    if change == "inputs":
        os.utime(tmp_path / "inputs/reviews/ratings/part-0.parquet", (0, 0))
    main(case.arguments(f"{mount}/inputs", f"{mount}/output", **options, **changed))
    assert "Resuming" not in capsys.readouterr().err
    assert_same(tmp_path / "output", case.in_process(job_inputs, **changed))


@pytest.mark.smoke
def test_text_in_and_an_overwritten_run_out(mount, tmp_path):
    for text in ("a;x\na;y\n", "a;x\nb;y\nb;z\n"):
        (tmp_path / "edges.csv").write_text(f"src;dst\n{text}")
        main(["communities", f"--edges={mount}/*.csv", f"--output={mount}/output", "--overwrite"])
    assert read_json(tmp_path / "output/run.json")["metrics"]["count"] == 2


def shuffles_behind(rdd):
    seen, waiting, count = set(), [rdd], 0
    while waiting:
        parents = waiting.pop().dependencies().iterator()
        while parents.hasNext():
            dependency = parents.next()
            if (parent := dependency.rdd()).id() not in seen:
                seen.add(parent.id())
                waiting.append(parent)
                count += dependency.getClass().getSimpleName() == "ShuffleDependency"
    return count


@pytest.mark.parametrize("case", [c for c in CASES if c.iterative], ids=lambda case: case.name)
def test_200_iterations_keep_lineage_and_shuffle_files_bounded(
    case, spark, job_inputs, tmp_path, monkeypatch
):
    folder = spark.conf.get("spark.local.dir")
    every = Settings.checkpoint_every
    depths, shuffles, write_shuffle = [], [], Jvm.write_shuffle

    def on_disk():
        files = (name for *_, names in os.walk(folder) for name in names)
        return {name.split("_")[1] for name in files if name.startswith("shuffle_")}

    def watched(jvm, shuffled):
        write_shuffle(jvm, shuffled)
        if len(shuffles) % (every - 1) == 0:
            depths.append(shuffles_behind(shuffled.rdd()))
        shuffles.append(len(on_disk() - before))

    before = on_disk()
    monkeypatch.setattr(Jvm, "write_shuffle", watched)
    options = {"placement": "cluster", "blocks": 1, "iterations": 200, "tolerance": 0}
    main(case.arguments(job_inputs, tmp_path / "output", **options))
    assert read_json(tmp_path / "output/run.json")["iterations"] >= 200
    assert len(shuffles) >= 200
    assert every / 2 < max(shuffles) < every + 15
    assert max(depths) < every + 15
