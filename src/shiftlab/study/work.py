"""A study's tasks, each with its key: a digest of all that decides its numbers, and no more."""

import time
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from shiftlab import tensorfile
from shiftlab.data.cache import PixelCache
from shiftlab.engine.numbering import Numbering
from shiftlab.engine.spec import Run
from shiftlab.errors import ShiftlabError
from shiftlab.files import read_json, value_digest
from shiftlab.methods.core import stats
from shiftlab.models.spec import ModelSpec
from shiftlab.models.weights import card, references
from shiftlab.progress import progress
from shiftlab.store import rows
from shiftlab.store.code import Input
from shiftlab.store.entries import Key
from shiftlab.store.parts import Dataset, Part
from shiftlab.store.tasks import Failure, Job, Measuring, Scoring, Training, bundle
from shiftlab.store.workers import Workers
from shiftlab.study import manifests
from shiftlab.study.codes import Codes
from shiftlab.study.numbering import numbering
from shiftlab.study.study import Study

UNKNOWN = "unknown"  # in a key, for what has yet to be made or read
_TRAINED_BY = {"architecture", "options", "size", "mean", "std", "recipe"}


class Keyed(Protocol):
    """A task that files one entry in the store."""

    @property
    def key(self) -> Key: ...

    def __call__(self, device: Any) -> None: ...


class Work:
    """Weights and moments are the stages' output files, or with `from_store` the store's entries.

    With `look_only`, no image is read and nothing is computed: a key says UNKNOWN instead.
    """

    def __init__(self, study: Study, from_store: bool = False, look_only: bool = False) -> None:
        self.study, self.store, self.codes = study, study.store, Codes(study)
        self.from_store, self.look_only = from_store or look_only, look_only
        self.cache = PixelCache(study.layout.store / "pixels", study.params.compute.cache_gb * 1e9)
        self.parts: dict[Part, dict[str, Any]] = {}  # those that some key so far has needed
        self.dataset = cache(self._dataset)
        self.weights, self.moments = cache(self._weights), cache(self._moments)
        self.numbering = cache(self._numbering)

    @cached_property
    def workers(self) -> Workers:
        compute = self.study.params.compute
        return Workers.choose(
            compute.device, compute.workers, compute.threads, compute.ray, compute.deterministic
        )

    def complete(self, tasks: Sequence[Keyed], what: str, quietly: bool = False) -> None:
        """Do the tasks whose entries the store lacks."""
        distinct = {task.key.digest: task for task in tasks}.values()
        new = [task for task in distinct if self.store.lacks(task.key)]
        if new or not quietly:
            announce(what, len(distinct), len(new))
        if new:
            for _ in progress(self.workers.run(new), what, total=len(new)):
                pass

    def perform(self, jobs: Sequence[Job], what: str) -> list[Failure]:
        failures = []
        if jobs:
            with progress(None, what, total=len(jobs), unit="run") as bar:
                for task, failed in self.workers.run(bundle(jobs, self.store)):
                    bar.update(len(task.jobs))
                    failures += failed
        return failures

    def trainings(self, models: Iterable[str]) -> list[Training]:
        specs = [self.study.models.spec(name) for name in models]
        parts = [self._taught_by(spec) for spec in specs]
        self._look_at(parts)
        tasks = []
        for spec, part in zip(specs, parts, strict=True):
            code, start, seen = (
                self.codes.training(spec.name),
                self._start(spec.name),
                self.parts[part],
            )
            made_of = {
                "recipe": value_digest(spec.model_dump(mode="json", include=_TRAINED_BY)),
                "start": start or "",
                "images": seen["digest"] if spec.recipe else f"{seen['classes']} classes",
            }
            key = Key("weights", spec.name, made_of | code.parts)
            train = part if spec.recipe else None
            tasks.append(
                Training(key, self.store, code, self.study.models, train, seen["classes"], start)
            )
        return tasks

    def scorings(self, models: Iterable[str]) -> list[Scoring]:
        """These read the store's weights, since the weights file carries the score."""
        tasks = []
        for training in self.trainings(models):
            spec = self.study.models.spec(training.key.name)
            self._look_at([test := Part(self.dataset(spec.source))])
            weights = self._input(self.store.path(training.key), card.digest, True)
            precision = spec.recipe.precision if spec.recipe else "fp32"
            code = self.codes.scoring(spec.name)
            made_of = {"weights": weights.digest, "images": self.parts[test]["digest"]}
            key = Key("score", spec.name, made_of | {"spec": precision} | code.parts)
            tasks.append(Scoring(key, self.store, code, weights, test, precision))
        return tasks

    def measurings(self, models: Iterable[str]) -> list[Measuring]:
        specs = [self.study.models.spec(name) for name in models]
        parts = [Part(self.dataset(s.source), "train", images=s.stats_images) for s in specs]
        self._look_at(parts)
        tasks = []
        for spec, part in zip(specs, parts, strict=True):
            weights, code = self.weights(spec.name), self.codes.measuring(spec.name)
            made_of = {"weights": weights.digest, "images": self.parts[part]["digest"]}
            layers = self.study.layers_of(spec.name)
            made_of["spec"] = " ".join([str(spec.fisher_images), *layers])
            key = Key("moments", spec.name, made_of | code.parts)
            tasks.append(
                Measuring(key, self.store, code, weights, part, spec.fisher_images, layers)
            )
        return tasks

    def jobs(self, method: str | None = None, every_setting: bool = False) -> list[Job]:
        """The study's runs, or one method's. With `every_setting`, all that a sweep may choose."""
        runs = self.study.runs_of(self.study.items, method, every_setting)
        return self.jobs_of(runs if method else [*runs, *(run.twin for run in runs)])

    def jobs_of(self, wanted: Iterable[Run]) -> list[Job]:
        study, code_of = self.study, cache(self.codes.running)
        runs = {run: self._domains(run) for run in wanted}
        self._look_at(part for parts in runs.values() for part in parts)
        jobs = []
        for run, parts in runs.items():
            weights, code = self.weights(run.model), code_of(run.method, run.model)
            method = study.method(run.method)
            classes = tuple(self.numbering(run.model, part) for part in parts)
            moments = self.moments(run.model, method.inner_layers) if method.needs_stats else None
            images = [self.parts[part]["digest"] for part in parts]
            for each in dict.fromkeys(classes):
                images += [each.numbers, each.among] if each.numbers or each.among else []
            made_of = {
                "spec": value_digest(run.spec),
                "weights": weights.digest,
                "moments": moments.digest if moments else "",
                "images": value_digest(images),
            }
            key = Key("run", run.id, made_of | code.parts)
            own = study.own_file(run.method)
            jobs.append(Job(key, code, run, own, weights, moments, parts, classes))
        return jobs

    def trials(self, method: str | None = None) -> list[Job]:
        """The held-out runs of the study's sweeps. None may have the pixels of a reported run."""
        study = self.study
        needs = [need for need in study.needs(study.items) if method in (None, need.method)]
        jobs = self.jobs_of(study.sweeps.trial_runs(needs))
        swept = self.jobs_of(run for need in needs if need.sweep for run in study.runs(need))
        reported = {self.parts[p]["digest"]: job for job in swept for p in job.parts}
        tried = {self.parts[p]["digest"]: job for job in jobs for p in job.parts}
        for digest, job in tried.items():
            if digest != UNKNOWN and digest in reported:
                raise ShiftlabError(
                    f"A sweep is chosen on '{job.run.stream.data}', which has the very images of "
                    f"the reported '{reported[digest].run.stream.data}'. Give `choose_on` others."
                )
        return jobs

    def decide(self, trials: Iterable[Job]) -> None:
        """Settle each sweep whose trials are all in the store."""
        done = (job for job in trials if self.store.holds(job.key))
        errors = {j.run.id: rows.error(j.run, j.key, self.store, self.labels(j)) for j in done}
        self.study.sweeps.decide(self.study.needs(self.study.items), errors)

    def labels(self, job: Job) -> np.ndarray:
        pairs = zip(job.numberings, job.parts, strict=True)
        return np.concatenate([each.labels(self.parts[part]["labels"]) for each, part in pairs])

    def class_names(self, model: str) -> list[str]:
        """Those of the set that it learnt from. None are known while that set is unread."""
        self._look_at([part := self._taught_by(self.study.models.spec(model))])
        return list(self.parts[part].get("names", ()))

    def _numbering(self, model: str, target: Part) -> Numbering:
        known, seen = self.class_names(model), self.parts[target]
        if not known or "names" not in seen:
            return Numbering(())
        name = target.dataset.name
        return numbering(self.study, model, known, name, seen["names"], seen["labels"])

    def _taught_by(self, spec: ModelSpec) -> Part:
        if spec.recipe:
            return Part(self.dataset(spec.source), "train")
        data, corruption, severity = self.study.classes_from(spec.name)
        return Part(self.dataset(data), "test", corruption, severity)

    def _domains(self, run: Run) -> tuple[Part, ...]:
        return tuple(
            Part(self.dataset(data), "test", corruption, severity, run.stream.images)
            for data, corruption, severity in run.reads
        )

    def _look_at(self, parts: Iterable[Part]) -> None:
        """Know the pixels of these parts, by reading those that the store has no digest of."""
        new = [part for part in dict.fromkeys(parts) if part not in self.parts]
        if not self.look_only:
            self.complete(new, "sets of images to read", quietly=True)
        for part in new:
            self.parts[part] = {"digest": UNKNOWN, "classes": 0}
            if self.store.holds(part.key):
                arrays, info = self.store.get(part.key)
                self.parts[part] = info | arrays

    def _dataset(self, name: str) -> Dataset:
        study, path = self.study, self.study.layout.data_manifest(name)
        manifest = read_json(path) if self.look_only else manifests.read_manifest(path)
        if self.look_only and not self._as_recorded(name, manifest):
            manifest = {}
        dataset = Dataset(
            study.data, name, manifest, self.codes.reading(name), self.cache, self.store
        )
        # A set that is not on this machine is needed only if some work must read it.
        if not self.look_only and (
            study.data.present(name) or not self._as_recorded(name, manifest)
        ):
            study.data.verify(name, manifest)
        return dataset

    def _as_recorded(self, name: str, manifest: dict[str, Any]) -> bool:
        for each in self.study.data.lineage(name):
            same = manifest.get("spec") == self.study.data.settings(each)
            if not same or manifests.new_images(self.study, each):
                return False
            manifest = manifest.get("base", {})
        return True

    def _start(self, model: str) -> str | None:
        """The SHA-256 of the weights that the model starts from."""
        path, weights = (
            self.study.layout.weights_manifest(model),
            self.study.models.spec(model).weights,
        )
        if not self.look_only:
            return manifests.read_manifest(path).get("sha256")
        if weights is None:
            return None
        manifest = read_json(path)
        if manifest.get("weights") != references.shown(weights):
            return UNKNOWN
        return manifests.new_weights(self.study, model) or manifest["sha256"]

    def _weights(self, model: str) -> Input:
        path = self.study.layout.weights(model)
        if self.from_store:
            path = self.store.path(self.trainings([model])[0].key)
        return self._input(path, card.digest, self.from_store)

    def _moments(self, model: str, layers: tuple[str, ...]) -> Input:
        path = self.study.layout.stats(model)
        if self.from_store:
            path = self.store.path(self.measurings([model])[0].key)
        return self._input(path, partial(moments_digest, layers=layers), self.from_store)

    @staticmethod
    def _input(path: Path, digest: Callable[[Path], str], optional: bool) -> Input:
        since = time.time_ns()
        if path.is_file():
            return Input(path, digest(path), since)
        if optional:
            return Input(path, UNKNOWN, since)
        raise ShiftlabError(f"There is no file {path}. Run `dvc repro`, which makes it.")


def moments_digest(path: Path, layers: Sequence[str] = ()) -> str:
    return digest_for(tensorfile.read(path, stats.KIND, stats.VERSION, stats.CURE)[0], layers)


def digest_for(moments: tensorfile.Arrays, layers: Sequence[str]) -> str:
    """Of what a method with these inner layers can read: another method's layers do not count."""

    def read(name: str) -> bool:
        inner = name.startswith(stats.LAYER)
        return not inner or any(fnmatchcase(name, stats.LAYER + layer) for layer in layers)

    return tensorfile.arrays_digest({name: array for name, array in moments.items() if read(name)})


def announce(what: str, total: int, new: int) -> None:
    print(f"{what}: {new} to compute, {total - new} already in the store")
