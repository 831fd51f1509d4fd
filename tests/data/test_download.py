import hashlib
import io
import random
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import shiftlab
from shiftlab.data.readers import archives, download
from shiftlab.errors import ShiftlabError
from tests import mirror

CONTENT = random.Random(0).randbytes(1 << 20)
TRIES = len(download.WAITS) + 1
SUM = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(download, "PAUSE", 0)
    (tmp_path / "file").write_bytes(CONTENT)
    with mirror.serve(tmp_path) as server:
        yield server


@pytest.fixture
def target(tmp_path):
    return tmp_path / "mes données" / "file"


def kept(target):
    return [path.name for path in target.parent.iterdir() if path.suffix != ".lock"]


@pytest.mark.parametrize("size", [len(CONTENT), None])
@pytest.mark.parametrize(
    "faults",
    [["html", "truncate"], ["corrupt"], [503, 429], ["drop", "no_range"], ["drop", "html", 416]],
)
def test_a_passing_fault_ends_in_a_clean_retry(server, target, faults, size):
    server.faults["file"] = list(faults)
    download.fetch(f"{server.url}/file", target, SUM, size)
    assert target.read_bytes() == CONTENT
    assert kept(target) == ["file"]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("html", "HTML page"),
        ("truncate", "524,288 bytes, not 1,048,576"),
        ("corrupt", "sha256 checksum is"),
        (500, "answered 500"),
        (404, "answered 404"),
    ],
)
def test_a_lasting_fault_is_named_and_nothing_is_kept(server, target, fault, words):
    server.faults["file"] = [fault] * {404: 1, 500: TRIES}.get(fault, download.WRONG_FILES)
    with pytest.raises(ShiftlabError, match=words):
        download.fetch(f"{server.url}/file", target, SUM, len(CONTENT))
    assert kept(target) == []
    assert download.fetch(f"{server.url}/file", target, SUM).read_bytes() == CONTENT


def test_html_and_a_dropped_connection_are_caught_without_a_checksum(server, target):
    server.faults["file"] = ["html", "drop"]
    assert download.fetch(f"{server.url}/file", target, None, None).read_bytes() == CONTENT


def test_drops_that_make_progress_never_use_up_the_attempts(server, target, monkeypatch):
    monkeypatch.setattr(download, "WAITS", [0])
    server.faults["file"] = ["drop"] * 3
    download.fetch(f"{server.url}/file", target, SUM, len(CONTENT))
    ranges = [wanted for _, wanted in server.requests]
    assert ranges == [None, "bytes=524288-", "bytes=786432-", "bytes=917504-"]


def test_we_name_ourselves_and_wait_as_long_as_a_server_asks(server, target, monkeypatch):
    pauses = []
    monkeypatch.setattr(download, "time", SimpleNamespace(sleep=pauses.append))
    server.faults["file"] = [
        ("Retry-After", "37"),
        ("Retry-After", "soon"),
        ("Retry-After", "7200"),
    ]
    with pytest.raises(ShiftlabError, match=r"429.*a wait of 120 minutes"):
        download.fetch(f"{server.url}/file", target, SUM)
    assert pauses == [37, 0]
    assert server.agents == {f"shiftlab/{shiftlab.__version__}"}


def test_an_outage_of_five_minutes_is_waited_out_aloud(server, target, monkeypatch, capsys):
    pauses = []
    monkeypatch.setattr(download, "PAUSE", 1)
    monkeypatch.setattr(download, "time", SimpleNamespace(sleep=pauses.append))
    server.faults["file"] = [503] * (TRIES - 1)
    assert download.fetch(f"{server.url}/file", target, SUM).read_bytes() == CONTENT
    assert sum(pauses) == 300
    assert "503 Service Unavailable. Trying again in 60 s." in capsys.readouterr().err


def test_mirrors_are_tried_in_turn_under_one_checksum(server, target):
    (server.folder / "forged").write_bytes(CONTENT[::-1])
    urls = [f"{server.url}/{name}" for name in ("gone", "forged", "file")]
    assert download.fetch(urls, target, SUM).read_bytes() == CONTENT
    assert [name for name, _ in server.requests] == ["gone", "forged", "file"]


def test_a_later_call_resumes(server, target):
    server.faults["file"] = ["drop"] + [503] * TRIES
    with pytest.raises(ShiftlabError):
        download.fetch(f"{server.url}/file", target, SUM)
    assert not target.exists()
    assert download.fetch(f"{server.url}/file", target, SUM).read_bytes() == CONTENT
    assert server.requests[-1] == ("file", "bytes=524288-")


def test_a_good_copy_is_kept_and_a_bad_one_replaced(server, target):
    md5 = f"md5:{hashlib.md5(CONTENT).hexdigest()}"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: download.fetch(f"{server.url}/file", target, md5), range(4)))
    assert len(server.requests) == 1
    target.write_bytes(CONTENT[::-1])
    assert download.fetch(f"{server.url}/file", target, md5).read_bytes() == CONTENT


@pytest.mark.parametrize("link", [False, True])
def test_a_tar_cannot_write_outside_its_folder(tmp_path, link):
    with tarfile.open(tmp_path / "bad.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("fine"), io.BytesIO())
        member = tarfile.TarInfo("link" if link else "../escaped")
        if link:
            member.type, member.linkname = tarfile.SYMTYPE, "../escaped"
        archive.addfile(member, io.BytesIO())
    with pytest.raises(ShiftlabError, match="outside the destination"):
        archives.unpack(tmp_path / "bad.tar", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["bad.tar"]


def test_a_zip_cannot_write_outside_its_folder(tmp_path):
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as archive:
        archive.writestr("../escaped", "text")
    archives.unpack(tmp_path / "bad.zip", tmp_path / "out")
    assert list(tmp_path.rglob("escaped")) == [tmp_path / "out" / "escaped"]


@pytest.mark.parametrize("compress", [False, True])
def test_a_cut_archive_leaves_nothing_and_a_killed_unpacking_is_redone(tmp_path, compress):
    whole, archive = mirror.tar({"a": b"1", "b": CONTENT}, compress), tmp_path / "set.tar"
    archive.write_bytes(whole[:500_000])
    with pytest.raises(ShiftlabError, match="Cannot unpack"):
        archives.unpack(archive, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [archive]
    (tmp_path / ".out.part" / "stale").mkdir(parents=True)
    archive.write_bytes(whole)
    archives.unpack(archive, tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [".seal", "a", "b"]
