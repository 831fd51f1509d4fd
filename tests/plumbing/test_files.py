"""Files that appear whole or not at all, and signatures that notice any edit."""

import errno
import os
import time

import pytest

from shiftlab.errors import ShiftlabError
from shiftlab.files import atomic, file_state, installed, read_json, signature, write_json


def test_a_full_disk_is_named_and_leaves_the_old_file_alone(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(ShiftlabError, match="Free some disk space"), atomic(path) as scratch:
        scratch.write_text("half of the new")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_json_that_says_the_same_is_not_written_again(tmp_path):
    path = tmp_path / "new folder" / "file.json"
    write_json(path, {"a": 1, "b": 2})
    inode = path.stat().st_ino
    write_json(path, {"b": 2, "a": 1})
    assert path.stat().st_ino == inode
    assert read_json(path) == {"a": 1, "b": 2}


@pytest.mark.parametrize("content", [b"", b'{"a": ', b"7", b"\xff"])
def test_damaged_json_reads_as_empty(tmp_path, content):
    (tmp_path / "file.json").write_bytes(content)
    assert read_json(tmp_path / "file.json") == {}


def test_an_edit_is_noticed_even_if_it_keeps_the_size_and_time(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    stat = path.stat()
    old_state = file_state(path)
    old_signature = signature([path])

    path.write_text("new")
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    while path.stat().st_ctime_ns == stat.st_ctime_ns:  # the file system's clock has yet to tick
        time.sleep(0.01)
        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert file_state(path) != old_state
    assert signature([path]) != old_signature


def test_a_library_is_known_wherever_pip_put_it(tmp_path, monkeypatch):
    target = tmp_path / "target"
    (target / "library-1.0.dist-info").mkdir(parents=True)
    (target / "library-1.0.dist-info/WHEEL").touch()
    own = tmp_path / "own"
    own.mkdir()
    monkeypatch.syspath_prepend(target)
    monkeypatch.syspath_prepend(own)
    assert installed(target / "library-1.0.dist-info/METADATA")
    assert installed(target / "library/__init__.py")
    assert not installed(own / "helper.py")
