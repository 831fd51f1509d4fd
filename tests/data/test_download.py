"""Downloads from a server that fails in every usual way."""

import hashlib
import random
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import shiftlab
from shiftlab.data.readers import download
from shiftlab.errors import ShiftlabError
from tests import mirror
from tests.data.helpers import names_in

SIZE = 2**20
CONTENT = random.Random(0).randbytes(SIZE)
SHA256 = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"
MD5 = f"md5:{hashlib.md5(CONTENT).hexdigest()}"
ATTEMPTS = len(download.WAITS) + 1


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The seconds of each pause, which is recorded and not slept."""
    seconds = []
    monkeypatch.setattr(download, "time", SimpleNamespace(sleep=seconds.append))
    return seconds


@pytest.fixture
def server(tmp_path):
    (tmp_path / "file").write_bytes(CONTENT)
    with mirror.serve(tmp_path) as server:
        yield server


@pytest.fixture
def url(server):
    return f"{server.url}/file"


@pytest.fixture
def target(tmp_path):
    return tmp_path / "mes données" / "file"


def files_kept(folder):
    return [name for name in names_in(folder) if not name.endswith(".lock")]


@pytest.mark.parametrize("size", [SIZE, None])
@pytest.mark.parametrize(
    "faults",
    [["html", "truncate"], ["corrupt"], [503, 429], ["drop", "no_range"], ["drop", "html", 416]],
)
def test_a_passing_fault_ends_in_a_clean_retry(server, url, target, faults, size):
    server.faults["file"] = list(faults)
    download.fetch(url, target, SHA256, size)
    assert target.read_bytes() == CONTENT
    assert files_kept(target.parent) == ["file"]


@pytest.mark.parametrize(
    ("fault", "attempts", "message"),
    [
        ("html", download.WRONG_FILES, "HTML page"),
        ("truncate", download.WRONG_FILES, "524,288 bytes, not 1,048,576"),
        ("corrupt", download.WRONG_FILES, "sha256 checksum is"),
        (500, ATTEMPTS, "answered 500"),
        (404, 1, "answered 404"),
    ],
)
def test_a_lasting_fault_is_named_and_nothing_is_kept(
    server, url, target, fault, attempts, message
):
    server.faults["file"] = [fault] * attempts
    with pytest.raises(ShiftlabError, match=message):
        download.fetch(url, target, SHA256, SIZE)
    assert files_kept(target.parent) == []
    assert download.fetch(url, target, SHA256).read_bytes() == CONTENT


def test_html_and_a_dropped_connection_are_caught_without_a_checksum(server, url, target):
    server.faults["file"] = ["html", "drop"]
    assert download.fetch(url, target).read_bytes() == CONTENT


def test_drops_that_make_progress_never_use_up_the_attempts(server, url, target, monkeypatch):
    monkeypatch.setattr(download, "WAITS", [0])
    server.faults["file"] = ["drop"] * 3  # each sends half of what is left
    download.fetch(url, target, SHA256, SIZE)
    assert [request.byte_range for request in server.requests] == [
        None,
        f"bytes={SIZE // 2}-",
        f"bytes={SIZE * 3 // 4}-",
        f"bytes={SIZE * 7 // 8}-",
    ]


def test_we_name_ourselves_and_wait_as_long_as_a_server_asks(
    server, url, target, pauses, monkeypatch
):
    monkeypatch.setattr(download, "PAUSE", 0)
    server.faults["file"] = [mirror.RetryAfter(value) for value in ("37", "soon", "7200")]
    with pytest.raises(ShiftlabError, match=r"429.*a wait of 120 minutes"):
        download.fetch(url, target, SHA256)
    assert pauses == [37, 0]
    assert server.user_agents == {f"shiftlab/{shiftlab.__version__}"}


def test_an_outage_of_five_minutes_is_waited_out_aloud(server, url, target, pauses, capsys):
    server.faults["file"] = [503] * (ATTEMPTS - 1)
    assert download.fetch(url, target, SHA256).read_bytes() == CONTENT
    assert sum(pauses) == 5 * 60
    assert "503 Service Unavailable. Trying again in 60 s." in capsys.readouterr().err


def test_mirrors_are_tried_in_turn_under_one_checksum(server, target):
    (server.folder / "forged").write_bytes(CONTENT[::-1])
    files = ["gone", "forged", "file"]
    urls = [f"{server.url}/{file}" for file in files]
    assert download.fetch(urls, target, SHA256).read_bytes() == CONTENT
    assert [request.file for request in server.requests] == files


def test_a_later_call_resumes(server, url, target):
    server.faults["file"] = ["drop"] + [503] * ATTEMPTS
    with pytest.raises(ShiftlabError):
        download.fetch(url, target, SHA256)
    assert not target.exists()
    assert download.fetch(url, target, SHA256).read_bytes() == CONTENT
    assert server.requests[-1] == mirror.Request("file", f"bytes={SIZE // 2}-")


def test_a_good_copy_is_kept_and_a_bad_one_replaced(server, url, target):
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(download.fetch, url, target, MD5) for _ in range(4)]
    assert [call.result() for call in calls] == [target] * 4
    assert len(server.requests) == 1

    target.write_bytes(CONTENT[::-1])
    assert download.fetch(url, target, MD5).read_bytes() == CONTENT
