"""Hand the tasks that the store lacks to the workers."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from shiftlab.engine.spec import Run
from shiftlab.errors import ShiftlabError
from shiftlab.progress import progress
from shiftlab.stages import dependencies
from shiftlab.store.parts import Part
from shiftlab.store.tasks import (
    Adapting,
    Bundle,
    Failure,
    Measuring,
    Scoring,
    Task,
    Training,
    bundle,
)
from shiftlab.study import manifests, memory, outputs
from shiftlab.study.study import Study
from shiftlab.study.tasks import Tasks
from shiftlab.workers import pool
from shiftlab.workers.settings import Workers

SomeTask = TypeVar("SomeTask", bound=Task)


def begin(study: Study, methods: Iterable[str] = ()) -> Tasks:
    """The study's tasks, with the digests of their images known. Every stage renews the files that
    it depends on, so that DVC files it under what it really used even if it is run alone."""
    manifests.require(study)
    outputs.restore(study.layout, study.store)
    tasks = read_images(study)
    dependencies.write(tasks, methods)
    return tasks


def read_images(study: Study, again: bool = False) -> Tasks:
    """Take the digests that the store lacks, or all of them `again`, and return the tasks."""
    tasks = Tasks(study, check_files=False)
    # The key of generated images holds the digest of the clean ones, so these come first.
    for generated in (False, True):
        parts = [part for part in tasks.parts() if bool(part.clean_digest) == generated]
        unread = [part for part in parts if again or not tasks.image_info(part).class_names]
        if unread:
            _run(study, unread, "images")
            tasks = Tasks(study, check_files=False)
    return tasks


def workers(study: Study) -> Workers:
    compute = study.params.compute
    return Workers.choose(
        compute.device, compute.workers, compute.threads, compute.ray, compute.deterministic
    )


def missing(study: Study, tasks: Iterable[SomeTask], what: str) -> list[SomeTask]:
    """The tasks that are still to be computed. It says how many they are."""
    distinct = {task.key.digest: task for task in tasks}.values()
    new = [task for task in distinct if study.store.recompute or not study.store.knows(task.key)]
    if distinct:  # on stderr, which an executed notebook leaves out, so that it stays the same
        kept = len(distinct) - len(new)
        print(f"{what}: {len(new)} to compute, {kept} already in the store", file=sys.stderr)
    return new


def complete(tasks: Tasks, wanted: Iterable[Task], what: str) -> None:
    """Compute the wanted tasks that the store lacks."""
    new = missing(tasks.study, wanted, what)
    supply(tasks, new)
    _run(tasks.study, new, what)


def perform(tasks: Tasks, runs: Sequence[Adapting], what: str) -> list[Failure]:
    """Compute these runs. One that fails does not stop the others, and is returned."""
    if not runs:
        return []
    study = tasks.study
    supply(tasks, runs)
    bundles = bundle(runs, study.store)
    chosen = workers(study)
    if chosen.device == "cuda":
        timed = study.timed_runs()
        bundles = [_placed_on_gpu(study, each, chosen, timed) for each in bundles]
    failures = []
    with progress(None, what, total=len(runs), unit="run") as bar:
        for finished, failed in pool.run(bundles, chosen):
            bar.update(len(finished.runs))
            failures += failed
    return failures


def supply(tasks: Tasks, readers: Iterable[Task]) -> None:
    """Make what these tasks read, where the store has only its committed digest or card."""
    parts: list[Part] = []
    models: list[str] = []
    measurings: list[Measuring] = []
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
            case Adapting(run=run):
                parts += reader.parts
                models.append(run.model)
                if reader.stats:
                    measurings.append(tasks.measuring(run.model, run.stats_images))
    store = tasks.store
    unchecked = [part for part in dict.fromkeys(parts) if not store.find(part.key, store.local)]
    _run(tasks.study, unchecked, "images")
    make_whole(tasks, map(tasks.training, models), "models")
    make_whole(tasks, measurings, "moment files")


def make_whole(tasks: Tasks, finished: Iterable[Training | Measuring], what: str) -> None:
    """Compute again the finished tasks of which the store has only a card."""
    store = tasks.store
    distinct = {task.key.digest: task for task in finished}.values()
    only_cards = [task for task in distinct if not store.holds(task.key)]
    for task in only_cards:
        if not store.knows(task.key):
            raise ShiftlabError(
                f"The {task.key.kind} of '{task.key.name}' are missing or outdated. "
                "Run `dvc repro`."
            )
    if only_cards:
        supply(tasks, only_cards)
        _run(tasks.study, only_cards, what)
    for task in distinct:
        first, *others = (entry for entry in store.find(task.key) if entry.key)
        if any(other.info["digest"] != first.info["digest"] for other in others):
            raise ShiftlabError(
                f"This machine has other weights of '{task.key.name}' than the committed results "
                "were computed with. Get those with `dvc pull`, or name their `trained` file. To "
                f"compute the results again with yours, delete {first.path}."
            )


def _placed_on_gpu(study: Study, work: Bundle, chosen: Workers, timed: set[Run]) -> Bundle:
    """Small runs share a GPU, unless a table shows their seconds."""
    runs = [task.run for task in work.runs]
    if timed.isdisjoint(runs):
        work = replace(work, gib=max(memory.needed(study, run) for run in runs))
    return replace(work, shared=chosen.share_a_gpu(work))


def _run(study: Study, tasks: Sequence[Task], what: str) -> None:
    if tasks:
        for _ in progress(pool.run(tasks, workers(study)), what, total=len(tasks)):
            pass
