"""The disk space that a study needs. A certain lack refuses it, and a likely one only warns."""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from shiftlab.study import footprint
from shiftlab.study.study import Study
from shiftlab.study.wanted import wanted

BYTES_FOR_AN_IMAGE = 8  # its prediction, in the store, the results and DVC's cache
_IN_DOWNLOADS = "SHIFTLAB_DATA"
_IN_STORE = "SHIFTLAB_STORE"
_IN_STUDY = "the study's folder"


@dataclass(frozen=True)
class Demand:
    """Bytes that have yet to be written below a folder."""

    place: str  # as the user would move it
    folder: Path
    likely: int
    certain: int = 0


def total(study: Study) -> int:
    """All that the study fills in the end, the user's own copies included."""
    runs = study.all_runs()
    models = study.used_models()
    data = sum(map(study.data.disk_bytes, study.used_datasets()))
    downloaded = sum(map(study.models.download_bytes, models))
    # The weights lie in the store, in the workspace and in DVC's cache.
    weights = 3 * sum(map(study.models.weights_bytes, models))
    predictions = BYTES_FOR_AN_IMAGE * study.images_of(runs)
    return data + downloaded + weights + predictions + footprint.cache_bytes(study, runs)


def obstacles(study: Study) -> Iterator[str]:
    for free, demands in _by_disk(_downloads(study)):
        if (size := max(demand.certain for demand in demands)) > free:
            yield _lack(demands, free, f"a download takes {size / 1e9:.1f} GB")


def warnings(study: Study) -> Iterator[str]:
    for free, demands in _by_disk([*_downloads(study), *_work(study)]):
        if (size := sum(demand.likely for demand in demands)) > free:
            yield _lack(demands, free, f"the study may need about {size / 1e9:.1f} GB more")


def _downloads(study: Study) -> Iterator[Demand]:
    files = wanted(study)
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
    pixels = max(footprint.cache_bytes(study, runs) - cached, 0)
    yield Demand(_IN_STORE, layout.store, weights + pixels)
    yield Demand(_IN_STUDY, layout.root, 2 * weights + BYTES_FOR_AN_IMAGE * study.images_of(runs))


def _by_disk(demands: Iterable[Demand]) -> list[tuple[int, list[Demand]]]:
    """The free bytes of each disk, with the demands on it."""
    disks: dict[int, tuple[int, list[Demand]]] = {}
    for demand in demands:
        existing = next(path for path in (demand.folder, *demand.folder.parents) if path.exists())
        free = shutil.disk_usage(existing).free
        disks.setdefault(existing.stat().st_dev, (free, []))[1].append(demand)
    return list(disks.values())


def _lack(demands: list[Demand], free: int, need: str) -> str:
    largest = max(demands, key=lambda demand: demand.likely)
    return (
        f"The disk of {largest.folder} has {free / 1e9:.1f} GB free, and {need}. Free some, "
        f"select fewer `tables`, or move {largest.place} to a larger disk."
    )
