"""What in the store no scale of a study needs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from shiftlab.keys.key import Key
from shiftlab.store.entries import VERSIONS, Entry
from shiftlab.store.parts import labels_key
from shiftlab.study import released
from shiftlab.study.state import states
from shiftlab.study.study import Study


class Garbage(NamedTuple):
    kind: str  # of an entry, or "pixels"
    path: Path


@dataclass
class _InUse:
    """What the scales of a study have a use for."""

    paths: set[Path] = field(default_factory=set)
    key_digests: set[str] = field(default_factory=set)
    awaited: set[tuple[str, str]] = field(default_factory=set)  # each kind and name not yet done
    is_unfinished: bool = False  # whether a scale was begun, and is not done

    def covers(self, entry: Entry) -> bool:
        """An outdated entry stays until its successor is there, since it may yet be adopted."""
        if entry.path in self.paths:
            return True
        return entry.key is not None and (entry.kind, entry.key.name) in self.awaited


def garbage(study: Study) -> Iterator[Garbage]:
    """The files of this machine's store that no scale needs."""
    store = study.store
    in_use = _in_use(study)
    labels: set[Path] = set()
    for kind in sorted(VERSIONS.keys() - {"labels"}):
        for entry in store.entries(kind, store.local):
            if in_use.covers(entry):
                labels.update(each.path for key in _labels(entry) for each in store.find(key))
            else:
                yield Garbage(kind, entry.path)
    for entry in store.entries("labels", store.local):
        if entry.path not in labels:
            yield Garbage("labels", entry.path)
    if not in_use.is_unfinished:  # until then, `shiftlab adopt` may need them
        for kind in VERSIONS:
            yield from (Garbage(kind, entry.path) for entry in released.entries(study, kind))
    for path in sorted((store.local / "pixels").glob("[!.]*")):
        if path.suffix in (".rows", ".index") and path.stem not in in_use.key_digests:
            yield Garbage("pixels", path)


def superseded(study: Study) -> Iterator[Garbage]:
    """Committed entries that other code made, where today's has made or adopted another."""
    store = study.store
    if not store.committed:
        return
    for _, task, _ in states(study):
        current = store.find(task.key, store.committed)
        if current:
            for entry in store.by_any_maker(task.key, store.committed):
                if entry not in current:
                    yield Garbage(entry.kind, entry.path)


def _in_use(study: Study) -> _InUse:
    in_use = _InUse(is_unfinished=not study.layout.outputs.is_dir())
    for name in study.params.scales:
        scale = Study.of(study.params, study.layout.root, name)
        if scale.items:
            scale.check()  # or a slip of the pen would make a scale's work look unwanted
        for _, task, done in states(scale):
            in_use.paths.update(entry.path for entry in study.store.find(task.key))
            in_use.key_digests.add(task.key.digest)
            if not done:
                in_use.awaited.add((task.key.kind, task.key.name))
                in_use.is_unfinished |= scale.layout.outputs.is_dir()
    return in_use


def _labels(entry: Entry) -> list[Key]:
    """The keys of the labels that the entry refers to."""
    if entry.kind == "images":
        return [labels_key(entry.info["labels"])]
    return [labels_key(digest) for digest in entry.info.get("label_digests", [])]
