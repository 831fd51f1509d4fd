"""A stage's outputs are copies of entries of the store, which `dvc push` and `dvc pull` carry."""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from shiftlab import tensorfile
from shiftlab.files import keep_folder, writing
from shiftlab.keys.key import Key, Kind
from shiftlab.store.entries import VERSIONS, Entry, Store
from shiftlab.study.layout import Layout


def export(store: Store, keys: Iterable[Key], folder: Path) -> None:
    """Commit the entries of these keys, and make them all that `folder` holds."""
    with writing(folder):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for key in {key.digest: key for key in keys}.values():
            store.commit(key)
            path = store.path(key)
            shutil.copyfile(path, folder / f"{key.kind}.{path.name}")
    keep_folder(folder)


def export_whole(store: Store, key: Key, destination: Path, **more_info: Any) -> None:
    """Write weights or moments as a file for people to use, with `more_info` over their info."""
    entry = store.whole(key)
    arrays, info = entry.read()
    assert entry.key is not None
    version = VERSIONS[key.kind]
    tensorfile.write(destination, key.kind, version, arrays, info | more_info, entry.key.stamp)


def restore(layout: Layout, store: Store) -> None:
    """File what `dvc pull` brought. It must come first: DVC deletes a stage's outputs to run it."""
    for entry in _exported(layout):
        name = entry.path.name.partition(".")[2]
        if not store.has_namesake(entry.kind, name) and entry.is_sound():
            entry.copy_to(store.local, name)
    for entry in _exported_whole(layout):
        if entry.key is None:
            continue
        has_only_cards = all(stored.is_card for stored in store.find(entry.key))
        if has_only_cards and entry.is_sound():
            store.put(entry.key, *entry.read(), commit=False)


def _exported(layout: Layout) -> Iterator[Entry]:
    for kind in VERSIONS:
        for path in layout.outputs.glob(f"entries/*/{kind}.*"):
            yield Entry(path, kind)


def _exported_whole(layout: Layout) -> Iterator[Entry]:
    folders: dict[Kind, Path] = {
        "weights": layout.outputs / "models",
        "moments": layout.outputs / "stats",
    }
    for kind, folder in folders.items():
        for path in sorted(folder.glob("[!.]*.safetensors")):
            yield Entry(path, kind)
