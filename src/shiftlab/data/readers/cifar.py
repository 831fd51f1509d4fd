"""CIFAR-10 and CIFAR-100, in either edition, and their corrupted versions."""

import hashlib
import pickle
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shiftlab.data.corruptions.constants import TOP_SEVERITY
from shiftlab.data.images import ImageSet, Indices, concatenate
from shiftlab.data.readers.cifar_classes import CIFAR10, CIFAR100
from shiftlab.data.readers.fetched import FetchedProvider, decoding
from shiftlab.data.readers.small import array_set
from shiftlab.data.specs import Download
from shiftlab.errors import ShiftlabError

# The MD5 sums of the Python edition, as torchvision records them. Nothing else is unpickled.
PYTHON_EDITION = {
    "cifar-10-python.tar.gz": "c58f30108f718f92721af3b95e74349a",
    "data_batch_1": "c99cafc152244af753f735de768cd75f",
    "data_batch_2": "d4bba439e000b95fd0a9bffe97cbabec",
    "data_batch_3": "54ebc095f3ab1f0389bbae665268c751",
    "data_batch_4": "634d18415352ddfa80567beed471001a",
    "data_batch_5": "482c414d41f54cd18b22e5b47cb7c3cb",
    "test_batch": "40351d587109b95175f43aff81a1287e",
    "cifar-100-python.tar.gz": "eb9058c3a382ffc7106e4002c42a8d85",
    "train": "16019d7e3df5f24257cddd939b257f8d",
    "test": "f0ef6b0ae62326f3e7ffdfab6717acfc",
}
_IMAGE_BYTES = 3 * 32 * 32


class _Batch(NamedTuple):
    """The contents of one of CIFAR's files."""

    rows: NDArray[np.uint8]  # for each image, its red, green and blue planes end to end
    labels: Indices

    @property
    def images(self) -> NDArray[np.uint8]:
        return self.rows.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)


class _Cifar(FetchedProvider):
    """A set that is downloaded in the binary edition, and also read in the Python one."""

    BINARY_ARCHIVE: ClassVar[str]
    PYTHON_ARCHIVE: ClassVar[str]
    CLASSES: ClassVar[tuple[str, ...]]
    LABEL_BYTES: ClassVar[int]  # at the start of a binary record; the last is the one to use
    BATCHES: ClassVar[dict[str, list[str]]]  # each split's files, without the binary ones' suffix
    PIXEL_DIGESTS: ClassVar[dict[str, str]]  # of each split as published
    # Copies of most splits go round in several orders. These alone keep the order of their files.
    SPLITS_IN_FILE_ORDER: ClassVar[tuple[str, ...]] = ()

    @property
    def files(self) -> dict[str, Download]:
        python_archive = Download(checksum=f"md5:{PYTHON_EDITION[self.PYTHON_ARCHIVE]}")
        return self.spec.files | {self.PYTHON_ARCHIVE: python_archive}

    def needs(self) -> dict[str, list[str]]:
        """The binary edition is read, unless the user has the Python one alone."""
        python_batches = [batch for split in self.splits for batch in self.BATCHES[split]]
        binary_batches = [f"{batch}.bin" for batch in python_batches]
        has_binary = all(self.find(batch) for batch in binary_batches)
        has_python_batches = all(self._has_file(batch) for batch in python_batches)
        has_python = has_python_batches or self.find(self.PYTHON_ARCHIVE) is not None
        if has_python and not has_binary:
            return {self.PYTHON_ARCHIVE: python_batches}
        return {self.BINARY_ARCHIVE: binary_batches}

    def verified(self) -> bool:
        """A copy that no checksum vouches for is still verified if it has the published images."""
        if super().verified():
            return True
        return all(self._pixel_digest(split) == self.PIXEL_DIGESTS[split] for split in self.splits)

    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        names = [name for name in self.inputs() if Path(name).stem in self.BATCHES[split]]
        paths = [self.get(name) for name in names]
        batches = [self._read_batch(path) for path in paths]
        image_sets = [array_set(batch.images, batch.labels, self.CLASSES) for batch in batches]
        images = concatenate(image_sets)
        if split in self.SPLITS_IN_FILE_ORDER:
            return images
        # Sorting by checksum, and then by label, gives the same streams from every copy.
        checksums = []
        for batch in batches:
            checksums += [hashlib.md5(row).digest() for row in batch.rows]
        return images.take(np.lexsort((images.labels, np.array(checksums))))

    def _has_file(self, name: str) -> bool:
        """CIFAR-100's pickles are called `train` and `test`, as a folder may be too."""
        path = self.find(name)
        return path is not None and path.is_file()

    def _pixel_digest(self, split: str) -> str:
        images = self.open(split, "", 0)
        pixels = images.read(np.arange(len(images)))
        digest = hashlib.sha256(images.labels.astype("<i4").tobytes())
        digest.update(np.ascontiguousarray(pixels).data)
        return digest.hexdigest()[:32]

    def _read_batch(self, path: Path) -> _Batch:
        if path.suffix == ".bin":
            return self._read_binary_batch(path)
        return self._read_python_batch(path)

    def _read_binary_batch(self, path: Path) -> _Batch:
        with decoding(path):
            records = np.memmap(path, np.uint8, "r").reshape(-1, self.LABEL_BYTES + _IMAGE_BYTES)
            labels = _checked_labels(records[:, self.LABEL_BYTES - 1], self.CLASSES)
        return _Batch(records[:, self.LABEL_BYTES :], labels)

    def _read_python_batch(self, path: Path) -> _Batch:
        content = path.read_bytes()
        if hashlib.md5(content).hexdigest() != PYTHON_EDITION[path.name]:
            raise ShiftlabError(
                f"{path} does not have the published checksum, so it is not unpickled. "
                "Replace it, or move its folder away."
            )
        batch = pickle.loads(content, encoding="latin1")
        labels = batch["fine_labels"] if "fine_labels" in batch else batch["labels"]
        return _Batch(batch["data"], _checked_labels(labels, self.CLASSES))


class Cifar10(_Cifar):
    FOLDERS = ("cifar-10-batches-bin", "cifar-10-batches-py")
    BINARY_ARCHIVE = "cifar-10-binary.tar.gz"
    PYTHON_ARCHIVE = "cifar-10-python.tar.gz"
    CLASSES = CIFAR10
    LABEL_BYTES = 1
    BATCHES: ClassVar[dict[str, list[str]]] = {
        "train": [f"data_batch_{number}" for number in range(1, 6)],
        "test": ["test_batch"],
    }
    PIXEL_DIGESTS: ClassVar[dict[str, str]] = {
        "train": "8fca7a0ec6c9ffc0e79cb35d8c129523",
        "test": "f51dfb02b894bf8e5ff3a86a1c306ffe",
    }
    SPLITS_IN_FILE_ORDER = ("test",)


class Cifar100(_Cifar):
    FOLDERS = ("cifar-100-binary", "cifar-100-python")
    BINARY_ARCHIVE = "cifar-100-binary.tar.gz"
    PYTHON_ARCHIVE = "cifar-100-python.tar.gz"
    CLASSES = CIFAR100
    LABEL_BYTES = 2  # the superclass, and then the class
    BATCHES: ClassVar[dict[str, list[str]]] = {
        "train": ["train"],
        "test": ["test"],
    }
    PIXEL_DIGESTS: ClassVar[dict[str, str]] = {
        "train": "882414abae21440548ff7a01b698519d",
        "test": "8f8e91de4891637bee10ddf5345f4b29",
    }


class CifarC(FetchedProvider):
    """CIFAR-10-C or CIFAR-100-C. Each array is the test split once for each severity."""

    @property
    def usual_folders(self) -> tuple[str, ...]:
        return tuple(file.removesuffix(".tar") for file in self.files)

    def needs(self) -> dict[str, list[str]]:
        arrays = [f"{name}.npy" for name in ("labels", *self.spec.corruptions)]
        return dict.fromkeys(self.files, arrays)

    def inputs_of(self, split: str, corruption: str, severity: int) -> list[str]:
        return ["labels.npy", f"{corruption}.npy"]

    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        classes = CIFAR100 if "CIFAR-100-C.tar" in self.files else CIFAR10
        labels_path = self.get("labels.npy")
        with decoding(labels_path):
            all_labels = _checked_labels(np.load(labels_path), classes)
            labels = all_labels.reshape(TOP_SEVERITY, -1)[severity - 1]
        images_path = self.get(f"{corruption}.npy")
        with decoding(images_path):
            images = np.load(images_path, mmap_mode="r")
            if images.dtype != np.uint8 or images.shape != (all_labels.size, 32, 32, 3):
                raise ValueError(f"found {images.dtype} of shape {images.shape}")
        start = (severity - 1) * len(labels)
        return array_set(images[start : start + len(labels)], labels, classes)


def _checked_labels(labels: ArrayLike, classes: tuple[str, ...]) -> Indices:
    numbers = np.array(labels, np.int64)
    if numbers.min() < 0 or numbers.max() >= len(classes):
        raise ValueError(f"found labels outside 0 to {len(classes) - 1}")
    return numbers
