"""How a study's work stands against the store: what is done, and why the rest is not."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

from shiftlab.store.entries import Entry, Key, Kind, Store
from shiftlab.study import outputs
from shiftlab.study.study import Study
from shiftlab.study.work import Work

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

    def predecessor(self, key: Key, moments: Collection[str] = ()) -> Entry | None:
        """The newest entry that only other code or libraries made from the same inputs, or from
        other source statistics whose digest is among `moments`."""
        for entry, parts in self.namesakes(key):
            alike = entry.key is not None and entry.key.parts.get("moments") in moments
            if set(parts) <= ADOPTABLE | ({"moments"} if alike else set()):
                return entry
        return None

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
class Piece:
    """One piece of a study's work."""

    what: str  # such as "models" or "tent runs"
    key: Key
    done: bool


def pieces(study: Study) -> list[Piece]:
    """All the work of a scale. It reads no image and computes nothing."""
    outputs.absorb(study.layout)
    work, models = Work(study, look_only=True), study.models_of(study.items)
    work.decide(work.trials())
    keys = [("models", task.key) for task in work.trainings(models)]
    keys += [("clean errors", task.key) for task in work.scorings(models)]
    keys += [("moment files", task.key) for task in work.measurings(study.stats_of(study.items))]
    keys += [(f"{job.run.method} runs", job.key) for job in work.jobs()]
    keys += [("sets of images", part.key) for part in work.parts]
    return [Piece(what, key, study.store.path(key).exists()) for what, key in keys]
