"""Hand the tasks that the store lacks to the workers."""

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from shiftlab.errors import ShiftlabError
from shiftlab.files import PACKAGE, file_digest, value_digest, write_json, writing
from shiftlab.progress import progress
from shiftlab.store.code import LIBRARIES, TRAINS, Code, package_files, releases
from shiftlab.store.entries import Key
from shiftlab.store.parts import Part
from shiftlab.store.tasks import Adapting, Failure, Measuring, Scoring, Training, bundle
from shiftlab.store.workers import Workers
from shiftlab.study import footprint, manifests, outputs
from shiftlab.study.keys import Tasks
from shiftlab.study.study import Study

Task = TypeVar("Task", Part, Training, Scoring, Measuring, Adapting)
_DRAWING = ("matplotlib", "pandas", "seaborn")


def begin(study: Study, methods: Iterable[str] = ()) -> Tasks:
    """The study's tasks, with the digests of their images known. Every stage renews the manifests
    that it depends on, so that DVC files it under what it really used even if it is run alone."""
    manifests.require(study)
    outputs.absorb(study.layout)
    tasks, layout = Tasks(study), study.layout
    complete(study, [part for part in tasks.parts() if not study.store.holds(part.key)], "images")
    libraries = {"releases": releases([*LIBRARIES, *_DRAWING]), "code": Code.of(TRAINS).digest}
    if (layout.root / "src/shiftlab").resolve() != PACKAGE:  # so dvc.yaml cannot list its files
        libraries["shiftlab"] = value_digest(list(map(file_digest, package_files())))
    write_json(layout.manifest("libraries"), libraries)
    pixels = {part.key.name: tasks.seen(part)["digest"] for part in tasks.parts()}
    write_json(layout.manifest("pixels"), pixels)
    layers = {model: study.layers_of(model) for model in study.measured_models()}
    write_json(layout.manifest("statistics"), layers)
    for method in methods:
        write_json(layout.method_manifest(method), _method_manifest(tasks, method))
    return tasks


def require(study: Study, keys: Iterable[Key]) -> None:
    """Refuse to go on without the work of an earlier stage."""
    for key in keys:
        if not study.store.path(key).exists():
            raise ShiftlabError(
                f"The {key.kind} of '{key.name}' are missing or outdated. Run `dvc repro`."
            )


def from_scratch() -> bool:
    return os.environ.get("SHIFTLAB_RECOMPUTE") == "1"


def workers(study: Study) -> Workers:
    return Workers.choose(**study.params.compute.model_dump(exclude={"cache_gb"}))


def missing(study: Study, tasks: Iterable[Task], what: str) -> list[Task]:
    distinct = {task.key.digest: task for task in tasks}.values()
    new = [task for task in distinct if from_scratch() or not study.store.holds(task.key)]
    if distinct:  # on stderr, which an executed notebook leaves out, so that it stays the same
        kept = len(distinct) - len(new)
        print(f"{what}: {len(new)} to compute, {kept} already in the store", file=sys.stderr)
    return new


def complete(study: Study, tasks: Sequence[Task], what: str) -> None:
    if new := missing(study, tasks, what):
        for _ in progress(workers(study).run(new), what, total=len(new)):
            pass


def perform(study: Study, runs: Sequence[Adapting], what: str) -> list[Failure]:
    """A run that fails does not stop the others."""
    failures = []
    if runs:
        for run in runs:  # or a worker would take it for done, after SHIFTLAB_RECOMPUTE
            with writing(path := study.store.path(run.key)):
                path.unlink(missing_ok=True)
        bundles, chosen = bundle(runs, study.store), workers(study)
        if chosen.device == "cuda":  # small ones share a GPU
            sizes = (max(footprint.needed(study, task.run) for task in b.runs) for b in bundles)
            bundles = [replace(b, gib=gib) for b, gib in zip(bundles, sizes, strict=True)]
        with progress(None, what, total=len(runs), unit="run") as bar:
            for task, failed in chosen.run(bundles):
                bar.update(len(task.runs))
                failures += failed
    return failures


def _method_manifest(tasks: Tasks, method: str) -> dict[str, Any]:
    """A method's runs and code, so that a change to another method's leaves its stage alone."""
    if not (runs := tasks.runs(method, every_setting=True)):
        return {}
    twins = {task.run.twin.id for task in runs} | {tasks.code_of("source").digest}
    described = [*(f"{task.run.id} {task.numberings}" for task in runs), *twins]
    return {"runs": value_digest(sorted(described)), **tasks.code_of(method).parts}
