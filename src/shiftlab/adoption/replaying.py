"""Adopt by computing a sample of the stored work again, where the earlier code cannot be run.

Only the kind of machine that did the work gives the same bytes.
"""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from shiftlab.adoption.fingerprints import MAY_DIFFER
from shiftlab.adoption.makers import WEIGHTS
from shiftlab.adoption.outdated import Finding, title
from shiftlab.keys import ledger
from shiftlab.keys.key import Key, Maker
from shiftlab.keys.ledger import Adoption
from shiftlab.models.weights.card import HistoryPoint
from shiftlab.report.words import counted
from shiftlab.stages import compute
from shiftlab.store.entries import Entry, Store
from shiftlab.store.tasks import Adapting, Training
from shiftlab.study import released
from shiftlab.study.study import Study
from shiftlab.study.tasks import Tasks
from shiftlab.workers import computing, pool

STRETCHES = 2  # of a training's 50, which are run again
_NOT_COMPUTED = {*MAY_DIFFER, "converted", "run"}


class Pair(NamedTuple):
    task: Adapting
    earlier: Entry  # what other code made of it


@dataclass(frozen=True)
class _Start:
    """The start of a training, which returns its history."""

    training: Training

    def __call__(self, device: torch.device) -> list[HistoryPoint]:
        with tempfile.TemporaryDirectory() as folder:
            return computing.classifier_of(
                self.training, device, Path(folder, "resume"), STRETCHES
            ).card["history"]


def weights(study: Study) -> Iterator[Finding]:
    """Adopt trained weights. The start of a training vouches for other libraries, or for a
    release. Any other edit may show only late in a training, so that is repeated whole."""
    tasks = Tasks(study)
    store = study.store
    stale = [task for task in tasks.trainings() if not store.knows(task.key)]
    earlier: dict[str, Entry] = {}
    for task in stale:
        if task.train and (entry := _predecessor(store, task.key)):
            earlier[task.key.name] = entry
    starts = [
        _Start(task) for task in stale if _start_suffices(task.key, earlier.get(task.key.name))
    ]
    compute.supply(tasks, [start.training for start in starts])
    for start, history in pool.run(starts, compute.workers(study)):
        key = start.training.key
        then = earlier.pop(key.name)
        evidence = f"the first {history[-1]['step']:,} steps of {key.name}"
        if difference := _first_other_loss(then.info["history"], history):
            yield Finding(WEIGHTS, evidence, refused=1, difference=difference)
        else:
            _record(study, WEIGHTS, key, then, evidence)
            yield Finding(WEIGHTS, evidence, adopted=1)

    again = [task for task in stale if not task.train or task.key.name in earlier]
    compute.complete(tasks, again, "models")
    for model, then in earlier.items():
        evidence = f"the whole training of {model}"
        if store.info(tasks.training(model).key)["digest"] == then.info["digest"]:
            yield Finding(WEIGHTS, evidence, adopted=1)
        else:
            yield Finding(WEIGHTS, evidence, refused=1, difference="it ends on other weights")


def runs(tasks: Tasks, sample: int, skipped: set[str]) -> Iterator[Finding]:
    """Adopt runs. An edit may change one setting or kind of stream alone, so each has its sample.
    `skipped` are the methods that probes have refused."""
    study = tasks.study
    store = study.store
    by_variant = defaultdict(list)
    for task in {task.key.digest: task for task in tasks.runs(every_setting=True)}.values():
        if task.run.method not in skipped and (earlier := _predecessor(store, task.key)):
            assert earlier.key is not None
            variant = (task.key.maker, task.key.variant, earlier.key.maker)
            by_variant[variant].append(Pair(task, earlier))
    groups = [group for group in by_variant.values() if _missing(store, group)]
    samples = [_sample(store, group, sample) for group in groups]
    new = [pair.task for pairs in samples for pair in _missing(store, pairs)]
    failed = {failure.run: failure.cause for failure in compute.perform(tasks, new, "samples")}
    for group, pairs in zip(groups, samples, strict=True):
        task, earlier = group[0]
        waiting = len(_missing(store, group))
        evidence = f"{counted(len(pairs), 'run')} of {task.run.model} computed again"
        faults = (failed.get(pair.task.run) or _difference(store, pair) for pair in pairs)
        if difference := next(filter(None, faults), ""):
            yield Finding(task.run.method, evidence, refused=len(group), difference=difference)
        else:
            _record(study, task.run.method, task.key, earlier, evidence)
            yield Finding(task.run.method, evidence, adopted=waiting)


def _predecessor(store: Store, key: Key) -> Entry | None:
    """The newest entry that other code made from the same inputs."""
    current = {entry.path for entry in store.find(key)}
    others = [entry for entry in store.by_any_maker(key) if entry.path not in current]
    sound = (entry for entry in others if entry.key and entry.is_sound())
    return max(sound, key=lambda entry: entry.path.stat().st_mtime_ns, default=None)


def _start_suffices(key: Key, earlier: Entry | None) -> bool:
    if earlier is None or earlier.key is None:
        return False
    then = earlier.key.maker
    return then.code == key.maker.code or released.is_release(then)


def _first_other_loss(then: list[HistoryPoint], now: list[HistoryPoint]) -> str:
    for before, after in zip(then, now, strict=False):
        if before != after:
            return (
                f"by step {after['step']:,} the loss was {before['loss']}, and is {after['loss']}"
            )
    return ""


def _missing(store: Store, pairs: list[Pair]) -> list[Pair]:
    return [pair for pair in pairs if not store.holds(pair.task.key)]


def _sample(store: Store, group: list[Pair], size: int) -> list[Pair]:
    """Runs that today's code has computed already count as the sample, so a refusal stands however
    often it is asked again. Then come runs that made updates."""
    computed = [pair for pair in group if store.holds(pair.task.key)]
    waiting = _missing(store, group)
    waiting.sort(
        key=lambda pair: (not pair.earlier.info["diagnostics"]["stepped"], pair.task.run.id)
    )
    return computed + waiting[: max(size - len(computed), 0)]


def _difference(store: Store, pair: Pair) -> str:
    """Everything that both entries hold must agree, except what the run cost."""
    run = pair.task.run
    old, then = pair.earlier.read()
    new, now = store.get(pair.task.key)
    for name in sorted(old.keys() & new.keys(), key=lambda name: name != "predictions"):
        if not np.array_equal(old[name], new[name], equal_nan=True):
            same_size = old[name].size == new[name].size
            count = (old[name] != new[name]).sum() if same_size else "all"
            return f"{run}: {count} of {new[name].size} {name.replace('_', ' ')} differ"
    for name in sorted(then.keys() & now.keys() - _NOT_COMPUTED):
        if then[name] != now[name]:
            return f"{run}: its {name} went from {then[name]} to {now[name]}"
    return ""


def _record(study: Study, work: str, key: Key, earlier: Entry, evidence: str) -> None:
    assert earlier.key is not None
    now: Maker = key.maker
    then: Maker = earlier.key.maker
    adoption = Adoption(
        work=title(work),
        new=now.code,
        old=then.code,
        evidence=evidence,
        libraries=(now.libraries, then.libraries),
        variants=(key.variant,),
    )
    ledger.append(study.layout.ledger, [adoption])
