"""A target decoded or generated once, as uint8 on disk, for all the runs that stream it.

An entry is a file of raw rows, and an index of labels and checksums that is written last. Whoever
has the rows open holds a shared lock on them, so that no other worker evicts them.
"""

import fcntl
import os
import zlib
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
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
        if_room: bool = False,
    ) -> ImageSet:
        """The entry `key`, made from `load()` if need be, and again if it is lost or damaged.

        `check` may veto keeping a new one. No entry `in_use` is evicted to make room for it.
        With `if_room`, images that do not fit the capacity are returned uncached.
        """

        def attach(test: Indices) -> ImageSet:
            rows = self.folder / f"{key}.rows"
            with writing(rows):
                self.folder.mkdir(parents=True, exist_ok=True)
                with FileLock(rows.with_suffix(".lock")):
                    with suppress(ShiftlabError, OSError):
                        entry = _attach(rows)
                        entry.read(test)
                        return entry
                    return self._fill(rows, load(), check, in_use, if_room)

        entry = attach(np.arange(0))

        def read(chosen: Indices) -> Pixels:
            nonlocal entry
            with suppress(ShiftlabError, OSError):
                return entry.read(chosen)
            entry = attach(chosen)  # another worker may have mended it already
            return entry.read(chosen)

        return replace(entry, read=read)

    def drop(self, key: str) -> None:
        (self.folder / f"{key}.index").unlink(missing_ok=True)
        (self.folder / f"{key}.rows").unlink(missing_ok=True)

    def _fill(
        self,
        rows: Path,
        images: ImageSet,
        check: Callable[[], None],
        keep: Collection[str],
        if_room: bool,
    ) -> ImageSet:
        self.drop(rows.stem)
        first = images.read(np.arange(1))
        with ExitStack() as stack, ExitStack() as on_failure:
            with FileLock(self.folder / "evict.lock"):
                if not self._make_room(len(images) * first.nbytes, keep) and if_room:
                    return images
                file = stack.enter_context(rows.open("w+b"))
                on_failure.callback(self.drop, rows.stem)
                fcntl.flock(file, fcntl.LOCK_SH)
                file.truncate(len(images) * first.nbytes)  # so that other workers count it whole
            sums: list[int] = []
            for start in progress(range(0, len(images), CHUNK), "decoding", quiet_for=10):
                pixels = images.read(np.arange(start, min(start + CHUNK, len(images))))
                sums += [zlib.crc32(image.tobytes()) for image in pixels]
                file.write(pixels.tobytes())
            file.flush()
            check()
            arrays = {"labels": images.labels, "sums": np.array(sums, np.int64)}
            info = {"shape": first.shape[1:], "classes": images.classes}
            tensorfile.write(rows.with_suffix(".index"), "pixels", 1, arrays, info)
            on_failure.pop_all()
            return _attach(rows)

    def _make_room(self, size: int, keep: Collection[str]) -> bool:
        stats = {}
        for rows in self.folder.glob("*.rows"):
            with suppress(FileNotFoundError):
                stats[rows] = rows.stat()
        excess = size + sum(stat.st_size for stat in stats.values()) - self.capacity
        for rows in sorted(stats, key=lambda rows: stats[rows].st_mtime_ns):
            if excess > 0 and rows.stem not in keep:
                with suppress(BlockingIOError, FileNotFoundError), rows.open("r+b") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    self.drop(rows.stem)
                    excess -= stats[rows].st_size
        return excess <= 0


def _attach(rows: Path) -> ImageSet:
    # Plain reads, unlike a memory map, leave the process no larger after a long stream.
    descriptor = os.open(rows, os.O_RDONLY)

    def read(chosen: Indices) -> Pixels:
        size = int(np.prod(info["shape"]))
        images = [os.pread(descriptor, size, row * size) for row in chosen.tolist()]
        if list(map(zlib.crc32, images)) != arrays["sums"][chosen].tolist():
            raise ShiftlabError(f"{rows} does not keep what is written to it. Check the disk.")
        return np.frombuffer(bytearray().join(images), np.uint8).reshape(-1, *info["shape"])

    finalize(read, os.close, descriptor)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    arrays, info = tensorfile.read(rows.with_suffix(".index"), "pixels", 1, "")
    os.utime(rows)
    return ImageSet(arrays["labels"], tuple(info["classes"]), read)
