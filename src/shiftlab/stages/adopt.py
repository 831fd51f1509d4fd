"""Carry finished work over to new code or libraries, where a sample shows the same numbers."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from shiftlab import tensorfile
from shiftlab.engine.execute import Record
from shiftlab.methods.core.stats import LAYER
from shiftlab.models.weights import card
from shiftlab.report.words import counted
from shiftlab.stages import download
from shiftlab.store.entries import VERSIONS, Entry, Key
from shiftlab.store.tasks import Job, Training
from shiftlab.study import outputs
from shiftlab.study.released import Released
from shiftlab.study.standing import Index
from shiftlab.study.study import Study
from shiftlab.study.work import UNKNOWN, Work, digest_for

ROUNDING = 1e-4  # relative
STRETCHES = 2  # of a training's 50, which are run again


@dataclass(frozen=True)
class Outcome:
    model: str
    what: str  # "weights", or such as "tent runs"
    rerun: str
    carried: int = 0
    difference: str = ""  # why the rest was refused


@dataclass(frozen=True)
class _Trial:
    """The start of a training, which returns its history."""

    training: Training

    def __call__(self, device: torch.device) -> list[dict[str, float]]:
        with tempfile.TemporaryDirectory() as folder:
            return self.training.make(device, Path(folder, "resume"), STRETCHES).card["history"]


class Adoption:
    """Weights come first, then source statistics, which are computed anew, and then runs."""

    def __init__(self, study: Study, sample: int) -> None:
        download.run(study)
        outputs.absorb(replace(study.layout, kept=True))
        self.study, self.store, self.sample = study, study.store, sample
        self.work, self.index = Work(study, from_store=True), Index(study.store)
        self.released = Released(self.work, self.index)
        self._layers = {study.method(name).inner_layers for name in study.methods_of(study.items)}

    def run(self) -> Iterator[Outcome]:
        study, work = self.study, self.work
        models = study.models_of(study.items)
        yield from self._weights(work.trainings(models))
        ready = [name for name in models if work.weights(name).digest != UNKNOWN]
        measured = [name for name in study.stats_of(study.items) if name in ready]
        work.complete(measurings := work.measurings(measured), "moment files", quietly=True)
        alike = {task.key.name: self._alike(task.key) for task in measurings}

        groups = defaultdict(list)
        for job in {job.key.digest: job for job in work.jobs(every_setting=True)}.values():
            moments = alike.get(job.run.model, ())
            if earlier := self.index.predecessor(job.key, moments) or self.released.run(
                job, moments
            ):
                made_by = earlier.key and (
                    earlier.key.parts["code"],
                    earlier.key.parts["libraries"],
                )
                groups[job.run.model, job.run.method, made_by].append((job, earlier))
        refused = set()
        for outcome in self._runs(list(groups.values())):
            refused |= {outcome.model} if outcome.difference else set()
            yield outcome

        for scoring in work.scorings(name for name in ready if name not in refused):
            if not self.store.holds(key := scoring.key):
                earlier = self.index.predecessor(key) or self._released_twin(key)
                if earlier:
                    score = {"clean_error": earlier.info["clean_error"]}
                    self.store.put(key, {}, score | _note(earlier, "the runs of its model"))

    def _alike(self, moments: Key) -> set[str]:
        """The digests of the stored moments that are today's but for rounding."""
        now, info = self.store.get(moments)
        found = set()
        for entry in self.index.entries["moments"]:
            if entry.info.get("digest") == info["digest"]:  # of the weights
                then, _ = _read(entry, "moments")
                shared = [name for name in then if name in now or not name.startswith(LAYER)]
                if all(name in now and _close(then[name], now[name]) for name in shared):
                    found |= {digest_for(then, layers) for layers in self._layers}
        return found

    def _released_twin(self, score: Key) -> Entry | None:
        """The weights of shiftlab 0.1 that are today's, tensor for tensor."""
        earlier = self.released.weights(score.name)
        return earlier if earlier and card.digest(earlier.path) == score.parts["weights"] else None

    def _weights(self, trainings: list[Training]) -> Iterator[Outcome]:
        stale = [task for task in trainings if not self.store.holds(task.key)]
        self.work.complete([task for task in stale if not task.train], "models", quietly=True)
        found = {
            task.key.name: self.index.predecessor(task.key) or self.released.weights(task.key.name)
            for task in stale
            if task.train
        }
        trials = [_Trial(task) for task in stale if found.get(task.key.name)]
        for trial, history in self.work.workers.run(trials):
            key = trial.training.key
            earlier = found[key.name]
            assert earlier is not None
            rerun = f"{history[-1]['step']:,} steps"
            pairs = zip(earlier.info["history"], history, strict=False)
            if odd := next((pair for pair in pairs if pair[0] != pair[1]), None):
                then, now = odd
                said = f"by step {now['step']:,} the loss was {then['loss']}, and is {now['loss']}"
                yield Outcome(key.name, "weights", rerun, difference=said)
            else:
                arrays, info = _read(earlier, "weights")
                self.store.put(key, arrays, info | _note(earlier, f"its first {rerun}"))
                yield Outcome(key.name, "weights", rerun, 1)

    def _runs(self, groups: list[list[tuple[Job, Entry]]]) -> Iterator[Outcome]:
        """Runs that today's code has computed already are compared too, and count as the sample.
        So a refusal stands, however often it is asked again."""
        groups = [g for g in groups if not all(self.store.holds(job.key) for job, _ in g)]
        samples = [self._sample(group) for group in groups]
        new = [job for sample in samples for job, _ in sample if not self.store.holds(job.key)]
        failed = {failure.run: failure.cause for failure in self.work.perform(new, "samples")}
        for group, sample in zip(groups, samples, strict=True):
            run, rerun = group[0][0].run, counted(len(sample), "run")
            faults = (failed.get(job.run) or self._difference(job, old) for job, old in sample)
            if difference := next(filter(None, faults), ""):
                yield Outcome(run.model, f"{run.method} runs", rerun, difference=difference)
                continue
            checked = "run " + ", ".join(job.run.id for job, _ in sample)
            rest = [(job, earlier) for job, earlier in group if not self.store.holds(job.key)]
            unjudged = []
            for job, earlier in rest:
                arrays, info = _read(earlier, "run")
                info |= _note(earlier, checked)
                if earlier.key:
                    self.store.put(job.key, arrays, info)
                else:  # shiftlab 0.1 flagged runs by other rules
                    unjudged.append(replace(job, earlier=Record(arrays, info)))
            failures = self.work.perform(unjudged, f"{run.method} flags")
            cause = failures[0].cause if failures else ""
            yield Outcome(run.model, f"{run.method} runs", rerun, len(rest) - len(failures), cause)

    def _sample(self, group: list[tuple[Job, Entry]]) -> list[tuple[Job, Entry]]:
        """Runs that made updates come first, and then as many different settings as there are."""
        held = [pair for pair in group if self.store.holds(pair[0].key)]
        computed = [pair for pair in held if "adopted" not in self.store.get(pair[0].key)[1]]
        turns: dict[str, int] = defaultdict(int)

        def priority(pair: tuple[Job, Entry]) -> tuple[bool, int]:
            turns[pair[0].run.settings_json] += 1
            return not pair[1].info["diagnostics"]["stepped"], turns[pair[0].run.settings_json]

        waiting = sorted((p for p in group if not self.store.holds(p[0].key)), key=_run_id)
        return computed + sorted(waiting, key=priority)[: max(self.sample - len(computed), 0)]

    def _difference(self, job: Job, earlier: Entry) -> str:
        (old, _), (new, now) = _read(earlier, "run"), self.store.get(job.key)
        if not (changed := int((old["predictions"] != new["predictions"]).sum())):
            return ""
        return f"{job.run}: {changed:,} of {now['images']:,} predictions differ"


def _close(then: np.ndarray, now: np.ndarray) -> bool:
    if then.shape != now.shape or now.dtype.kind != "f":
        return np.array_equal(then, now)
    return bool(np.linalg.norm(then - now) <= ROUNDING * np.linalg.norm(now))


def _run_id(pair: tuple[Job, Entry]) -> str:
    return pair[0].run.id


def _read(entry: Entry, kind: str) -> tuple[dict[str, Any], dict[str, Any]]:
    return tensorfile.read(
        entry.path, kind, VERSIONS[kind], "Delete it, and run `shiftlab adopt` again."
    )


def _note(earlier: Entry, checked: str) -> dict[str, Any]:
    return {"adopted": {"from": earlier.path.stem, "checked": checked}}
