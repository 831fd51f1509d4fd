"""Downloads that resume and outlast an outage, and that appear only once whole and checked."""

import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import requests
from filelock import FileLock
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from shiftlab import __version__
from shiftlab.errors import ShiftlabError
from shiftlab.files import file_digest, writing
from shiftlab.progress import progress

PAUSE = 1.0  # seconds; the unit of the waits below
WAITS = (1, 2, 4, 8, 15, 30, 60, 60, 60, 60)  # five minutes, counted anew after any progress
LONGEST_WAIT = 900  # seconds that a server may ask for
WRONG_FILES = 3  # from one address
TIMEOUT = 60  # seconds of silence that count as a dropped connection


class Refused(Exception):
    """No attempt at this address will succeed today."""


class Interrupted(Exception):
    """One attempt failed, in a way that a later one may not."""

    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait  # that the server asked for


class _WrongFile(Interrupted):
    pass


def is_temporary(status: int) -> bool:
    return status >= 500 or status in (408, 416, 429)


def persist(
    attempt: Callable[[str], Path],
    addresses: Sequence[str],
    name: str,
    received: Callable[[], int] = lambda: 0,
) -> Path:
    """Try the addresses in turn until one gives the file, or raise `Refused`."""
    queue, wrong, waits, furthest = deque(addresses), Counter[str](), iter(WAITS), received()
    while True:
        address = queue.popleft()
        try:
            return attempt(address)
        except (Refused, Interrupted) as fault:
            wrong[address] += isinstance(fault, _WrongFile)
            if isinstance(fault, Interrupted) and wrong[address] < WRONG_FILES:
                queue.append(address)
            if received() > furthest:
                waits, furthest = iter(WAITS), received()
            if not queue or (wait := next(waits, None)) is None:
                raise Refused(str(fault)) from fault
            pause = max(PAUSE * wait, getattr(fault, "wait", 0))
            print(f"{name}: {fault}. Trying again in {pause:.0f} s.", file=sys.stderr)
            time.sleep(pause)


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
    url: str | Sequence[str],
    path: Path,
    checksum: str | None = None,
    size: int | None = None,
    by_hand: str = "give its place in params.yaml",
) -> Path:
    """Make `path` the file at `url`, or at any of several, given `sha256:…` or `md5:…`.

    A good copy is left alone, also in a read-only folder. An interrupted transfer waits in
    `<path>.partial` for the next call. Of several processes, one downloads and the others wait.
    `by_hand` tells the user what to do with a copy that they got otherwise.
    """
    urls, partial = [url] if isinstance(url, str) else url, path.with_name(f"{path.name}.partial")

    def attempt(url: str) -> Path:
        try:
            if _length(partial) != size:
                _transfer(url, partial, size)
        except requests.RequestException as error:
            kind = Refused if isinstance(error, ValueError) else Interrupted  # a malformed address
            raise kind(f"the connection failed ({type(error).__name__})") from error
        if fault := mismatch(partial, checksum, size):
            partial.unlink()
            raise _WrongFile(f"the file is not the one expected: {fault}")
        return partial.replace(path)

    if path.is_file() and not mismatch(path, checksum, size):
        return path
    with writing(path), FileLock(path.with_name(f".{path.name}.lock")):
        if path.is_file() and not mismatch(path, checksum, size):
            return path
        try:
            return persist(attempt, urls, path.name, lambda: _length(partial))
        except Refused as cause:
            raise ShiftlabError(
                f"Cannot download {' or '.join(urls)}: {cause}. Run again later, or get the file "
                f"by other means and {by_hand}."
            ) from cause


def _transfer(url: str, partial: Path, size: int | None) -> None:
    start = _length(partial)
    # Byte ranges and checksums refer to the file itself, so the server must not compress it.
    headers = {"Accept-Encoding": "identity", "User-Agent": f"shiftlab/{__version__}"}
    headers |= {"Range": f"bytes={start}-"} if start else {}
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT) as reply:
        if reply.status_code == 416:
            partial.unlink(missing_ok=True)
        if not reply.ok:
            cause, wait = f"the server answered {reply.status_code} {reply.reason}", 0.0
            with suppress(InvalidHeader):
                wait = Retry().parse_retry_after(reply.headers.get("Retry-After", "0"))
            if wait > LONGEST_WAIT:
                raise Refused(f"{cause}, and asks for a wait of {wait / 60:.0f} minutes")
            raise Interrupted(cause, wait) if is_temporary(reply.status_code) else Refused(cause)
        start = start if reply.status_code == 206 else 0
        chunks = reply.iter_content(1 << 16)
        if not (first := next(chunks, b"")):
            raise _WrongFile("the server sent an empty file")
        if first.lstrip().lower().startswith((b"<!doctype html", b"<html")):
            raise _WrongFile("the server sent an HTML page, such as a login or quota notice")
        length = reply.headers.get("Content-Length")
        total = start + int(length) if length else size
        bar = progress(None, partial.stem, initial=start, total=total, unit="B", unit_scale=True)
        with bar, partial.open("ab" if start else "wb") as file:
            bar.update(file.write(first))
            for chunk in chunks:
                bar.update(file.write(chunk))
                if size is not None and file.tell() > size:
                    break


def _length(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0
