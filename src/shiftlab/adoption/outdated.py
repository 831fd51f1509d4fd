"""The stored work that other code or libraries made, and what `adopt` finds of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from shiftlab.adoption.makers import MOMENTS, WEIGHTS
from shiftlab.store.entries import Entry, Key, Kind
from shiftlab.store.ledger import Maker
from shiftlab.study.study import Study

_WORK: dict[Kind, str] = {"weights": WEIGHTS, "moments": MOMENTS, "score": "source"}


@dataclass(frozen=True)
class Finding:
    work: str  # a method's name, or WEIGHTS or MOMENTS
    evidence: str  # such as "12 probes, against commit 0393d24"
    adopted: int = 0
    refused: int = 0
    difference: str = ""  # the first that was found

    @property
    def what(self) -> str:
        return title(self.work)

    def __str__(self) -> str:
        counts = {"adopted": self.adopted, "refused": self.refused}
        said = [f"{count:,} {verb}" for verb, count in counts.items() if count]
        return f"{self.what}: {' and '.join(said) or 'identical'}, after {self.evidence}"


@dataclass(frozen=True)
class Outdated:
    work: str
    entry: Entry
    key: Key  # under which it was made


def title(work: str) -> str:
    return work if work in (WEIGHTS, MOMENTS) else f"{work} runs"


def outdated(study: Study, today: Mapping[str, Maker]) -> list[Outdated]:
    """The scale's entries that have no successor. It needs no data, and computes nothing."""
    found = {}
    for entry in _entries_of_the_scale(study):
        work = entry.info["run"]["method"] if entry.kind == "run" else _WORK[entry.kind]
        assert entry.key is not None
        if work in today and not study.store.find(entry.key.made_by(today[work])):
            found[entry.key.digest] = Outdated(work, entry, entry.key)
    return list(found.values())


def _entries_of_the_scale(study: Study) -> Iterator[Entry]:
    """All that it has committed, and whatever else bears the name of one of its models or runs."""
    store = study.store
    runs = study.all_runs(every_setting=True)
    names = {*study.used_models(), *(each.id for run in runs for each in (run, run.twin))}
    for kind in ("weights", "score", "moments", "run"):
        for entry in store.entries(kind):
            committed = store.committed in entry.path.parents
            if entry.key and (committed or entry.key.name in names):
                yield entry
