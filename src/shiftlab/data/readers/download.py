"""Downloads that resume and outlast an outage, and that appear only once whole and checked."""

import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from http import HTTPStatus
from itertools import chain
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
WRONG_FILES = 3  # from one address, before it is given up
TIMEOUT = 60  # seconds of silence that count as a dropped connection

_CHUNK_BYTES = 2**16
_TEMPORARY_CLIENT_ERRORS = (
    HTTPStatus.REQUEST_TIMEOUT,
    HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE,
    HTTPStatus.TOO_MANY_REQUESTS,
)


class Refused(Exception):
    """No attempt at this address will succeed today."""


class Interrupted(Exception):
    """One attempt failed, in a way that a later one may not."""

    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait  # the seconds that the server asked for


class _WrongFile(Interrupted):
    """The server sent something other than the file expected."""


def is_temporary(status: int) -> bool:
    """Whether an HTTP error is worth another attempt."""
    return status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in _TEMPORARY_CLIENT_ERRORS


def persist(
    attempt: Callable[[str], Path],
    addresses: Sequence[str],
    name: str,
    received: Callable[[], int] = lambda: 0,
) -> Path:
    """Try the addresses in turn until one gives the file, or raise `Refused`.

    `received` tells how many bytes have come so far. `name` is for messages.
    """
    queue = deque(addresses)
    wrong_files: Counter[str] = Counter()
    most_received = received()
    waits = deque(WAITS)
    while True:
        address = queue.popleft()
        try:
            return attempt(address)
        except (Refused, Interrupted) as fault:
            if isinstance(fault, _WrongFile):
                wrong_files[address] += 1
            if isinstance(fault, Interrupted) and wrong_files[address] < WRONG_FILES:
                queue.append(address)
            if received() > most_received:
                most_received = received()
                waits = deque(WAITS)
            if not queue or not waits:
                raise Refused(str(fault)) from fault

            pause = PAUSE * waits.popleft()
            if isinstance(fault, Interrupted):
                pause = max(pause, fault.wait)
            print(f"{name}: {fault}. Trying again in {pause:.0f} s.", file=sys.stderr)
            time.sleep(pause)


def mismatch(path: Path, checksum: str | None, size: int | None = None) -> str | None:
    """How `path` differs from the file expected, in words, or None if it does not."""
    actual_size = path.stat().st_size
    if size is not None and actual_size != size:
        return f"it has {actual_size:,} bytes, not {size:,}"
    if checksum is not None:
        algorithm, _, expected = checksum.lower().partition(":")
        digest = file_digest(path, algorithm)
        if digest != expected:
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
    urls = [url] if isinstance(url, str) else url
    partial = path.with_name(f"{path.name}.partial")

    def has_good_copy() -> bool:
        return path.is_file() and mismatch(path, checksum, size) is None

    def attempt(address: str) -> Path:
        if _bytes_in(partial) != size:
            _transfer(address, partial, size)
        if difference := mismatch(partial, checksum, size):
            partial.unlink()
            raise _WrongFile(f"the file is not the one expected: {difference}")
        return partial.replace(path)

    if has_good_copy():
        return path
    with writing(path), FileLock(path.with_name(f".{path.name}.lock")):
        if has_good_copy():  # another process fetched it while this one waited
            return path
        try:
            return persist(attempt, urls, path.name, received=lambda: _bytes_in(partial))
        except Refused as cause:
            raise ShiftlabError(
                f"Cannot download {' or '.join(urls)}: {cause}. Run again later, or get the file "
                f"by other means and {by_hand}."
            ) from cause


def _transfer(url: str, partial: Path, size: int | None) -> None:
    """Ask once for what `partial` still lacks, and write it there."""
    headers = {
        # Byte ranges and checksums refer to the file itself, so the server must not compress it.
        "Accept-Encoding": "identity",
        "User-Agent": f"shiftlab/{__version__}",
    }
    if start := _bytes_in(partial):
        headers["Range"] = f"bytes={start}-"
    try:
        with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT) as reply:
            if reply.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                partial.unlink(missing_ok=True)
            if not reply.ok:
                raise _fault_in(reply)
            _save_body(reply, partial, size)
    except requests.RequestException as error:
        cause = f"the connection failed ({type(error).__name__})"
        if isinstance(error, ValueError):  # the address is malformed
            raise Refused(cause) from error
        raise Interrupted(cause) from error


def _fault_in(reply: requests.Response) -> Refused | Interrupted:
    cause = f"the server answered {reply.status_code} {reply.reason}"
    try:
        wait = Retry().parse_retry_after(reply.headers.get("Retry-After", "0"))
    except InvalidHeader:
        wait = 0
    if wait > LONGEST_WAIT:
        return Refused(f"{cause}, and asks for a wait of {wait / 60:.0f} minutes")
    if is_temporary(reply.status_code):
        return Interrupted(cause, wait)
    return Refused(cause)


def _save_body(reply: requests.Response, partial: Path, size: int | None) -> None:
    chunks = reply.iter_content(_CHUNK_BYTES)
    first_chunk = next(chunks, b"")
    if not first_chunk:
        raise _WrongFile("the server sent an empty file")
    if first_chunk.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise _WrongFile("the server sent an HTML page, such as a login or quota notice")

    resumes = reply.status_code == HTTPStatus.PARTIAL_CONTENT  # a server may ignore the range
    start = _bytes_in(partial) if resumes else 0
    length = reply.headers.get("Content-Length")
    total = start + int(length) if length else size
    bar = progress(None, partial.stem, initial=start, total=total, unit="B", unit_scale=True)
    with bar, partial.open("ab" if resumes else "wb") as file:
        for chunk in chain([first_chunk], chunks):
            file.write(chunk)
            bar.update(len(chunk))
            if size is not None and file.tell() > size:
                break  # it is the wrong file, and may have no end


def _bytes_in(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0
