"""Hand the tasks that the store lacks to the workers."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from shiftlab.engine.spec import Run
from shiftlab.errors import ShiftlabError
from shiftlab.files import PACKAGE, file_digest, value_digest, write_json
from shiftlab.progress import progress
from shiftlab.store.code import DECISIVE, DECODERS, TRAINS, Code, package_files, releases
from shiftlab.store.parts import Part
from shiftlab.store.tasks import Adapting, Bundle, Failure, Measuring, Scoring, Training, bundle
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
    outputs.restore(study.layout, study.store)
    tasks = read_images(study)
    layout = study.layout
    libraries = {
        "releases": releases([*DECISIVE, *DECODERS, *_DRAWING]),
        "code": Code.of(TRAINS).digest,
    }
    if (layout.root / "src/shiftlab").resolve() != PACKAGE:  # so dvc.yaml cannot list its files
        libraries["shiftlab"] = value_digest(list(map(file_digest, package_files())))
    write_json(layout.manifest("libraries"), libraries)
    pixels = {part.key.name: tasks.image_info(part).digest for part in tasks.parts()}
    write_json(layout.manifest("pixels"), pixels)
    layers = {model: study.layers_of(model) for model in study.measured_models()}
    write_json(layout.manifest("statistics"), layers)
    for method in methods:
        write_json(layout.method_manifest(method), _method_manifest(tasks, method))
    return tasks


def read_images(study: Study, again: bool = False) -> Tasks:
    """Take the digests that the store lacks, or all of them `again`, and return the tasks."""
    tasks = Tasks(study, check_files=False)
    # The key of generated images holds the digest of the clean ones, so these come first.
    for generated in (False, True):
        parts = [part for part in tasks.parts() if bool(part.clean) == generated]
        if unread := [part for part in parts if again or not tasks.image_info(part).class_names]:
            _run(study, unread, "images")
            tasks = Tasks(study, check_files=False)
    return tasks


def workers(study: Study) -> Workers:
    compute = study.params.compute
    return Workers.choose(
        compute.device, compute.workers, compute.threads, compute.ray, compute.deterministic
    )


def missing(study: Study, tasks: Iterable[Task], what: str) -> list[Task]:
    distinct = {task.key.digest: task for task in tasks}.values()
    new = [task for task in distinct if study.store.recompute or not study.store.knows(task.key)]
    if distinct:  # on stderr, which an executed notebook leaves out, so that it stays the same
        kept = len(distinct) - len(new)
        print(f"{what}: {len(new)} to compute, {kept} already in the store", file=sys.stderr)
    return new


def complete(tasks: Tasks, wanted: Iterable[Task], what: str) -> None:
    new = missing(tasks.study, wanted, what)
    supply(tasks, new)
    _run(tasks.study, new, what)


def perform(tasks: Tasks, runs: Sequence[Adapting], what: str) -> list[Failure]:
    """A run that fails does not stop the others."""
    if not runs:
        return []
    study = tasks.study
    supply(tasks, runs)
    bundles = bundle(runs, study.store)
    chosen = workers(study)
    if chosen.device == "cuda":
        timed = study.timed_runs()
        bundles = [_placed(study, each, chosen, timed) for each in bundles]
    failures = []
    with progress(None, what, total=len(runs), unit="run") as bar:
        for task, failed in chosen.run(bundles):
            bar.update(len(task.runs))
            failures += failed
    return failures


def _placed(study: Study, work: Bundle, chosen: Workers, timed: set[Run]) -> Bundle:
    """Small runs share a GPU, unless a table shows their seconds."""
    runs = [task.run for task in work.runs]
    if timed.isdisjoint(runs):
        work = replace(work, gib=max(footprint.needed(study, run) for run in runs))
    return replace(work, shared=chosen.share_a_gpu(work))


def supply(tasks: Tasks, readers: Iterable[Task]) -> None:
    """Make what these tasks read, where the store has only its committed digest or card."""
    parts: list[Part] = []
    models: list[str] = []
    measured: list[tuple[str, int | None]] = []
    for reader in readers:
        match reader:
            case Training(train=Part() as train):
                parts.append(train)
            case Scoring():
                parts.append(reader.test)
                models.append(reader.weights.name)
            case Measuring():
                parts.append(reader.train)
                models.append(reader.weights.name)
            case Adapting():
                parts += reader.parts
                models.append(reader.weights.name)
                if reader.stats:
                    measured.append((reader.stats.name, reader.run.stats_images))
    store = tasks.store
    unchecked = [part for part in dict.fromkeys(parts) if not store.find(part.key, store.local)]
    _run(tasks.study, unchecked, "images")
    make_whole(tasks, [tasks.training(model) for model in dict.fromkeys(models)], "models")
    make_whole(tasks, [tasks.measuring(*each) for each in dict.fromkeys(measured)], "moment files")


def make_whole(tasks: Tasks, known: Sequence[Training | Measuring], what: str) -> None:
    """Compute again those of which the store has only a card."""
    store = tasks.store
    carded: list[Any] = [task for task in known if not store.holds(task.key)]
    for task in carded:
        if not store.knows(task.key):
            raise ShiftlabError(
                f"The {task.key.kind} of '{task.key.name}' are missing or outdated. "
                "Run `dvc repro`."
            )
    if carded:
        supply(tasks, carded)
        _run(tasks.study, carded, what)
    for task in known:
        first, *others = (entry for entry in store.find(task.key) if entry.key)
        if any(other.info["digest"] != first.info["digest"] for other in others):
            raise ShiftlabError(
                f"This machine has other weights of '{task.key.name}' than the committed results "
                "were computed with. Get those with `dvc pull`, or name their `trained` file. To "
                f"compute the results again with yours, delete {first.path}."
            )


def _run(study: Study, tasks: Sequence[Task], what: str) -> None:
    if tasks:
        for _ in progress(workers(study).run(tasks), what, total=len(tasks)):
            pass


def _method_manifest(tasks: Tasks, method: str) -> dict[str, Any]:
    """A method's runs and code, so that a change to another method's leaves its stage alone."""
    if not (runs := tasks.runs(method, every_setting=True)):
        return {}
    twins = {task.run.twin.id for task in runs} | {tasks.code_of("source").digest}
    described = [*(f"{task.run.id} {task.numberings}" for task in runs), *twins]
    return {"runs": value_digest(sorted(described)), **tasks.code_of(method).parts}
