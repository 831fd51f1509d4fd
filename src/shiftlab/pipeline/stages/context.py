"""What the stages share: the store, the workers, and data sets checked against their manifests."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch

from shiftlab.data.catalog import DataCatalog
from shiftlab.data.images import ImageSet
from shiftlab.files import value_digest
from shiftlab.progress import progress
from shiftlab.runs.code import Sources
from shiftlab.runs.pixels import PixelCache
from shiftlab.runs.store import Kind, Store
from shiftlab.runs.workers import Workers
from shiftlab.study.manifests import read_manifest
from shiftlab.study.study import Study


@dataclass(frozen=True)
class Dataset:
    """A data set as the `download` stage found it."""

    catalog: DataCatalog
    name: str
    manifest: dict[str, Any]
    sources: Sources
    cache: PixelCache

    @property
    def digest(self) -> str:
        return value_digest([self.manifest, self.sources.digest])

    def verify(self) -> None:
        self.sources.check()
        self.catalog.verify(self.name, self.manifest)

    def open(self, split: str, images: int | None = None) -> ImageSet:
        return self.catalog.open(self.name, split, images=images)

    def decoded(self, corruption: str | None, severity: int | None, images: int | None) -> ImageSet:
        """The test split, through the cache that its runs share."""
        return self.cache.open(
            value_digest([self.digest, corruption, severity, images]),
            lambda: self.catalog.open(self.name, "test", corruption, severity, images),
            self.verify,
        )


def datasets(study: Study, names: Iterable[str], verify: bool = True) -> dict[str, Dataset]:
    sources = Sources.of("data")
    cache = PixelCache(study.layout.store / "pixels", study.params.compute.cache_gb * 1e9)
    found = {
        name: Dataset(
            study.data, name, read_manifest(study.layout.data_manifest(name)), sources, cache
        )
        for name in sorted(set(names))
    }
    for dataset in found.values() if verify else ():
        dataset.verify()
    return found


def store(study: Study) -> Store:
    return Store(study.layout.store)


def workers(study: Study) -> Workers:
    compute = study.params.compute
    return Workers.choose(compute.device, compute.workers, compute.threads, compute.ray)


class Keyed(Protocol):
    """A task that files one entry in the store."""

    @property
    def key(self) -> str: ...

    def __call__(self, device: torch.device) -> None: ...


def complete(study: Study, kind: Kind, tasks: Sequence[Keyed], what: str) -> None:
    """Do the tasks whose entries the store lacks."""
    new = [task for task in tasks if store(study).lacks(kind, task.key)]
    announce(what, len(tasks), len(new))
    if new:
        for _ in progress(workers(study).run(new), what, total=len(new)):
            pass


def announce(what: str, total: int, new: int) -> None:
    print(f"{what}: {new} to compute, {total - new} already in the store")
