"""The images that work reads, known by their pixels.

Files, readers, formulas and libraries decide only when the pixels are looked at again. So a change
to any of them recomputes just the work whose pixels it really moved.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from shiftlab.data.cache import CHUNK, PixelCache
from shiftlab.data.catalog import DataCatalog
from shiftlab.data.images import ImageSet
from shiftlab.data.manifest import DataManifest
from shiftlab.errors import ShiftlabError
from shiftlab.files import value_digest
from shiftlab.keys.code import Code
from shiftlab.keys.key import Key
from shiftlab.progress import progress
from shiftlab.store.entries import Store


def file_labels(store: Store, labels: np.ndarray, names: Sequence[str]) -> str:
    """Many sets of images share their labels, so these are filed once. Returns their digest."""
    numbers = hashlib.sha256(labels.astype("<i4").tobytes()).hexdigest()
    digest = value_digest([numbers, names])[:16]
    key = labels_key(digest)
    if not store.holds(key):
        store.put(key, {"labels": narrowed(labels)}, {"names": names})
    store.commit(key)
    return digest


def labels_key(digest: str) -> Key:
    return Key("labels", digest, {"digest": digest})


def narrowed(classes: np.ndarray) -> np.ndarray:
    """Class numbers in the smallest signed type that holds them."""
    return classes.astype(np.min_scalar_type(-1 - int(classes.max(initial=0))))


@dataclass(frozen=True, eq=False)
class Dataset:
    """A data set as the `download` stage found it."""

    catalog: DataCatalog
    name: str
    manifest: DataManifest | None  # None until the set has been found
    code: Code
    cache: PixelCache
    store: Store


@dataclass(frozen=True)
class Part:
    """One split of a set, under one corruption. As a task, it files the digest of its pixels."""

    dataset: Dataset
    split: str = "test"
    corruption: str | None = None
    severity: int | None = None
    images: int | None = None
    clean_digest: str = ""  # of the images that a generated corruption starts from
    imbalance: float | None = None
    cpu_only: ClassVar[bool] = True

    @cached_property
    def key(self) -> Key:
        data = self.dataset
        spec: list[object] = [self.split, self.corruption, self.severity, self.images]
        if self.imbalance:
            spec.append(f"imbalance {self.imbalance}")
        parts = {"spec": value_digest(spec), "files": value_digest(self._origin())}
        name = " ".join(str(word) for word in [data.name, *spec] if word)
        return Key("images", name, parts | data.code.parts)

    def verify(self) -> None:
        """Refuse to go on unless the code, and the files that this part reads, are as recorded."""
        data = self.dataset
        data.code.check()
        data.catalog.verify(
            data.name, data.manifest or {}, (self.split, self.corruption, self.severity)
        )

    def open(self, beside: Iterable["Part"] = (), if_room: bool = False) -> ImageSet:
        """The images. A test split comes through a cache, which keeps those `beside` it too."""
        data = self.dataset

        def load() -> ImageSet:
            return data.catalog.open(
                data.name, self.split, self.corruption, self.severity, self.images, self.imbalance
            )

        if self.split != "test":
            return load()
        in_use = [part.key.digest for part in beside]
        return data.cache.open(self.key.digest, load, self.verify, in_use, if_room)

    def __call__(self, device: object) -> None:
        self.dataset.cache.drop(self.key.digest)
        images = self.open(if_room=True)  # every core may be reading a part
        labels = images.labels.astype("<i4")
        contents = hashlib.sha256(labels.tobytes())
        for start in progress(range(0, len(images), CHUNK), self.key.name, quiet_for=10):
            pixels = images.read(np.arange(start, min(start + CHUNK, len(images))))
            contents.update(np.ascontiguousarray(pixels).data)
        self.verify()
        digest = value_digest([contents.hexdigest(), pixels.shape[1:], len(images.classes)])
        store = self.dataset.store
        if not store.recompute and store.info(self.key).get("digest", digest) != digest:
            self.dataset.cache.drop(self.key.digest)
            raise ShiftlabError(
                f"This machine makes other pixels of '{self.key.name}' than the stored results "
                "were computed on. To compute those again on yours, run "
                "`SHIFTLAB_RECOMPUTE=1 dvc repro -f download`, and then `dvc repro`."
            )
        labels_digest = file_labels(store, labels, images.classes)
        store.put(self.key, {}, {"digest": digest, "labels": labels_digest})

    def _origin(self) -> object:
        """What the images are made from. Generated ones go by the pixels of the clean set, so that
        every copy of that set leads to the same entries."""
        data = self.dataset
        if not self.clean_digest or not data.manifest:
            return data.manifest
        # Which other corruptions the set offers has no say in this one.
        settings = data.catalog.settings(data.name) | {"corruptions": None, "severities": None}
        return [self.clean_digest, settings, data.manifest["splits"]]
