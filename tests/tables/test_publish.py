import errno
import itertools
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bcd_spark import InputError
from bcd_spark.engine.storage import LocalFolder, locate
from bcd_spark.tables.publish import check_output, publish, read_record


def save(path, mark, names=("a", "b"), overwrite=True):
    record = {"format": 1, "job": "test", "tables": list(names), "mark": mark}
    tables = {name: pa.table({"mark": [mark]}) for name in names}
    publish(locate(path), overwrite, tables, lambda: (record, "<p>report</p>"))


def mark_of(path):
    """Which run the folder holds. It must be whole, and hold nothing else."""
    record = read_record(locate(path))
    assert {*record["tables"], "run.json", "report.html"} == {file.name for file in path.iterdir()}
    for name in record["tables"]:
        assert pq.read_table(path / name)["mark"].to_pylist() == [record["mark"]]
    return record["mark"]


def test_only_overwrite_replaces_a_run(tmp_path):
    save(tmp_path, "old")
    with pytest.raises(InputError, match="--overwrite"):
        save(tmp_path, "new", overwrite=False)
    save(tmp_path, "new", names=("b", "c"))
    assert mark_of(tmp_path) == "new"


def test_a_folder_with_anything_else_is_always_refused(tmp_path):
    save(tmp_path, "old")
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(InputError, match=r"thesis\.tex"):
        save(tmp_path, "new")
    assert (tmp_path / "thesis.tex").read_text() == "mine"


def test_an_output_that_overlaps_an_input_is_refused_through_links_too(tmp_path):
    save(tmp_path / "run", "old")
    (tmp_path / "link").symlink_to(tmp_path / "run")
    with pytest.raises(InputError, match="holds the input"):
        check_output(locate(tmp_path / "run"), True, [locate(tmp_path / "link/a")])
    with pytest.raises(InputError, match="inside the input"):
        check_output(locate(tmp_path / "run/a/new"), True, [locate(tmp_path / "run/a")])
    check_output(locate(tmp_path / "run"), True, [locate(tmp_path / "run2")])


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"format": 2, "job": "test"}')
    with pytest.raises(InputError, match="Upgrade"):
        read_record(locate(tmp_path))


def test_a_full_disk_leaves_the_earlier_run_whole(tmp_path, monkeypatch):
    save(tmp_path, "old")
    write = LocalFolder.write

    def until_full(file, data):
        if file.name == "report.html":
            raise OSError(errno.ENOSPC, "No space left on device")
        write(file, data)

    monkeypatch.setattr(LocalFolder, "write", until_full)
    with pytest.raises(OSError, match="No space"):
        save(tmp_path, "new")
    assert mark_of(tmp_path) == "old"


@pytest.mark.parametrize("object_store", [False, True])
def test_a_crash_at_any_moment_loses_no_run(tmp_path, monkeypatch, object_store):
    """Each state that publishing passes through is copied aside, as a kill would leave it."""
    output, numbers, rename = tmp_path / "output", itertools.count(), LocalFolder.rename
    save(output, "old")

    def freeze():
        shutil.copytree(output, tmp_path / f"crash-{next(numbers):03}")

    def watched(source, target):
        freeze()
        if not object_store:
            return rename(source, target)
        for uri, _, _ in source.listing():
            copy = locate(target.uri + uri.removeprefix(source.uri))
            copy.parent.make()
            freeze()
            copy.write(locate(uri).read())
            freeze()
        source.delete()

    with monkeypatch.context() as patch:
        patch.setattr(LocalFolder, "rename", watched)
        save(output, "new", names=("b", "c"))
    marks = []
    for crashed in sorted(tmp_path.glob("crash-*")):
        check_output(locate(crashed), overwrite=True)
        marks.append(mark_of(crashed))
    assert len(marks) >= 8
    assert marks == sorted(marks, key="new".__eq__)


def test_of_two_writers_of_one_name_the_second_fails(tmp_path):
    file = locate(tmp_path / "00000001")
    file.write_whole(b"first")
    with pytest.raises(FileExistsError):
        file.write_whole(b"second")
    assert (file.read(), file.parent.names()) == (b"first", ["00000001"])
