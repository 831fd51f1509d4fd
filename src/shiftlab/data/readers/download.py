"""Downloads that resume and retry, and that appear only once they are whole and checked."""

import time
from contextlib import suppress
from pathlib import Path

import requests
from filelock import FileLock
from tqdm import tqdm
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from shiftlab import __version__
from shiftlab.errors import ShiftlabError
from shiftlab.files import file_digest, writing

ATTEMPTS = 4  # in a row; one that gets further than any before it is not counted
PAUSE = 1.0  # seconds before the first retry, doubled for each further one
LONGEST_PAUSE = 900.0  # seconds that a server may ask us to wait
TIMEOUT = 60.0  # seconds of silence that count as a dropped connection
_CHUNK = 1 << 16
_PASSING = {408, 416, 429}  # the client errors that a retry may cure


class _BadTransfer(Exception):
    """One attempt failed, in a way that another may not."""

    def __init__(self, cause: str, pause: float = 0) -> None:
        super().__init__(cause)
        self.pause = pause  # that the server asked for


class _Refused(Exception):
    """No attempt will succeed today."""


def mismatch(path: Path, checksum: str | None, size: int | None = None) -> str | None:
    """How `path` differs from the file expected, in words, or None if it does not."""
    if size is not None and (found := path.stat().st_size) != size:
        return f"it has {found:,} bytes, not {size:,}"
    if checksum is not None:
        algorithm, _, expected = checksum.lower().partition(":")
        if (digest := file_digest(path, algorithm)) != expected:
            return f"its {algorithm} checksum is {digest}, not {expected}"
    return None


def fetch(
    url: str,
    path: Path,
    checksum: str | None = None,
    size: int | None = None,
    by_hand: str = "give its place in params.yaml",
) -> Path:
    """Make `path` the file at `url`, given its checksum as `sha256:…` or `md5:…`.

    A good copy is left alone, also in a read-only folder. An interrupted transfer waits in
    `<path>.partial` for the next call. Of several processes, one downloads and the others wait.
    `by_hand` tells the user what to do with a copy that they got otherwise.
    """
    if path.is_file() and not mismatch(path, checksum, size):
        return path
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock")):
            if not path.is_file() or mismatch(path, checksum, size):
                try:
                    _retry(url, path, checksum, size)
                except _Refused as cause:
                    raise ShiftlabError(
                        f"Cannot download {url}: {cause}. Run again later, or get the file by "
                        f"other means and {by_hand}."
                    ) from cause
    return path


def _retry(url: str, path: Path, checksum: str | None, size: int | None) -> None:
    partial = path.with_name(f"{path.name}.partial")
    failures, furthest = 0, _length(partial)
    while True:
        try:
            if size is None or _length(partial) != size:
                _transfer(url, partial, size)
            if fault := mismatch(partial, checksum, size):
                partial.unlink()
                raise _BadTransfer(f"the file is not the one expected: {fault}")
            partial.replace(path)
            return
        except (_BadTransfer, requests.RequestException) as error:
            failures = 0 if _length(partial) > furthest else failures + 1
            furthest = max(furthest, _length(partial))
            if failures == ATTEMPTS:
                dropped = f"the connection failed ({type(error).__name__})"
                raise _Refused(error if isinstance(error, _BadTransfer) else dropped) from error
            time.sleep(max(PAUSE * 2 ** max(failures - 1, 0), getattr(error, "pause", 0)))


def _transfer(url: str, partial: Path, size: int | None) -> None:
    start = _length(partial)
    # Byte ranges and checksums refer to the file itself, so the server must not compress it.
    headers = {"Accept-Encoding": "identity", "User-Agent": f"shiftlab/{__version__}"}
    headers |= {"Range": f"bytes={start}-"} if start else {}
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT) as reply:
        if reply.status_code == 416:
            partial.unlink(missing_ok=True)
        if not reply.ok:
            cause = f"the server answered {reply.status_code} {reply.reason}"
            if reply.status_code < 500 and reply.status_code not in _PASSING:
                raise _Refused(cause)
            pause = 0.0
            with suppress(InvalidHeader):
                pause = Retry().parse_retry_after(reply.headers.get("Retry-After", "0"))
            if pause > LONGEST_PAUSE:
                raise _Refused(f"{cause}, and asks for a wait of {pause / 60:.0f} minutes")
            raise _BadTransfer(cause, pause)
        if reply.status_code != 206:
            start = 0
        chunks = reply.iter_content(_CHUNK)
        first = next(chunks, b"")
        if not first:
            raise _BadTransfer("the server sent an empty file")
        if first.lstrip().lower().startswith((b"<!doctype html", b"<html")):
            raise _BadTransfer("the server sent an HTML page, such as a login or quota notice")
        length = reply.headers.get("Content-Length")
        total = start + int(length) if length else size
        with (
            partial.open("ab" if start else "wb") as file,
            tqdm(desc=partial.stem, initial=start, total=total, unit="B", unit_scale=True) as bar,
        ):
            bar.update(file.write(first))
            for chunk in chunks:
                bar.update(file.write(chunk))
                if size is not None and file.tell() > size:
                    break


def _length(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0
