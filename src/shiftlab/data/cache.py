"""A target decoded or generated once, as uint8 on disk, for all the runs that stream it.

An entry is a file of raw rows, and an index of labels and checksums that is written last. Whoever
has the rows open holds a shared lock on them, so that no other worker evicts them.
"""

import fcntl
import os
import zlib
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from weakref import finalize

import numpy as np
from filelock import FileLock

from shiftlab import tensorfile
from shiftlab.data.images import ImageSet, Indices, Pixels
from shiftlab.errors import ShiftlabError
from shiftlab.files import writing
from shiftlab.progress import progress

CHUNK = 256


@dataclass(frozen=True)
class PixelCache:
    """Only entries in use can take it past its capacity. Those unused the longest go first."""

    folder: Path
    capacity: float  # bytes

    def open(
        self,
        key: str,
        load: Callable[[], ImageSet],
        check: Callable[[], None],
        in_use: Collection[str] = (),
    ) -> ImageSet:
        """The entry `key`, made from `load()` if need be, and again if it is lost or damaged.

        `check` may veto keeping a new one. No entry `in_use` is evicted to make room for it.
        """

        def attach(test: Indices) -> _Entry:
            rows = self.folder / f"{key}.rows"
            with writing(rows):
                self.folder.mkdir(parents=True, exist_ok=True)
                with FileLock(rows.with_suffix(".lock")):
                    with suppress(ShiftlabError, OSError):
                        entry = _Entry(rows)
                        entry.read(test)
                        return entry
                    return self._fill(rows, load(), check, in_use)

        entry = attach(np.arange(0))

        def read(chosen: Indices) -> Pixels:
            nonlocal entry
            with suppress(ShiftlabError, OSError):
                return entry.read(chosen)
            entry = attach(chosen)  # another worker may have mended it already
            return entry.read(chosen)

        return ImageSet(entry.labels, entry.classes, read)

    def drop(self, key: str) -> None:
        (self.folder / f"{key}.index").unlink(missing_ok=True)
        (self.folder / f"{key}.rows").unlink(missing_ok=True)

    def _fill(
        self, rows: Path, images: ImageSet, check: Callable[[], None], keep: Collection[str]
    ) -> "_Entry":
        self.drop(rows.stem)
        everything, sums = np.arange(len(images)), []
        first = images.read(everything[:1])
        with rows.open("w+b") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            try:
                file.truncate(len(images) * first.nbytes)  # so that other workers count it whole
                self._evict(keep)
                for start in progress(range(0, len(images), CHUNK), "decoding", quiet_for=10):
                    pixels = np.ascontiguousarray(images.read(everything[start : start + CHUNK]))
                    sums += map(zlib.crc32, pixels)
                    file.write(pixels.data)
                file.flush()
                check()
            except BaseException:
                rows.unlink(missing_ok=True)
                raise
            arrays = {"labels": images.labels, "sums": np.array(sums, np.int64)}
            info = {"shape": first.shape[1:], "classes": images.classes}
            tensorfile.write(rows.with_suffix(".index"), "pixels", 1, arrays, info)
            return _Entry(rows)

    def _evict(self, keep: Collection[str]) -> None:
        with FileLock(self.folder / "evict.lock"):
            stats = {}
            for rows in self.folder.glob("*.rows"):
                with suppress(FileNotFoundError):
                    stats[rows] = rows.stat()
            used = sum(stat.st_size for stat in stats.values())
            for rows in sorted(stats, key=lambda rows: stats[rows].st_mtime_ns):
                # An empty file is one whose maker has yet to lock it.
                if used > self.capacity and rows.stem not in keep and stats[rows].st_size:
                    with suppress(BlockingIOError, FileNotFoundError), rows.open("r+b") as file:
                        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        self.drop(rows.stem)
                        used -= stats[rows].st_size


class _Entry:
    """Plain reads, unlike a memory map, leave the process no larger after a long stream."""

    def __init__(self, rows: Path) -> None:
        self.rows, self.descriptor = rows, os.open(rows, os.O_RDONLY)
        finalize(self, os.close, self.descriptor)
        fcntl.flock(self.descriptor, fcntl.LOCK_SH)
        arrays, info = tensorfile.read(rows.with_suffix(".index"), "pixels", 1, "")
        self.labels, self.sums = arrays["labels"], arrays["sums"]
        self.shape, self.classes = info["shape"], tuple(info["classes"])
        os.utime(rows)

    def read(self, chosen: Indices) -> Pixels:
        size = int(np.prod(self.shape))
        images = [os.pread(self.descriptor, size, row * size) for row in chosen.tolist()]
        if list(map(zlib.crc32, images)) != self.sums[chosen].tolist():
            raise ShiftlabError(f"{self.rows} does not keep what is written to it. Check the disk.")
        return np.frombuffer(bytearray().join(images), np.uint8).reshape(-1, *self.shape)
