"""The state of a study's tasks: what is done, and why the rest is not."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from funcy import group_by

from shiftlab.store.entries import Key, Kind, Store
from shiftlab.store.parts import Part
from shiftlab.store.tasks import Adapting, Measuring, Scoring, Training
from shiftlab.study import outputs
from shiftlab.study.keys import Tasks
from shiftlab.study.study import Study

Task = Part | Training | Scoring | Measuring | Adapting

NEW = "new"
_WORDS = {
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
    """Of all the tasks of a scale. It reads no image and computes nothing."""
    tasks = current_tasks(study)
    return [State(what, task, bool(study.store.find(task.key))) for what, task in named(tasks)]


def named(tasks: Tasks) -> Iterator[tuple[str, Task]]:
    """Each task, after the words for its kind of work."""
    study = tasks.study
    for model in study.used_models():
        yield "models", tasks.training(model)
    for model in study.used_models():
        if study.models.spec(model).source in study.used_datasets():
            yield "clean errors", tasks.scoring(model)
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
        self._by_name = cache(self._read_keys)

    def __call__(self, key: Key) -> str:
        differences = (
            key.differences(other) for other in self._by_name(key.kind).get(key.name, ())
        )
        nearest = min(filter(None, differences), key=len, default=None)
        if nearest is None:
            return NEW
        return "other " + ", ".join(_WORDS.get(part, part) for part in nearest)

    def _read_keys(self, kind: Kind) -> dict[str, list[Key]]:
        keys = (entry.key for entry in self.store.entries(kind) if entry.key)
        return group_by(lambda key: key.name, keys)
