"""A user's images as `.npz` files, with `images`, `labels` and perhaps `classes`."""

import os
import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from shiftlab.data.images import ImageSet
from shiftlab.data.provider import LocalProvider
from shiftlab.data.readers.small import SIDE, array_set
from shiftlab.data.specs import Arrays
from shiftlab.errors import ShiftlabError
from shiftlab.files import writing

MAX_CLASSES = 100_000
_CURE = "Save it with numpy.savez(file, images=..., labels=...)."
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, PermissionError)
# The fixed part of a zip member's header ends with the lengths of its name and its extra field.
_ZIP_HEADER = struct.Struct("<26xHH")


class _Labels(NamedTuple):
    numbers: np.ndarray
    classes: tuple[str, ...]  # empty if the file names none


class ArrayProvider(LocalProvider[Arrays]):
    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        path = self.source(split)
        labels_by_split = {each: _read_labels(self.source(each)) for each in self.splits}
        labels = labels_by_split[split].numbers
        images = _map_images(path)
        if len(images) != len(labels):
            raise ShiftlabError(
                f"{path} has {len(images):,} images but {len(labels):,} labels. Give one of each."
            )
        classes = self._classes(list(labels_by_split.values()))
        side = self.spec.size
        if side is None and max(images.shape[1:3]) < SIDE:
            side = SIDE
        return array_set(images, labels, classes, side)

    def _classes(self, splits: list[_Labels]) -> tuple[str, ...]:
        """The classes of all splits: those of params.yaml, or the files' own, or else numbers."""
        lists_in_files = {labels.classes for labels in splits if labels.classes}
        if len(lists_in_files) > 1:
            raise ShiftlabError(
                f"The two files of '{self.name}' list different classes. Save one list in both."
            )
        highest = max(int(labels.numbers.max()) for labels in splits)
        if self.spec.classes:
            classes = self.spec.classes
        elif lists_in_files:
            (classes,) = lists_in_files
        else:
            classes = tuple(str(number) for number in range(highest + 1))
        if highest >= len(classes):
            raise ShiftlabError(
                f"'{self.name}' has label {highest} but {len(classes)} classes. Number them from 0."
            )
        return classes


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open an `.npz` file. Whatever goes wrong with it, also within the block, names the file."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
            for key in ("images", "labels"):
                if f"{key}.npy" not in members:
                    keys = ", ".join(member.removesuffix(".npy") for member in members)
                    raise ShiftlabError(f"{path} has no '{key}', only: {keys}. {_CURE}")
            yield archive
    except ShiftlabError:
        raise
    except _DAMAGE as error:
        raise ShiftlabError(f"Cannot read {path} as plain arrays: {error}. {_CURE}") from error


def _read_labels(path: Path) -> _Labels:
    classes = []
    with _opened(path), np.load(path, allow_pickle=False) as arrays:
        labels = arrays["labels"]
        if "classes" in arrays:
            classes = arrays["classes"].astype(str).ravel().tolist()
    is_one_column = labels.shape[1:] == (1,)
    if is_one_column:
        labels = labels[:, 0]
    elif _is_one_hot(labels):
        labels = labels.argmax(axis=1)
    if not _are_class_numbers(labels):
        raise ShiftlabError(
            f"The labels in {path} are not class numbers. Give each image one whole number "
            f"from 0 to {MAX_CLASSES - 1:,}, and put any names in 'classes'."
        )
    return _Labels(labels, tuple(classes))


def _is_one_hot(labels: np.ndarray) -> bool:
    if labels.ndim != 2 or not np.isin(labels, (0, 1)).all():
        return False
    return bool((labels.sum(axis=1) == 1).all())


def _are_class_numbers(labels: np.ndarray) -> bool:
    is_integer_or_float = labels.dtype.kind in "iuf"
    if labels.ndim != 1 or labels.size == 0 or not is_integer_or_float:
        return False
    return bool(np.isin(labels, np.arange(MAX_CLASSES)).all())


def _map_images(path: Path) -> np.ndarray:
    """Map the images where they lie, or from a temporary file if they are compressed."""
    with _opened(path) as archive:
        member = archive.getinfo("images.npy")
        if member.compress_type == zipfile.ZIP_STORED:
            with path.open("rb") as file:
                file.seek(member.header_offset)
                name_length, extra_length = _ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))
                file.seek(name_length + extra_length, os.SEEK_CUR)
                return _map_npy(file, path)
        with writing(Path(tempfile.gettempdir())), tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(archive.open(member), copy)
            copy.seek(0)
            return _map_npy(copy, path)


def _map_npy(file: IO[bytes], path: Path) -> np.ndarray:
    """Map the `.npy` array that begins at the file's position. `path` is for messages."""
    version = npy.read_magic(file)
    read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    shape, fortran_order, dtype = read_header(file)
    if dtype != np.uint8:
        raise ShiftlabError(f"The images in {path} are {dtype}. Save them as uint8, from 0 to 255.")
    channels = shape[3:]
    if len(shape) < 3 or channels not in {(), (1,), (3,)} or 0 in shape:
        raise ShiftlabError(
            f"The images in {path} have shape {shape}. "
            "Save them as N x H x W x 3, with the channels last, or as N x H x W if grey."
        )
    if fortran_order:
        return np.memmap(file, dtype, mode="r", offset=file.tell(), shape=shape, order="F")
    return np.memmap(file, dtype, mode="r", offset=file.tell(), shape=shape)
