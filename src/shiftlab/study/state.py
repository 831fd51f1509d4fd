"""The state of a study's tasks: what is done, and why the rest is not."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

from shiftlab.store.entries import Entry, Key, Kind, Store
from shiftlab.study import outputs
from shiftlab.study.keys import Tasks
from shiftlab.study.study import Study

ADOPTABLE = {"code", "libraries"}  # the parts of a key that `shiftlab adopt` can bridge
NEW = "new"
_WORDS = {
    "code": "code",
    "images": "images (or the code that reads them)",
    "libraries": "libraries",
    "moments": "source statistics",
    "recipe": "network or recipe",
    "spec": "settings",
    "start": "starting weights",
    "weights": "weights",
}


class Index:
    """The headers of all that a store holds."""

    def __init__(self, store: Store) -> None:
        self.entries = {kind: list(store.entries(kind)) for kind in get_args(Kind)}
        self._named: dict[tuple[str, str], list[Entry]] = defaultdict(list)
        for entry in (entry for entries in self.entries.values() for entry in entries):
            if entry.key:
                self._named[entry.key.kind, entry.key.name].append(entry)

    def namesakes(self, key: Key) -> list[tuple[Entry, list[str]]]:
        """Other entries made for the same model or run, and the parts in which each differs."""
        pairs = [(e, key.differences(e.key)) for e in self._named[key.kind, key.name] if e.key]
        return [(entry, parts) for entry, parts in pairs if parts]

    def predecessor(self, key: Key) -> Entry | None:
        """The newest entry that only other code or libraries made from the same inputs."""
        return next((e for e, parts in self.namesakes(key) if set(parts) <= ADOPTABLE), None)

    def reason(self, key: Key) -> str:
        """Why the store lacks `key`."""
        nearest = min((parts for _, parts in self.namesakes(key)), key=len, default=None)
        return "other " + ", ".join(_WORDS[part] for part in nearest) if nearest else NEW

    @cached_property
    def unkeyed(self) -> list[Entry]:
        """The entries of shiftlab 0.1 that `shiftlab adopt` has not carried over."""
        every = [entry for entries in self.entries.values() for entry in entries]
        adopted = {entry.info["adopted"]["from"] for entry in every if "adopted" in entry.info}
        return [entry for entry in every if not entry.key and entry.path.stem not in adopted]


@dataclass(frozen=True)
class State:
    what: str  # such as "models" or "tent runs"
    key: Key
    done: bool


def states(study: Study) -> list[State]:
    """Of all the tasks of a scale. It reads no image and computes nothing."""
    outputs.absorb(study.layout)
    tasks, models = Tasks(study), study.models_of(study.items)
    tasks.settle_sweeps()
    keys = [("models", tasks.training(name).key) for name in models]
    keys += [("clean errors", tasks.scoring(name).key) for name in models]
    keys += [("moment files", tasks.measuring(name).key) for name in study.stats_of(study.items)]
    keys += [(f"{task.run.method} runs", task.key) for task in tasks.runs()]
    keys += [("sets of images", part.key) for part in tasks.parts()]
    return [State(what, key, study.store.path(key).exists()) for what, key in keys]
