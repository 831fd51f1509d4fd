"""Digests of whole folders, for manifests that stay small."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from pathlib import Path

from shiftlab.files import file_digest
from shiftlab.progress import progress

CONTENT_LIMIT = 4 * 10**9  # bytes
_HASHED_AT_ONCE = 1024  # files


def walk(folder: Path) -> Iterator[str]:
    """The relative paths of the files under `folder`, hidden ones aside, in a fixed order."""
    for parent, subfolders, names in os.walk(folder):
        subfolders.sort()  # os.walk goes on in this order
        prefix = Path(parent).relative_to(folder).as_posix()
        for name in sorted(names):
            if not name.startswith("."):
                yield f"{prefix}/{name}"


def size_digest(folder: Path, paths: Sequence[str], names: Sequence[str] | None = None) -> str:
    """A digest of the files' sizes and their `names`, which are their `paths` by default."""
    return f"sizes:{_digest_of_pairs(names or paths, _sizes(folder, paths))}"


def content_digest(folder: Path, paths: Sequence[str], names: Sequence[str] | None = None) -> str:
    """A digest of the files' contents and their `names`, which are their `paths` by default."""
    return f"contents:{_digest_of_pairs(names or paths, _file_digests(folder, paths))}"


def bounded_digest(folder: Path, paths: Sequence[str]) -> str:
    """A digest of the files' contents, or of their sizes if there is too much to read."""
    running_totals = accumulate(_sizes(folder, paths))
    if any(total > CONTENT_LIMIT for total in running_totals):
        return size_digest(folder, paths)
    return content_digest(folder, paths)


def _digest_of_pairs(names: Sequence[str], values: Iterable[int | str]) -> str:
    digest = hashlib.sha256()
    for name, value in zip(names, values, strict=True):
        digest.update(os.fsencode(f"{name}\0{value}\0"))
    return digest.hexdigest()


def _sizes(folder: Path, paths: Sequence[str]) -> Iterator[int]:
    # Building a million Path objects would take longer than asking for the sizes.
    return (os.stat(f"{folder}/{path}").st_size for path in paths)  # noqa: PTH116


def _file_digests(folder: Path, paths: Sequence[str]) -> Iterator[str]:
    starts = range(0, len(paths), _HASHED_AT_ONCE)
    with ThreadPoolExecutor() as pool:  # a file server answers several requests at once
        for start in progress(starts, f"hashing {folder.name}", quiet_for=10):
            files = [folder / path for path in paths[start : start + _HASHED_AT_ONCE]]
            yield from pool.map(file_digest, files)
