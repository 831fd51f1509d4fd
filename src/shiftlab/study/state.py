"""The state of a study's tasks: what is done, and why the rest is not."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from funcy import group_by

from shiftlab.keys.key import Key, Kind
from shiftlab.store.entries import Store
from shiftlab.store.tasks import Task
from shiftlab.study import outputs
from shiftlab.study.study import Study
from shiftlab.study.tasks import Tasks

NEW = "new"
_PARTS_IN_WORDS = {
    "images": "images (or the code that reads them)",
    "moments": "source statistics",
    "recipe": "network or recipe",
    "spec": "settings",
    "start": "starting weights",
}


class State(NamedTuple):
    what: str  # such as "models" or "tent runs"
    task: Task
    done: bool


def current_tasks(study: Study, method: str | None = None, check_files: bool = True) -> Tasks:
    """The study's tasks, once the store has all that `dvc pull` brought and sweeps have chosen."""
    outputs.restore(study.layout, study.store)
    tasks = Tasks(study, check_files)
    tasks.settle_sweeps(method)
    return tasks


def states(study: Study) -> list[State]:
    """The state of every task of the study. This reads no image and computes nothing."""
    tasks = current_tasks(study)
    return [
        State(what, task, done=bool(study.store.find(task.key)))
        for what, task in _with_their_kinds(tasks)
    ]


def _with_their_kinds(tasks: Tasks) -> Iterator[tuple[str, Task]]:
    """Each task, after the words for its kind of work."""
    for training in tasks.trainings():
        yield "models", training
    for scoring in tasks.scorings():
        yield "clean errors", scoring
    for measuring in tasks.measurings():
        yield "moment files", measuring
    for task in tasks.runs():
        yield f"{task.run.method} runs", task
    for part in tasks.parts():
        yield "sets of images", part


class Reasons:
    """Says why the store lacks a key, from the entry of the same name that is most like it."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._keys_by_name = cache(self._read_keys)

    def differences(self, key: Key) -> list[str]:
        """The parts in which the nearest stored key differs. There are none for new work."""
        namesakes = self._keys_by_name(key.kind).get(key.name, ())
        differences = [key.differences(other) for other in namesakes]
        return min(filter(None, differences), key=len, default=[])

    def _read_keys(self, kind: Kind) -> dict[str, list[Key]]:
        keys = (entry.key for entry in self.store.entries(kind) if entry.key)
        return group_by(lambda key: key.name, keys)


def in_words(differences: Sequence[str]) -> str:
    if not differences:
        return NEW
    return "other " + ", ".join(_PARTS_IN_WORDS.get(part, part) for part in differences)
