import os
import pickle
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gradetune.errors import InputError
from gradetune.storage import Folder, copy_tree, downloaded_once, link_or_copy, replacing, write_atomically
from s3 import s3_bucket


@pytest.fixture(scope="module")
def bucket():
    with s3_bucket() as uri:
        yield uri


@pytest.fixture(params=["local", "s3"])
def folder(request, tmp_path):
    root = tmp_path if request.param == "local" else request.getfixturevalue("bucket")
    return Folder.at(root) / uuid.uuid4().hex


def fill(folder):
    with folder.writing() as path:
        (path / "rank 0").mkdir()
        (path / "rank 0" / "weights.bin").write_bytes(b"\0\1")
        (path / "notes.txt").write_bytes(b"hello")


def fail(*_):
    raise OSError("no space left")


def test_a_failed_write_keeps_the_old_content_and_leaves_nothing(tmp_path, monkeypatch):
    path = tmp_path / "new" / "state.json"
    write_atomically(path, b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="no space"):
        write_atomically(path, b"new")
    assert {file.name: file.read_bytes() for file in path.parent.iterdir()} == {"state.json": b"old"}


def test_an_open_reader_keeps_the_old_content(tmp_path):
    folder = Folder.at(tmp_path)
    folder.write("state.json", "old")
    with (tmp_path / "state.json").open() as reader:
        folder.write("state.json", "new")
        assert reader.read() == '"old"'


def test_json_is_written_replaced_and_listed(folder):
    folder.write("b.json", 1)
    folder.write("b.json", {"λ": [0.6, None]})
    (folder / "a").write("c.json", 2)
    assert pickle.loads(pickle.dumps(folder)).read("b.json") == {"λ": [0.6, None]}
    assert folder.names() == ["a", "b.json"]


def test_a_missing_folder_holds_nothing(folder):
    folder.remove()
    assert (folder.names(), folder.read("state.json"), folder.sealed) == ([], None, False)


def test_a_value_that_is_not_json_replaces_nothing(folder):
    folder.write("state.json", 1)
    with pytest.raises(ValueError, match="JSON"):
        folder.write("state.json", float("nan"))
    assert folder.read("state.json") == 1


def test_a_damaged_file_is_named(folder):
    with folder.writing() as path:
        (path / "state.json").write_text('{"epoch": ')
    with pytest.raises(InputError, match=r"state\.json is damaged"):
        folder.read("state.json")


@pytest.mark.parametrize(
    "replacements",
    [[["longer"] * 9], [[]], [None], [["λ" * 9], ["λ" * 9, 1], ["λ" * 9, 1, 2]]],
    ids=["grown", "shrunk", "deleted", "again-and-again"],
)
def test_a_file_on_s3_that_changes_while_it_is_read_is_not_damaged(bucket, replacements, monkeypatch):
    folder, waiting = Folder.at(bucket) / uuid.uuid4().hex, list(replacements)
    folder.write("state.json", ["old"])
    system, path = folder.filesystem()

    class Racing:
        open_output_stream = system.open_output_stream

        def open_input_stream(self, file):
            stream = system.open_input_stream(file)
            if waiting and (new := waiting.pop(0)) is not None:
                folder.write("state.json", new)
            elif replacements == [None]:
                system.delete_file(file)
            return stream

    monkeypatch.setattr(Folder, "filesystem", lambda _: (Racing(), path))
    assert folder.read("state.json") == replacements[-1]


def test_files_come_back_and_count_only_once_sealed(folder):
    fill(folder)
    assert not folder.sealed
    with folder.reading() as path:
        found = {p.relative_to(path).as_posix(): p.read_bytes() for p in path.rglob("*") if p.is_file()}
    assert found == {"rank 0/weights.bin": b"\0\1", "notes.txt": b"hello"}
    folder.seal()
    assert folder.sealed


def test_removal_spares_a_folder_whose_name_starts_the_same(folder):
    for name in ("step-1", "step-10"):
        fill(folder / name)
        (folder / name).seal()
    (folder / "step-1").remove()
    assert folder.names() == ["step-10"]
    assert (folder / "step-10").sealed


def test_a_half_removed_folder_is_not_sealed(folder, monkeypatch):
    fill(folder)
    folder.seal()
    system, path = folder.filesystem()

    class Failing:
        delete_file = system.delete_file
        delete_dir = fail

    with monkeypatch.context() as patch, pytest.raises(OSError, match="no space"):
        patch.setattr(Folder, "filesystem", lambda _: (Failing(), path))
        folder.remove()
    assert "notes.txt" in folder.names()
    assert not folder.sealed


def test_locations(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Folder.at("studies") == Folder.at(f"file://{tmp_path}/studies")
    assert str(Folder.at("s3://bucket/a/?region=eu-west-1") / "b") == "s3://bucket/a/b"
    with pytest.raises(InputError, match=r"cluster\.storage"):
        Folder.at("nonsense://somewhere").names()


def test_a_copy_is_not_sealed(tmp_path):
    source = Folder.at(tmp_path / "source")
    fill(source)
    source.seal()
    copy_tree(Path(source.root), tmp_path / "copy")
    assert Folder.at(tmp_path / "copy").names() == ["notes.txt", "rank 0"]


def test_a_file_that_cannot_be_linked_is_copied(tmp_path, monkeypatch):
    (tmp_path / "source").write_text("new")
    (tmp_path / "target").write_text("old")
    monkeypatch.setattr(os, "link", fail)
    link_or_copy(tmp_path / "source", tmp_path / "target")
    assert (tmp_path / "target").read_text() == "new"


def test_a_write_clears_what_a_killed_process_left_and_nothing_else(tmp_path):
    kill = "with replacing(Path(sys.argv[1])) as file: file.write_text('half'); os._exit(9)"
    code = f"import sys; from gradetune.storage import *\n{kill}"
    subprocess.run([sys.executable, "-c", code, tmp_path / "graded.csv"], check=False)
    (killed,) = tmp_path.iterdir()
    others = [tmp_path / name for name in (".gradetune-otherhost-1.0123abcd.partial", ".mine.partial")]
    for file in (*others, old := tmp_path / ".trial.json.0123abcd.partial"):
        file.touch()
    for file in (old, others[1]):
        os.utime(file, (0, 0))
    with replacing(tmp_path / "slow.csv") as being_written:
        write_atomically(tmp_path / "graded.csv", b"whole")
        assert set(tmp_path.iterdir()) == {*others, being_written, tmp_path / "graded.csv"}
    assert not killed.exists()


def test_of_those_who_want_a_download_at_once_one_makes_it_and_all_get_it_whole():
    calls = []

    def download(scratch):
        calls.append(scratch)
        (scratch / "model").mkdir()
        time.sleep(0.2)
        (scratch / "model" / "weights").write_text("whole")
        return scratch / "model"

    with ThreadPoolExecutor(4) as pool:
        read = pool.map(lambda _: (downloaded_once("a model", download) / "weights").read_text(), range(4))
    assert list(read) == ["whole"] * 4 and len(calls) == 1
