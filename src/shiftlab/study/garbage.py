"""What in the store no scale of a study needs."""

from collections.abc import Iterator
from pathlib import Path

from shiftlab.store.entries import VERSIONS, Entry, Key
from shiftlab.store.parts import labels_key
from shiftlab.study import released
from shiftlab.study.check import check
from shiftlab.study.state import states
from shiftlab.study.study import Study


def garbage(study: Study) -> Iterator[tuple[str, Path]]:
    """Files of this machine's store, and their kinds. An outdated entry stays until its successor
    is there, since `shiftlab adopt` may yet carry it over."""
    store = study.store
    needed: set[Path] = set()
    pixels: set[str] = set()
    awaited: set[tuple[str, str]] = set()
    unfinished = not study.layout.outputs.is_dir()
    for name in study.params.scales:
        scale = Study(study.params, study.layout.root, name)
        if scale.items:
            check(scale)  # or a slip of the pen would make a scale's work look unwanted
        for _, task, done in states(scale):
            needed.update(entry.path for entry in store.find(task.key))
            pixels.add(task.key.digest)
            if not done:
                awaited.add((task.key.kind, task.key.name))
                unfinished |= scale.layout.outputs.is_dir()

    for kind in VERSIONS:
        if kind == "labels":
            continue
        for entry in store.entries(kind, store.local):
            if entry.path in needed or (entry.key and (kind, entry.key.name) in awaited):
                needed.update(each.path for key in _labels(entry) for each in store.find(key))
            else:
                yield kind, entry.path
    for entry in store.entries("labels", store.local):
        if entry.path not in needed:
            yield "labels", entry.path
    if not unfinished:  # until then, `shiftlab adopt` may need them
        for kind in VERSIONS:
            yield from ((kind, entry.path) for entry in released.entries(study, kind))
    for path in sorted((store.local / "pixels").glob("[!.]*")):
        if path.suffix in (".rows", ".index") and path.stem not in pixels:
            yield "pixels", path


def superseded(study: Study) -> Iterator[tuple[str, Path]]:
    """Committed entries that other code made, where today's has made or adopted another."""
    store = study.store
    for _, task, _ in states(study) if store.committed else ():
        current = {entry.path for entry in store.find(task.key, store.committed)}
        for entry in store.by_any_maker(task.key, store.committed) if current else ():
            if entry.path not in current:
                yield entry.kind, entry.path


def _labels(entry: Entry) -> list[Key]:
    digests = (
        [entry.info["labels"]] if entry.kind == "images" else entry.info.get("label_digests", [])
    )
    return list(map(labels_key, digests))
