"""A user's images as `.npz` files, with `images`, `labels` and perhaps `classes`."""

import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from shiftlab.data.images import ImageSet
from shiftlab.data.provider import LocalProvider
from shiftlab.data.readers.small import SIDE, array_set
from shiftlab.data.specs import Arrays
from shiftlab.errors import ShiftlabError
from shiftlab.files import writing

MAX_CLASSES = 100_000
_CURE = "Save it with numpy.savez(file, images=..., labels=...)."


class ArrayProvider(LocalProvider[Arrays]):
    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        path = self.source(split)
        tables = {each: _labels(self.source(each)) for each in self.splits}
        labels, images = tables[split][0], _images(path)
        if len(images) != len(labels):
            raise ShiftlabError(
                f"{path} has {len(images):,} images but {len(labels):,} labels. Give one of each."
            )
        named = {names for _, names in tables.values() if names}
        if len(named) > 1:
            raise ShiftlabError(
                f"The two files of '{self.name}' list different classes. Save one list in both."
            )
        top = max(int(numbers.max()) for numbers, _ in tables.values())
        classes = self.spec.classes or (named.pop() if named else tuple(map(str, range(top + 1))))
        if top >= len(classes):
            raise ShiftlabError(
                f"'{self.name}' has label {top} but {len(classes)} classes. Number them from 0."
            )
        side = self.spec.size or (SIDE if max(images.shape[1:3]) < SIDE else None)
        return array_set(images, labels, classes, side)


@contextmanager
def _reading(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            for key in ("images", "labels"):
                if f"{key}.npy" not in archive.namelist():
                    found = ", ".join(name.removesuffix(".npy") for name in archive.namelist())
                    raise ShiftlabError(f"{path} has no '{key}', only: {found}. {_CURE}")
            yield archive
    except ShiftlabError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, PermissionError) as error:
        raise ShiftlabError(f"Cannot read {path} as plain arrays: {error}. {_CURE}") from error


def _labels(path: Path) -> tuple[np.ndarray, tuple[str, ...]]:
    with _reading(path), np.load(path, allow_pickle=False) as arrays:
        labels = arrays["labels"]
        classes = arrays["classes"].astype(str).ravel().tolist() if "classes" in arrays else []
    if labels.shape[1:] == (1,):
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
        labels = labels.argmax(1)  # one-hot
    numeric = labels.ndim == 1 and labels.size > 0 and labels.dtype.kind in "iuf"
    if not numeric or not np.isin(labels, np.arange(MAX_CLASSES)).all():
        raise ShiftlabError(
            f"The labels in {path} are not class numbers. Give each image one whole number "
            f"from 0 to {MAX_CLASSES - 1:,}, and put any names in 'classes'."
        )
    return labels, tuple(classes)


def _images(path: Path) -> np.ndarray:
    """Map the images where they lie, or from a temporary file if they are compressed."""
    with _reading(path) as archive:
        member = archive.getinfo("images.npy")
        if member.compress_type == zipfile.ZIP_STORED:
            with path.open("rb") as file:
                file.seek(member.header_offset + 26)  # the lengths of its name and extra field
                file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
                return _map(file, path)
        with writing(Path(tempfile.gettempdir())), tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(archive.open(member), copy)
            copy.seek(0)
            return _map(copy, path)


def _map(file: IO[bytes], path: Path) -> np.ndarray:
    npy = np.lib.format
    old = npy.read_magic(file) == (1, 0)
    shape, fortran, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    if dtype != np.uint8:
        raise ShiftlabError(f"The images in {path} are {dtype}. Save them as uint8, from 0 to 255.")
    if len(shape) < 3 or shape[3:] not in {(), (1,), (3,)} or 0 in shape:
        raise ShiftlabError(
            f"The images in {path} have shape {shape}. "
            "Save them as N x H x W x 3, with the channels last, or as N x H x W if grey."
        )
    return np.memmap(file, dtype, "r", file.tell(), shape, "F" if fortran else "C")
