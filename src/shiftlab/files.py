"""Files that appear whole or not at all, and the digests that identify them."""

import errno
import hashlib
import json
import os
import shlex
import sysconfig
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from shiftlab.errors import ShiftlabError

PACKAGE = Path(__file__).resolve().parent
State = tuple[int, int, int] | None  # a file's size and two times; None if it is absent

_CURES = {
    errno.ENOSPC: "Free some disk space",
    errno.EDQUOT: "Free some of your disk quota",
    errno.EFBIG: "Raise the limit on file size",
    errno.EROFS: "Choose a folder that you can write to",
    errno.EACCES: "Choose a folder that you can write to",
}


def downloads(study: Path) -> Path:
    """Where downloads go, and where a user's own copies are looked for."""
    return study / Path(os.environ.get("SHIFTLAB_DATA") or "~/shiftlab-data").expanduser()


def how_to_get(path: Path, otherwise: str) -> str:
    """The cure for a user's file or folder that is absent, which DVC may be tracking."""
    for place in (path, *path.parents[:-1]):
        if (pointer := place.with_name(f"{place.name}.dvc")).is_file():
            return (
                f"DVC tracks it, so run `dvc pull {shlex.quote(os.path.relpath(pointer))}`, or "
                "`dvc checkout` if there is no remote."
            )
    if "DVC_EXP_NAME" in os.environ and ".dvc" in path.parts:
        return (
            "An experiment's copy has only what git or DVC tracks. Track it with `dvc add`, or "
            "give its absolute path."
        )
    return otherwise


def writable(path: Path) -> bool:
    """Whether `path` could be made or changed, judged by the nearest folder that exists."""
    return os.access(next(each for each in (path, *path.parents) if each.exists()), os.W_OK)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full or read-only disk, met while writing `path`, into a message with a cure."""
    try:
        yield
    except OSError as error:
        if error.errno not in _CURES:
            raise
        raise ShiftlabError(
            f"Cannot write {path}: {os.strerror(error.errno)}. "
            f"{_CURES[error.errno]} and run again; finished work is kept."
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
    """A file that already says the same is left untouched."""
    content = (json.dumps(value, indent=1, sort_keys=True) + "\n").encode()
    if not path.is_file() or path.read_bytes() != content:
        with atomic(path) as scratch:
            scratch.write_bytes(content)


def read_json(path: Path) -> dict[str, Any]:
    """A note that `write_json` left, which can be made again: empty if absent or damaged."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}


def installed(path: Path) -> bool:
    """Whether a module's file came with Python or a library, and so is not the user's own."""
    packaged = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return packaged or path.is_relative_to(sysconfig.get_path("stdlib"))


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


def file_state(path: Path) -> State:
    stat = path.stat() if path.exists() else None
    return stat and (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


# Python runs the code that it imported, whatever becomes of the files afterwards.
AS_IMPORTED = {file: file_state(file) for file in PACKAGE.rglob("*.py")}


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def value_digest(value: Any) -> str:
    """SHA-256 of anything that JSON can hold, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
