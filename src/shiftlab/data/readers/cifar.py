"""CIFAR-10 and CIFAR-100, in either edition, and their corrupted versions."""

import hashlib
import pickle
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np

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


class Cifar10(FetchedProvider):
    FOLDERS = ("cifar-10-batches-bin", "cifar-10-batches-py")
    STEM: ClassVar[str] = "cifar-10"
    CLASSES: ClassVar[tuple[str, ...]] = CIFAR10
    LABEL_BYTES: ClassVar[int] = 1  # the last of them is the one to use
    BATCHES: ClassVar[dict[str, list[str]]] = {
        "train": [f"data_batch_{k}" for k in range(1, 6)],
        "test": ["test_batch"],
    }
    PIXELS: ClassVar[dict[str, str]] = {
        "train": "8fca7a0ec6c9ffc0e79cb35d8c129523",
        "test": "f51dfb02b894bf8e5ff3a86a1c306ffe",
    }

    @property
    def files(self) -> dict[str, Download]:
        python = f"{self.STEM}-python.tar.gz"
        return self.spec.files | {python: Download(checksum=f"md5:{PYTHON_EDITION[python]}")}

    def needs(self) -> dict[str, list[str]]:
        """The binary edition, unless the user has the Python one alone."""
        binary, python = self.files
        pickles = [batch for split in self.splits for batch in self.BATCHES[split]]
        records = [f"{batch}.bin" for batch in pickles]
        has_pickles = all((path := self.find(batch)) and path.is_file() for batch in pickles)
        if not all(map(self.find, records)) and (has_pickles or self.find(python)):
            return {python: pickles}
        return {binary: records}

    def verified(self) -> bool:
        """Copies go round in several forms and orders, so their images are compared too."""
        return super().verified() or all(
            self._pixels_digest(split) == self.PIXELS[split] for split in self.splits
        )

    def _pixels_digest(self, split: str) -> str:
        images = self.open(split, "", 0)
        digest = hashlib.sha256(images.labels.astype("<i4").tobytes())
        digest.update(np.ascontiguousarray(images.read(np.arange(len(images)))).data)
        return digest.hexdigest()[:32]

    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        (paths,) = self.needs().values()
        batches = [self.get(path) for path in paths if Path(path).stem in self.BATCHES[split]]
        planes, labels = zip(*map(self._batch, batches), strict=True)
        pixels = (each.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1) for each in planes)
        images = concatenate(list(map(partial(array_set, classes=self.CLASSES), pixels, labels)))
        if (self.STEM, split) == ("cifar-10", "test"):
            return images
        # Copies of the other splits go round in several orders, and all must give the same streams.
        digests = [hashlib.md5(image).digest() for batch in planes for image in batch]
        return images.take(np.lexsort((images.labels, np.array(digests))))

    def _batch(self, path: Path) -> tuple[np.ndarray, Indices]:
        if path.suffix == ".bin":
            with decoding(path):
                records = np.memmap(path, np.uint8, "r").reshape(-1, self.LABEL_BYTES + 3072)
                labels = _numbers(records[:, self.LABEL_BYTES - 1], self.CLASSES)
            return records[:, self.LABEL_BYTES :], labels
        content = path.read_bytes()
        if hashlib.md5(content).hexdigest() != PYTHON_EDITION[path.name]:
            raise ShiftlabError(
                f"{path} does not have the published checksum, so it is not unpickled. "
                "Replace it, or move its folder away."
            )
        batch = pickle.loads(content, encoding="latin1")
        return batch["data"], _numbers(batch.get("fine_labels", batch.get("labels")), self.CLASSES)


class Cifar100(Cifar10):
    FOLDERS = ("cifar-100-binary", "cifar-100-python")
    STEM = "cifar-100"
    CLASSES = CIFAR100
    LABEL_BYTES = 2
    BATCHES: ClassVar[dict[str, list[str]]] = {"train": ["train"], "test": ["test"]}
    PIXELS: ClassVar[dict[str, str]] = {
        "train": "882414abae21440548ff7a01b698519d",
        "test": "8f8e91de4891637bee10ddf5345f4b29",
    }


class CifarC(FetchedProvider):
    """Each array is the test split five times over, once for each severity."""

    @property
    def usual_folders(self) -> tuple[str, ...]:
        return tuple(file.removesuffix(".tar") for file in self.files)

    def needs(self) -> dict[str, list[str]]:
        arrays = [f"{name}.npy" for name in ("labels", *self.spec.corruptions)]
        return dict.fromkeys(self.files, arrays)

    def reads(self, split: str, corruption: str, severity: int) -> list[str]:
        return ["labels.npy", f"{corruption}.npy"]

    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        classes = CIFAR100 if "CIFAR-100-C.tar" in self.files else CIFAR10
        with decoding(path := self.get("labels.npy")):
            labels = _numbers(np.load(path), classes).reshape(5, -1)[severity - 1]
        with decoding(path := self.get(f"{corruption}.npy")):
            images = np.load(path, mmap_mode="r")
            if images.dtype != np.uint8 or images.shape != (5 * len(labels), 32, 32, 3):
                raise ValueError(f"found {images.dtype} of shape {images.shape}")
        rows = slice((severity - 1) * len(labels), severity * len(labels))
        return array_set(images[rows], labels, classes)


def _numbers(labels: np.ndarray, classes: tuple[str, ...]) -> Indices:
    numbers = np.array(labels, np.int64)
    if numbers.min() < 0 or numbers.max() >= len(classes):
        raise ValueError(f"found labels outside 0 to {len(classes) - 1}")
    return numbers
