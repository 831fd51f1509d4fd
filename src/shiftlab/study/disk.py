"""The disk space that a study needs. A certain lack refuses it, and a likely one only warns."""

import shutil
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from shiftlab.engine.spec import Read, Run
from shiftlab.study import memory
from shiftlab.study.study import Study
from shiftlab.study.wanted import Wanted
from shiftlab.workers import devices
from shiftlab.workers.settings import SMALL_ON_A_GPU, cpu_workers

BYTES_FOR_AN_IMAGE = 8  # its prediction, in the store, the results and DVC's cache
LARGEST_IMAGE = 224 * 224 * 3  # bytes, as cached
_IN_DOWNLOADS = "SHIFTLAB_DATA"
_IN_STORE = "SHIFTLAB_STORE"
_IN_STUDY = "the study's folder"

_CachedImages = tuple[Read, int | None]  # a test split under one corruption, and how many of it


@dataclass(frozen=True)
class Demand:
    """Bytes that have yet to be written below a folder."""

    place: str  # as the user would move it
    folder: Path
    likely: int
    certain: int = 0


@dataclass
class _Disk:
    free: int
    demands: list[Demand] = field(default_factory=list)

    def lack(self, need: str) -> str:
        largest = max(self.demands, key=lambda demand: demand.likely)
        return (
            f"The disk of {largest.folder} has {self.free / 1e9:.1f} GB free, and {need}. Free "
            f"some, select fewer `tables`, or move {largest.place} to a larger disk."
        )


def total(study: Study) -> int:
    """All that the study fills in the end, the user's own copies included."""
    runs = study.all_runs()
    models = study.used_models()
    data = sum(map(study.data.disk_bytes, study.used_datasets()))
    downloaded = sum(map(study.models.download_bytes, models))
    # The weights lie in the store, in the workspace and in DVC's cache.
    weights = 3 * sum(map(study.models.weights_bytes, models))
    predictions = BYTES_FOR_AN_IMAGE * study.images_of(runs)
    return data + downloaded + weights + predictions + cache_bytes(study, runs)


def obstacles(study: Study, files: Wanted) -> Iterator[str]:
    for disk in _by_disk(_downloads(study, files)):
        size = max(demand.certain for demand in disk.demands)
        if size > disk.free:
            yield disk.lack(f"a download takes {size / 1e9:.1f} GB")


def warnings(study: Study, files: Wanted) -> Iterator[str]:
    for disk in _by_disk([*_downloads(study, files), *_work(study)]):
        size = sum(demand.likely for demand in disk.demands)
        if size > disk.free:
            yield disk.lack(f"the study may need about {size / 1e9:.1f} GB more")


def cache_bytes(study: Study, runs: Collection[Run]) -> int:
    """What the decoded targets take: up to the cache's capacity, or what the workers hold open."""
    sizes: dict[_CachedImages, int] = {}
    streams: set[frozenset[_CachedImages]] = set()
    for model, stream in dict.fromkeys((run.model, run.stream) for run in runs):
        bytes_an_image = min(3 * study.models.spec(model).size ** 2, LARGEST_IMAGE)
        for read in stream.passes:
            data, _, _ = read
            images = stream.images or study.data.count(data) or 0
            known = sizes.get((read, stream.images), 0)
            sizes[read, stream.images] = max(known, images * bytes_an_image)
        streams.add(frozenset((read, stream.images) for read in stream.passes))

    def size_of(sets: Iterable[_CachedImages]) -> int:
        return sum(sizes[images] for images in sets)

    within_capacity = int(min(size_of(sizes), study.params.compute.cache_gb * 1e9))
    if size_of(sizes) == within_capacity:
        return within_capacity
    largest = sorted(streams, key=size_of, reverse=True)
    held_open = frozenset().union(*largest[: _streams_held_open(study, runs)])
    return max(within_capacity, size_of(held_open))


def _streams_held_open(study: Study, runs: Iterable[Run]) -> int:
    compute = study.params.compute
    gpus = 0 if compute.device == "cpu" else devices.gpu_count()
    if not gpus:
        return compute.workers or cpu_workers(compute.threads)
    all_are_large = all(memory.is_large(study, run) for run in runs)
    usual_workers = gpus if all_are_large else gpus * SMALL_ON_A_GPU
    return 2 * (compute.workers or usual_workers)  # on a GPU, each has its next stream ready


def _downloads(study: Study, files: Wanted) -> Iterator[Demand]:
    folder = study.layout.downloads
    for name in files.data:
        certain, likely = study.data.provider(name).bytes_to_fetch()
        yield Demand(_IN_DOWNLOADS, folder, likely, certain)
    for name in files.models:
        if not study.models.present(name):
            yield Demand(_IN_DOWNLOADS, folder, study.models.download_bytes(name))


def _work(study: Study) -> Iterator[Demand]:
    layout = study.layout
    runs = study.all_runs()
    unmade = [name for name in study.used_models() if not layout.weights(name).exists()]
    weights = sum(map(study.models.weights_bytes, unmade))
    cached = sum(file.stat().st_size for file in layout.store.glob("pixels/*.rows"))
    pixels = max(cache_bytes(study, runs) - cached, 0)
    yield Demand(_IN_STORE, layout.store, weights + pixels)
    yield Demand(_IN_STUDY, layout.root, 2 * weights + BYTES_FOR_AN_IMAGE * study.images_of(runs))


def _by_disk(demands: Iterable[Demand]) -> list[_Disk]:
    disks: dict[int, _Disk] = {}
    for demand in demands:
        existing = next(path for path in (demand.folder, *demand.folder.parents) if path.exists())
        device = existing.stat().st_dev
        if device not in disks:
            disks[device] = _Disk(shutil.disk_usage(existing).free)
        disks[device].demands.append(demand)
    return list(disks.values())
