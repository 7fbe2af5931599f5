"""Whole commands, on the shared local session."""

import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bcd_spark.api.result import load_result
from tests.cli.every_job import BY_NAME, CASES, assert_same, read_json

pytestmark = pytest.mark.usefixtures("spark")

ONE_PER_JOB = list({case.job: case for case in reversed(CASES)}.values())
FRAUD = BY_NAME["fraud"]


def names(folder):
    return sorted(file.name for file in folder.iterdir())


@pytest.mark.parametrize("case", ONE_PER_JOB, ids=lambda case: case.job)
def test_filter_bad_rows_dry_run_and_status_file(cli, case, job_inputs, tmp_path):
    table, output, status = case.main_table, tmp_path / "output", tmp_path / "status.json"
    clean = pq.read_table(job_inputs / case.inputs[table])
    nameless = clean.slice(0, 3).set_column(0, clean.field(0), pa.nulls(3, clean.field(0).type))
    days = pa.array(["mon"] * (len(clean) + 1) + ["tue"] * 2)
    dirty = pa.concat_tables([clean, nameless]).append_column("day", days)
    pq.write_table(dirty, tmp_path / "dirty")
    options = {table: tmp_path / "dirty", f"{table}_where": "day = 'mon'", "max_bad_rows": 1}
    words = case.arguments(job_inputs, output, **options, status_file=status)

    dry = cli(*words, "--dry-run")
    assert dry.status == 0, dry.err
    assert f"{len(clean) + 1:,} rows, 1 to be rejected" in dry.out
    assert names(tmp_path) == ["dirty", "status.json"]

    done = cli(*words)
    assert read_json(status) == {"status": 0, "message": "done"}
    assert f"Read {len(clean) + 1:,} rows of {table}" in done.err
    assert f"{output}/report.html" in done.out
    expected = case.in_process(job_inputs)
    expected.tables["rejected"] = load_result(output).rejected
    assert expected.rejected["reason"].to_pylist() == ["null"]
    assert_same(output, expected)


def test_the_record_of_a_run(cli, job_inputs, tmp_path):
    cli(*FRAUD.arguments(job_inputs, tmp_path))
    record = read_json(tmp_path / "run.json")
    assert (record["format"], record["job"], record["settings"]["blocks"]) == (1, "fraud", 2)
    assert {"read", "merged", "dropped"} <= set(record["inputs"]["ratings"])
    assert {"version", "metrics", "iterations", "converged"} <= set(record)
    seconds = record["seconds"]
    assert seconds.pop("total") == pytest.approx(sum(seconds.values()), abs=0.01)


def test_a_missing_input_leaves_an_earlier_output_whole(cli, job_inputs, tmp_path):
    earlier = FRAUD.in_process(job_inputs)
    earlier.save(tmp_path / "earlier")
    for output in ("earlier", "new"):
        failed = cli(*FRAUD.arguments(tmp_path / "absent", tmp_path / output, overwrite=True))
        assert failed.status == 2
        assert "absent/reviews/ratings does not exist" in failed.err
    assert names(tmp_path) == ["earlier"]
    assert_same(tmp_path / "earlier", earlier)


def test_neither_success_nor_bad_input_leaves_scratch(cli, job_inputs, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    options = {"placement": "cluster", "checkpoint_every": 2, "iterations": 1}
    done = cli(*FRAUD.arguments(job_inputs, tmp_path / "good", **options))
    pq.write_table(pa.table({"node": [None, 1], "label": ["fair"] * 2}), tmp_path / "truth")
    failed = cli(
        *FRAUD.arguments(job_inputs, tmp_path / "bad", **options, truth=tmp_path / "truth")
    )
    assert (done.status, failed.status) == (0, 2)
    assert "Checkpoint" in done.err
    assert names(tmp_path) == ["good", "mine.txt", "truth"]


@pytest.mark.parametrize(
    ("option", "path", "message"),
    [
        ("output", "file/below", "cannot be written"),
        ("scratch", "file/below", "cannot be written"),
        ("status_file", "file/below", "cannot be written"),
        ("scratch", "output/scratch", "lies inside"),
        ("status_file", "output/status.json", "lies inside"),
    ],
)
def test_a_bad_destination_is_found_before_any_row_is_read(
    cli, job_inputs, tmp_path, option, path, message
):
    (tmp_path / "file").touch()
    given = {"output": tmp_path / "output", option: tmp_path / path}
    failed = cli(*FRAUD.arguments(job_inputs, **given, placement="cluster"))
    assert (failed.status, failed.err.count("\n")) == (2, 1)
    assert message in failed.err
    assert names(tmp_path) == ["file"]


@pytest.mark.parametrize("mistake", [["--seed", "x"], ["--seed", "-1"], ["--ratings", "absent"]])
def test_the_status_file_gets_every_kind_of_mistake(cli, job_inputs, tmp_path, mistake):
    words = FRAUD.arguments(job_inputs, tmp_path / "output", status_file=tmp_path / "status")
    failed = cli(*words, *mistake)
    recorded = read_json(tmp_path / "status")
    assert (recorded["status"], f"bcd-spark: {recorded['message']}\n") == (2, failed.err)


def test_a_fault_of_ours_is_status_1_with_a_traceback(cli, job_inputs, tmp_path, monkeypatch):
    monkeypatch.setattr("bcd_spark.run.Run.load", lambda *_, **__: 1 / 0)
    failed = cli(*FRAUD.arguments(job_inputs, tmp_path / "output", status_file=tmp_path / "status"))
    assert (failed.status, read_json(tmp_path / "status")["status"]) == (1, 1)
    assert "Traceback" in failed.err


@pytest.mark.smoke
@pytest.mark.parametrize("placement", ["driver", "cluster"])
def test_a_damaged_file_is_bad_input(cli, job_inputs, tmp_path, placement):
    shutil.copytree(job_inputs / "reviews", tmp_path / "reviews")
    with open(tmp_path / "reviews/ratings/part-0.parquet", "r+b") as file:
        file.seek(4)
        file.write(b"\xff" * 200)
    failed = cli(*FRAUD.arguments(tmp_path, tmp_path / "output", placement=placement))
    assert (failed.status, failed.err.count("\n")) == (2, 1)
    assert "part-0.parquet is damaged" in failed.err


def test_a_dry_run_checks_every_row_and_estimates(cli, tmp_path):
    ids = np.arange(60_000)
    edges = pa.table({"src": ids // 2, "dst": ids % 50, "weight": np.where(ids == 59_999, -1, 1)})
    pq.write_table(edges, tmp_path / "edges")
    words = ["communities", "--edges", tmp_path / "edges", "--output", tmp_path / "output"]
    words += ["--dry-run", "--placement", "cluster", "--blocks", 4]
    assert "'weight' is negative in 1 row" in cli(*words).err
    shown = cli(*words, "--max-bad-rows", 1).out
    sources = int(shown.split("about ")[1].split()[0].replace(",", ""))
    assert sources == pytest.approx(30_000, rel=0.1)
    for part in (
        "about 50 distinct dst",
        "blocks: 4, on the cluster",
        "memory: ",
        "shuffle: about",
    ):
        assert part in shown
    assert names(tmp_path) == ["edges"]
