"""Files that appear whole or not at all, and the digests that identify them."""

import errno
import hashlib
import json
import os
import shlex
import sys
import sysconfig
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from shiftlab.errors import ShiftlabError

PACKAGE = Path(__file__).resolve().parent

_CURES_BY_ERRNO = {
    errno.ENOSPC: "Free some disk space",
    errno.EDQUOT: "Free some of your disk quota",
    errno.EFBIG: "Raise the limit on file size",
    errno.EROFS: "Choose a folder that you can write to",
    errno.EACCES: "Choose a folder that you can write to",
}


# Where files are


def downloads(study: Path) -> Path:
    """The folder where downloads go, and where a user's own copies are looked for."""
    folder = os.environ.get("SHIFTLAB_DATA") or "~/shiftlab-data"
    return study / Path(folder).expanduser()


def how_to_get(path: Path, otherwise: str) -> str:
    """The cure for a user's file or folder that is absent, which DVC may be tracking."""
    folders_below_root = path.parents[:-1]
    for place in (path, *folders_below_root):
        pointer = place.with_name(f"{place.name}.dvc")
        if pointer.is_file():
            target = shlex.quote(os.path.relpath(pointer))
            return (
                f"DVC tracks it, so run `dvc pull {target}`, or `dvc checkout` if there is no "
                "remote."
            )
    in_temporary_experiment = "DVC_EXP_NAME" in os.environ and ".dvc" in path.parts
    if in_temporary_experiment:
        return (
            "An experiment's copy has only what git or DVC tracks. Track it with `dvc add`, or "
            "give its absolute path."
        )
    return otherwise


def installed(path: Path) -> bool:
    """Whether a module's file came with Python or a library, and so is not the user's own."""
    if "site-packages" in path.parts or "dist-packages" in path.parts:
        return True
    folders = [sysconfig.get_path("stdlib"), *filter(_holds_wheels, sys.path)]
    return any(path.is_relative_to(folder) for folder in folders)


@cache
def _holds_wheels(folder: str) -> bool:
    """Libraries may lie in any folder on Python's path, as `pip install --target` puts them."""
    return any(Path(folder).glob("*.dist-info/WHEEL"))


# Writing


def writable(path: Path) -> bool:
    """Whether `path` could be made or changed, judged by the nearest folder that exists."""
    nearest = next(place for place in (path, *path.parents) if place.exists())
    return os.access(nearest, os.W_OK)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full or read-only disk, met while writing `path`, into a message with a cure."""
    try:
        yield
    except OSError as error:
        if error.errno not in _CURES_BY_ERRNO:
            raise
        raise ShiftlabError(
            f"Cannot write {path}: {os.strerror(error.errno)}. "
            f"{_CURES_BY_ERRNO[error.errno]} and run again; finished work is kept."
        ) from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` if the block succeeds, and vanishes if not."""
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex}.part")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


def keep_folder(folder: Path) -> None:
    """Make `folder` exist. Git forgets an empty one and DVC warns of it, so that gets a marker."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        if not any(folder.iterdir()):
            (folder / ".gitkeep").touch()


def write_json(path: Path, value: Any) -> None:
    """Write `value` with its keys sorted. A file that already says the same is left untouched."""
    text = json.dumps(value, indent=1, sort_keys=True)
    content = f"{text}\n".encode()
    if path.is_file() and path.read_bytes() == content:
        return
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def read_json(path: Path) -> dict[str, Any]:
    """Read a JSON object that can be made again. One that is absent or damaged reads as empty."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}


# Noticing an edit without reading the file


class FileState(NamedTuple):
    size: int
    modified_ns: int
    changed_ns: int  # unlike the time of modification, no program can set this back


def file_state(path: Path) -> FileState | None:
    if not path.exists():
        return None
    stat = path.stat()
    return FileState(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


# Python runs the code that it imported, whatever becomes of the files afterwards.
AS_IMPORTED = {file: file_state(file) for file in PACKAGE.rglob("*.py")}


def signature(paths: Iterable[str | Path]) -> str:
    """A digest that any edit of these files changes, taken without reading them."""
    digest = hashlib.sha256()
    for path in paths:
        try:
            stat = os.stat(path)  # noqa: PTH116 (a million Path objects would take longer)
            state = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino}"
        except OSError:
            state = "absent"
        digest.update(os.fsencode(f"{path}\0{state}\0"))
    return digest.hexdigest()


# Digests of contents


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def value_digest(value: Any) -> str:
    """The SHA-256 of anything that JSON can hold, whatever the order of its keys."""
    text = json.dumps(value, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()
