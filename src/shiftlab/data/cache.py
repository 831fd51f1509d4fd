"""A target decoded or generated once, as uint8 on disk, for all the runs that stream it.

An entry is a file of raw rows, and an index of labels and checksums that is written last. Whoever
has the rows open holds a shared lock on them, so that no other worker evicts them.
"""

import fcntl
import math
import os
import zlib
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO
from weakref import finalize

import numpy as np
from filelock import FileLock

from shiftlab import tensorfile
from shiftlab.data.images import ImageSet, Indices, Pixels
from shiftlab.errors import ShiftlabError
from shiftlab.files import writing
from shiftlab.progress import progress

CHUNK = 256  # images that are decoded at once

_INDEX_KIND = "pixels"
_INDEX_VERSION = 1
_LOST_OR_DAMAGED = (ShiftlabError, OSError)


@dataclass(frozen=True)
class PixelCache:
    """A folder of entries, of which those unused the longest are evicted first.

    Only entries that are in use can take it past its capacity.
    """

    folder: Path
    capacity: float  # bytes

    def open(
        self,
        key: str,
        load: Callable[[], ImageSet],
        check: Callable[[], None],
        in_use: Collection[str] = (),
        if_room: bool = False,
    ) -> ImageSet:
        """The entry `key`, made from `load()` if need be, and again if it is lost or damaged.

        `check` may veto keeping a new one. No entry `in_use` is evicted to make room for it.
        With `if_room`, images that do not fit the capacity are returned uncached.
        """

        def open_or_make(rows_to_try: Indices) -> ImageSet:
            with writing(self._rows_path(key)):
                self.folder.mkdir(parents=True, exist_ok=True)
                with FileLock(self.folder / f"{key}.lock"):
                    with suppress(*_LOST_OR_DAMAGED):
                        stored = self._open_entry(key)
                        stored.read(rows_to_try)
                        return stored
                    return self._make_entry(key, load(), check, in_use, if_room)

        entry = open_or_make(rows_to_try=np.arange(0))

        def read(rows: Indices) -> Pixels:
            nonlocal entry
            with suppress(*_LOST_OR_DAMAGED):
                return entry.read(rows)
            entry = open_or_make(rows_to_try=rows)  # another worker may have mended it already
            return entry.read(rows)

        return replace(entry, read=read)

    def drop(self, key: str) -> None:
        self._index_path(key).unlink(missing_ok=True)
        self._rows_path(key).unlink(missing_ok=True)

    def _rows_path(self, key: str) -> Path:
        return self.folder / f"{key}.rows"

    def _index_path(self, key: str) -> Path:
        return self.folder / f"{key}.index"

    def _open_entry(self, key: str) -> ImageSet:
        """Open a stored entry. It stays locked for as long as anything can read from it."""
        path = self._rows_path(key)
        # Plain reads, unlike a memory map, leave the process no larger after a long stream.
        descriptor = os.open(path, os.O_RDONLY)
        with ExitStack() as on_failure:
            on_failure.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            arrays, info = tensorfile.read(self._index_path(key), _INDEX_KIND, _INDEX_VERSION, "")
            os.utime(path)  # eviction goes by this time
            on_failure.pop_all()

        def read(rows: Indices) -> Pixels:
            size = math.prod(info["shape"])
            images = [os.pread(descriptor, size, row * size) for row in rows.tolist()]
            checksums = [zlib.crc32(image) for image in images]
            if checksums != arrays["sums"][rows].tolist():
                raise ShiftlabError(f"{path} does not keep what is written to it. Check the disk.")
            joined = bytearray().join(images)  # unlike bytes, this gives a writable array
            return np.frombuffer(joined, np.uint8).reshape(-1, *info["shape"])

        finalize(read, os.close, descriptor)
        return ImageSet(arrays["labels"], tuple(info["classes"]), read)

    def _make_entry(
        self,
        key: str,
        images: ImageSet,
        check: Callable[[], None],
        in_use: Collection[str],
        if_room: bool,
    ) -> ImageSet:
        self.drop(key)
        (first_image,) = images.read(np.arange(1))
        size = len(images) * first_image.nbytes
        with ExitStack() as on_exit, ExitStack() as on_failure:
            with FileLock(self.folder / "evict.lock"):
                fits = self._make_room(size, in_use)
                if if_room and not fits:
                    return images
                file = on_exit.enter_context(self._rows_path(key).open("w+b"))
                on_failure.callback(self.drop, key)
                fcntl.flock(file, fcntl.LOCK_SH)
                file.truncate(size)  # so that other workers count it whole
            checksums = _write_rows(images, file)
            check()
            arrays = {"labels": images.labels, "sums": checksums}
            info = {"shape": first_image.shape, "classes": images.classes}
            tensorfile.write(self._index_path(key), _INDEX_KIND, _INDEX_VERSION, arrays, info)
            on_failure.pop_all()
            return self._open_entry(key)

    def _make_room(self, size: int, in_use: Collection[str]) -> bool:
        """Evict entries until `size` more bytes fit. Returns whether they do."""
        stats = {}
        for path in self.folder.glob("*.rows"):
            with suppress(FileNotFoundError):
                stats[path.stem] = path.stat()
        used = sum(stat.st_size for stat in stats.values())
        oldest_first = sorted(stats, key=lambda key: stats[key].st_mtime_ns)
        for key in oldest_first:
            if used + size <= self.capacity:
                break
            if key not in in_use and self._evict(key):
                used -= stats[key].st_size
        return used + size <= self.capacity

    def _evict(self, key: str) -> bool:
        """Drop an entry unless some worker has it open. Returns whether it was dropped."""
        try:
            with self._rows_path(key).open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self.drop(key)
        except (BlockingIOError, FileNotFoundError):
            return False
        return True


def _write_rows(images: ImageSet, file: BinaryIO) -> Indices:
    """Write the pixels of every image, and return each one's checksum."""
    checksums = []
    for start in progress(range(0, len(images), CHUNK), "decoding", quiet_for=10):
        end = min(start + CHUNK, len(images))
        pixels = images.read(np.arange(start, end))
        checksums += [zlib.crc32(image.tobytes()) for image in pixels]
        file.write(pixels.tobytes())
    file.flush()
    return np.array(checksums, np.int64)
