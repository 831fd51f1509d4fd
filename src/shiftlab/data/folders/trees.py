"""Digests of whole folders, for manifests that stay small."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from pathlib import Path

from shiftlab.files import file_digest
from shiftlab.progress import progress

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


def content_digest(folder: Path, paths: Sequence[str], names: Sequence[str] | None = None) -> str:
    """The same of the files' SHA-256 sums."""
    digest, names = hashlib.sha256(), names or paths
    with ThreadPoolExecutor() as pool:  # a file server answers several requests at once
        for start in progress(range(0, len(paths), 1024), f"hashing {folder.name}", quiet_for=10):
            some = slice(start, start + 1024)
            sums = pool.map(file_digest, map(folder.joinpath, paths[some]))
            for name, found in zip(names[some], sums, strict=True):
                digest.update(os.fsencode(f"{name}\0{found}\0"))
    return f"contents:{digest.hexdigest()}"


def bounded_digest(folder: Path, paths: Sequence[str]) -> str:
    """`content_digest` or, past the limit, `size_digest`."""
    large = any(total > CONTENT_LIMIT for total in accumulate(_sizes(folder, paths)))
    return (size_digest if large else content_digest)(folder, paths)


def _sizes(folder: Path, paths: Sequence[str]) -> Iterator[int]:
    # Building a million Path objects would take longer than asking for the sizes.
    return (os.stat(f"{folder}/{path}").st_size for path in paths)  # noqa: PTH116
