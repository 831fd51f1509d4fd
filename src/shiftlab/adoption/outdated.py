"""The stored work that other code or libraries made, and what `adopt` finds of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from shiftlab.adoption.makers import MOMENTS, WEIGHTS
from shiftlab.keys.key import Key, Kind, Maker
from shiftlab.store.entries import Entry
from shiftlab.study.study import Study

_WORK: dict[Kind, str] = {"weights": WEIGHTS, "moments": MOMENTS, "score": "source"}


@dataclass(frozen=True)
class Finding:
    """How much of one kind of work was adopted, and how much refused."""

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
        outcomes = [f"{count:,} {verb}" for verb, count in counts.items() if count]
        return f"{self.what}: {' and '.join(outcomes) or 'identical'}, after {self.evidence}"


@dataclass(frozen=True, eq=False)
class Outdated:
    """An entry that other code or libraries made."""

    work: str
    entry: Entry
    key: Key  # under which it was made


def title(work: str) -> str:
    return work if work in (WEIGHTS, MOMENTS) else f"{work} runs"


def outdated(study: Study, today: Mapping[str, Maker]) -> list[Outdated]:
    """The scale's entries that have no successor. It needs no data, and computes nothing."""
    by_digest = {}
    for entry in _entries_of_the_scale(study):
        work = entry.info["run"]["method"] if entry.kind == "run" else _WORK[entry.kind]
        assert entry.key is not None
        if work in today and not study.store.find(entry.key.made_by(today[work])):
            by_digest[entry.key.digest] = Outdated(work, entry, entry.key)
    return list(by_digest.values())


def names_of_work(study: Study) -> set[str]:
    """The names under which the study's models and runs are filed."""
    names = set(study.used_models())
    for run in study.all_runs(every_setting=True):
        names.update([run.id, run.source_run.id])
    return names


def _entries_of_the_scale(study: Study) -> Iterator[Entry]:
    """All that the scale has committed, and whatever else bears the name of some of its work."""
    store = study.store
    names = names_of_work(study)
    for kind in ("weights", "score", "moments", "run"):
        for entry in store.entries(kind):
            committed = store.committed in entry.path.parents
            if entry.key and (committed or entry.key.name in names):
                yield entry
