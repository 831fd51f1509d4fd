"""Carry finished work over to new code or libraries, where a sample gives the same numbers."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import torch

from shiftlab.models.weights import card
from shiftlab.report.words import counted
from shiftlab.stages import compute, download
from shiftlab.store.entries import Entry
from shiftlab.store.tasks import Adapting, Training
from shiftlab.study import outputs
from shiftlab.study.keys import Tasks
from shiftlab.study.released import Released
from shiftlab.study.state import Index
from shiftlab.study.study import Study

STRETCHES = 2  # of a training's 50, which are run again
_MAY_DIFFER = {"seconds", "memory_mb", "hardware", "versions", "adopted"}

Pair = tuple[Adapting, Entry]  # a run, and what earlier code made of it


@dataclass(frozen=True)
class Finding:
    model: str
    what: str  # "weights", or such as "tent runs"
    rerun: str
    carried: int = 0
    difference: str = ""  # why the rest was refused


@dataclass(frozen=True)
class _Start:
    """The start of a training, which returns its history."""

    training: Training

    def __call__(self, device: torch.device) -> list[dict[str, float]]:
        with tempfile.TemporaryDirectory() as folder:
            return self.training.make(device, Path(folder, "resume"), STRETCHES).card["history"]


def adopt(study: Study, sample: int) -> Iterator[Finding]:
    """Weights come first, then runs. Clean errors and source statistics are computed anew."""
    download.run(study)
    outputs.absorb(replace(study.layout, kept=True))
    tasks, index, store = Tasks(study), Index(study.store), study.store
    released = Released(tasks, index)
    yield from _weights(tasks, index, released)
    ready = [m for m in study.used_models() if store.holds(tasks.training(m).key)]
    compute.complete(study, list(map(tasks.scoring, ready)), "clean errors")
    measured = [model for model in study.measured_models() if model in ready]
    compute.complete(study, list(map(tasks.measuring, measured)), "moment files")

    # An edit may change one setting or one kind of stream alone, so each gets its own sample.
    groups = defaultdict(list)
    for task in {task.key.digest: task for task in tasks.runs(every_setting=True)}.values():
        if earlier := index.predecessor(task.key) or released.run(task):
            made_by = earlier.key and (earlier.key.parts["code"], earlier.key.parts["libraries"])
            but_for_the_seed = task.run.model, task.run.method, repr(task.run.spec[:2])
            groups[but_for_the_seed, made_by].append((task, earlier))
    waiting = [groups[k] for k in sorted(groups, key=itemgetter(0)) if _open(study, groups[k])]
    samples = [_sample(study, group, sample) for group in waiting]
    new = [task for each in samples for task, _ in _open(study, each)]
    failed = {failure.run: failure.cause for failure in compute.perform(study, new, "samples")}
    for group, pairs in zip(waiting, samples, strict=True):
        run, rest = group[0][0].run, _open(study, group)
        faults = (failed.get(task.run) or _difference(study, task, old) for task, old in pairs)
        if not (difference := next(filter(None, faults), "")):
            checked = "run " + ", ".join(task.run.id for task, _ in pairs)
            for task, earlier in rest:
                arrays, info = earlier.read()
                store.put(task.key, arrays, info | _note(earlier, checked))
        rerun, carried = counted(len(pairs), "run"), 0 if difference else len(rest)
        yield Finding(run.model, f"{run.method} runs", rerun, carried, difference)


def _weights(tasks: Tasks, index: Index, released: Released) -> Iterator[Finding]:
    study = tasks.study
    trainings = map(tasks.training, study.used_models())
    stale = [task for task in trainings if not study.store.holds(task.key)]
    compute.complete(study, [task for task in stale if not task.train], "models")
    found = {
        task.key.name: earlier
        for task in stale
        if task.train
        if (earlier := index.predecessor(task.key) or released.weights(task.key.name))
    }
    starts = [_Start(task) for task in stale if task.key.name in found]
    for start, history in compute.workers(study).run(starts):
        key, rerun = start.training.key, f"{history[-1]['step']:,} steps"
        pairs = zip(found[key.name].info["history"], history, strict=False)
        if odd := next((pair for pair in pairs if pair[0] != pair[1]), None):
            then, now = odd
            said = f"by step {now['step']:,} the loss was {then['loss']}, and is {now['loss']}"
            yield Finding(key.name, "weights", rerun, difference=said)
        else:
            arrays, info = found[key.name].read()
            note = _note(found[key.name], f"its first {rerun}")
            study.store.put(key, arrays, card.digested(info, arrays) | note)
            yield Finding(key.name, "weights", rerun, 1)


def _open(study: Study, pairs: list[Pair]) -> list[Pair]:
    """Those that today's code has no entry for."""
    return [pair for pair in pairs if not study.store.holds(pair[0].key)]


def _sample(study: Study, group: list[Pair], size: int) -> list[Pair]:
    """Runs that today's code has computed already count as the sample, so a refusal stands however
    often it is asked again. Then come runs that made updates."""
    infos = [study.store.info(task.key) for task, _ in group]
    computed = [p for p, info in zip(group, infos, strict=True) if info and "adopted" not in info]
    waiting = sorted(
        _open(study, group), key=lambda p: (not p[1].info["diagnostics"]["stepped"], p[0].run.id)
    )
    return computed + waiting[: max(size - len(computed), 0)]


def _difference(study: Study, task: Adapting, earlier: Entry) -> str:
    """Everything that both entries hold must agree, except what the run cost."""
    (old, then), (new, now) = earlier.read(), study.store.get(task.key)
    for name in sorted(old.keys() & new.keys(), key=lambda name: name != "predictions"):
        if not np.array_equal(old[name], new[name], equal_nan=True):
            count = (old[name] != new[name]).sum() if old[name].size == new[name].size else "all"
            return f"{task.run}: {count} of {new[name].size} {name.replace('_', ' ')} differ"
    for name in then.keys() & now.keys() - _MAY_DIFFER:
        if then[name] != now[name]:
            return f"{task.run}: its {name} went from {then[name]} to {now[name]}"
    return ""


def _note(earlier: Entry, checked: str) -> dict[str, Any]:
    return {"adopted": {"from": earlier.path.stem, "checked": checked}}
