"""What in the store no scale of a study needs."""

from collections.abc import Iterator
from pathlib import Path

from shiftlab.study import outputs
from shiftlab.study.check import check
from shiftlab.study.state import Index, states
from shiftlab.study.study import Study


def garbage(study: Study) -> Iterator[tuple[str, Path]]:
    """Files and their kinds. An outdated entry stays until its successor is there, since
    `shiftlab adopt` may yet carry it over."""
    needed: set[str] = set()
    awaited: set[tuple[str, str]] = set()
    unfinished = not study.layout.outputs.is_dir()
    for name in study.params.scales:
        scale = Study(study.params, study.layout.root, name)
        if scale.items:
            check(scale)  # or a slip of the pen would make a scale's work look unwanted
        needed |= {key.digest for key in outputs.keys(scale.layout)}
        for task in states(scale):
            needed.add(task.key.digest)
            if not task.done:
                awaited.add((task.key.kind, task.key.name))
                unfinished |= scale.layout.outputs.is_dir()

    index = Index(study.store)
    spared = {entry.path for entry in index.unkeyed} if unfinished else set()
    for kind, entries in index.entries.items():
        for entry in entries:
            waits = entry.key is not None and (kind, entry.key.name) in awaited
            if not (entry.path.stem in needed or waits or entry.path in spared):
                yield kind, entry.path
    for path in sorted((study.layout.store / "pixels").glob("[!.]*")):
        if path.suffix in (".rows", ".index") and path.stem not in needed:
            yield "pixels", path
