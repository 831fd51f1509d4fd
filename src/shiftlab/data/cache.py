"""A target decoded or generated once, as uint8 on disk, for all the runs that stream it."""

import os
import weakref
import zlib
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from shiftlab import tensorfile
from shiftlab.data.images import ImageSet, Indices, Pixels
from shiftlab.errors import ShiftlabError
from shiftlab.files import atomic, writing
from shiftlab.progress import progress

CHUNK = 256


class DamagedPixels(ShiftlabError):
    """A cached image no longer has its checksum. The entry is gone, so a retry rebuilds it."""


@dataclass(frozen=True)
class PixelCache:
    """Raw rows beside an index of labels and checksums. Entries unused the longest go first."""

    folder: Path
    capacity: float  # bytes

    def open(
        self,
        key: str,
        load: Callable[[], ImageSet],
        check: Callable[[], None],
        in_use: Collection[str] = (),
    ) -> ImageSet:
        """The entry `key`, made from `load()` if need be. `check` may veto keeping a new one.

        Entries `in_use` stay whatever the capacity: unlinked, each worker would make its own copy.
        """
        rows, index = self.folder / f"{key}.rows", self.folder / f"{key}.index"
        with writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
        with writing(rows), FileLock(self.folder / f"{key}.lock"):
            with suppress(ShiftlabError, FileNotFoundError):
                return _attach(rows, index)
            _fill(rows, index, load(), check)
            images = _attach(rows, index)
        self._evict(keep={key, *in_use})
        return images

    def drop(self, key: str) -> None:
        (self.folder / f"{key}.index").unlink(missing_ok=True)
        (self.folder / f"{key}.rows").unlink(missing_ok=True)

    def _evict(self, keep: Collection[str]) -> None:
        # A run that has an entry open goes on reading it after it is unlinked.
        with FileLock(self.folder / "evict.lock"), suppress(FileNotFoundError):
            used = 0
            for rows in sorted(self.folder.glob("*.rows"), key=lambda file: -file.stat().st_mtime):
                used += rows.stat().st_size
                if used > self.capacity and rows.stem not in keep:
                    self.drop(rows.stem)


def _fill(rows: Path, index: Path, images: ImageSet, check: Callable[[], None]) -> None:
    sums = []
    with atomic(rows) as scratch, scratch.open("wb") as file:
        for start in progress(range(0, len(images), CHUNK), "decoding", quiet_for=10):
            pixels = np.ascontiguousarray(images.read(np.arange(len(images))[start:][:CHUNK]))
            sums += [zlib.crc32(image.data) for image in pixels]
            file.write(pixels.data)
        file.flush()
        check()
    arrays = {"labels": images.labels, "sums": np.array(sums, dtype=np.int64)}
    tensorfile.write(
        index, "pixels", 1, arrays, {"shape": pixels.shape[1:], "classes": images.classes}
    )


def _attach(rows: Path, index: Path) -> ImageSet:
    arrays, info = tensorfile.read(index, "pixels", 1, "")
    size, sums = int(np.prod(info["shape"])), arrays["sums"]
    # Plain reads, unlike a memory map, leave the process no larger after a long stream.
    descriptor = os.open(rows, os.O_RDONLY)

    def read(chosen: Indices) -> Pixels:
        images = [os.pread(descriptor, size, row * size) for row in chosen.tolist()]
        if list(map(zlib.crc32, images)) != sums[chosen].tolist():
            index.unlink(missing_ok=True)
            raise DamagedPixels(f"{rows} was damaged and has been dropped. Run `dvc repro` again.")
        return np.frombuffer(bytearray().join(images), np.uint8).reshape(-1, *info["shape"])

    weakref.finalize(read, os.close, descriptor)
    os.utime(rows)
    return ImageSet(arrays["labels"], tuple(info["classes"]), read)
