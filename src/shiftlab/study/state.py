"""The state of a study's tasks: what is done, and why the rest is not."""

from typing import NamedTuple, get_args

from funcy import group_values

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
        every = [entry for entries in self.entries.values() for entry in entries]
        self._named = group_values(((e.key.kind, e.key.name), e) for e in every if e.key)
        adopted = {entry.info["adopted"]["from"] for entry in every if "adopted" in entry.info}
        # The entries of shiftlab 0.1 that `shiftlab adopt` has not carried over.
        self.unkeyed = [e for e in every if not e.key and e.path.stem not in adopted]

    def namesakes(self, key: Key) -> list[tuple[Entry, list[str]]]:
        """Other entries made for the same model or run, and the parts in which each differs."""
        pairs = [(e, key.differences(e.key)) for e in self._named[key.kind, key.name]]
        return [(entry, parts) for entry, parts in pairs if parts]

    def predecessor(self, key: Key) -> Entry | None:
        """The newest entry that only other code or libraries made from the same inputs."""
        return next((e for e, parts in self.namesakes(key) if set(parts) <= ADOPTABLE), None)

    def reason(self, key: Key) -> str:
        """Why the store lacks `key`."""
        nearest = min((parts for _, parts in self.namesakes(key)), key=len, default=None)
        return "other " + ", ".join(_WORDS[part] for part in nearest) if nearest else NEW


class State(NamedTuple):
    what: str  # such as "models" or "tent runs"
    key: Key
    done: bool


def states(study: Study) -> list[State]:
    """Of all the tasks of a scale. It reads no image and computes nothing."""
    outputs.absorb(study.layout)
    tasks, models = Tasks(study), study.used_models()
    tasks.settle_sweeps()
    keys = [("models", tasks.training(name).key) for name in models]
    keys += [("clean errors", tasks.scoring(name).key) for name in models]
    keys += [("moment files", tasks.measuring(name).key) for name in study.measured_models()]
    keys += [(f"{task.run.method} runs", task.key) for task in tasks.runs()]
    keys += [("sets of images", part.key) for part in tasks.parts()]
    return [State(what, key, study.store.path(key).exists()) for what, key in keys]
