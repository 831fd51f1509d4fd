"""Digests of whole folders, for manifests that stay small."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path

from shiftlab.files import file_digest

CONTENT_LIMIT = 4 * 10**9  # bytes


def walk(folder: Path) -> Iterator[str]:
    """The relative paths of the files under `folder`, hidden ones aside, in a fixed order."""
    for parent, folders, names in os.walk(folder):
        folders.sort()
        prefix = Path(parent).relative_to(folder).as_posix()
        yield from (f"{prefix}/{name}" for name in sorted(names) if not name.startswith("."))


def size_digest(folder: Path, paths: Sequence[str], names: Sequence[str] | None = None) -> str:
    """A digest of the files' sizes and their `names`, which are their `paths` by default."""
    digest = hashlib.sha256()
    for name, size in zip(names or paths, _sizes(folder, paths), strict=True):
        digest.update(os.fsencode(f"{name}\0{size}\0"))
    return f"sizes:{digest.hexdigest()}"


def with_subfolders(path: Path) -> list[Path]:
    """A file, or a folder and its class folders, whose times change as images come and go."""
    if not path.is_dir():
        return [path]
    with os.scandir(path) as entries:
        return [path, *sorted(Path(entry) for entry in entries if entry.is_dir())]


def content_digest(folder: Path, paths: Sequence[str]) -> str:
    """A digest of the files' names and SHA-256 sums."""
    digest = hashlib.sha256()
    for path in paths:
        digest.update(os.fsencode(f"{path}\0{file_digest(folder / path)}\0"))
    return f"contents:{digest.hexdigest()}"


def bounded_digest(folder: Path, paths: Sequence[str]) -> str:
    """`content_digest` or, past the limit, `size_digest`."""
    large = any(total > CONTENT_LIMIT for total in accumulate(_sizes(folder, paths)))
    return (size_digest if large else content_digest)(folder, paths)


def _sizes(folder: Path, paths: Sequence[str]) -> Iterator[int]:
    # Building a million Path objects would take longer than asking for the sizes.
    return (os.stat(f"{folder}/{path}").st_size for path in paths)  # noqa: PTH116
