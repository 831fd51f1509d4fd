"""Every task of a study, with its key: a digest of all that decides its numbers.

Nothing here reads an image or computes. A key says UNKNOWN for what the store does not hold yet.
"""

from collections.abc import Sequence
from functools import cache, partial
from statistics import fmean
from typing import NamedTuple

import numpy as np

from shiftlab.data.cache import PixelCache
from shiftlab.data.images import Indices
from shiftlab.engine.numbering import Numbering
from shiftlab.engine.spec import Run, Stream
from shiftlab.errors import ShiftlabError
from shiftlab.files import value_digest
from shiftlab.keys.code import COMPUTES, DECODERS, DIGIT_PACKAGES, READS, TRAINS, Code
from shiftlab.keys.key import Key
from shiftlab.methods import METHODS, load_file
from shiftlab.models.weights import card
from shiftlab.papers.declare import Need
from shiftlab.store.parts import Dataset, Part, labels_key
from shiftlab.store.records import Records
from shiftlab.store.tasks import Adapting, Measuring, Scoring, Training
from shiftlab.study import manifests
from shiftlab.study.numbering import numbering
from shiftlab.study.settings import precision_here
from shiftlab.study.study import Study
from shiftlab.study.sweeps import trials

UNKNOWN = "unknown"
DECIDE_TRAINING = {"architecture", "options", "entry", "size", "mean", "std", "recipe"}


class ImageInfo(NamedTuple):
    """What the store knows of a part, once its images have been read."""

    digest: str = UNKNOWN  # of the pixels and the labels
    labels_digest: str = ""
    labels: Indices = np.empty(0, np.int64)
    class_names: tuple[str, ...] = ()


class Tasks:
    """A study's tasks, as the store stands. They remember what they look up, so make new ones
    after computing images or weights.

    A stage gives `check_files=False`, since `download` has just looked at every data file.
    """

    def __init__(self, study: Study, check_files: bool = True) -> None:
        self.study = study
        self.check_files = check_files
        self.store = study.store
        cache_bytes = study.params.compute.cache_gb * 1e9
        self._pixels = PixelCache(study.layout.store / "pixels", cache_bytes)
        self.adapting = cache(self._adapting)
        self.code_of = cache(self._method_code)
        self.dataset = cache(self._dataset)
        self.image_info = cache(self._image_info)
        self.training = cache(self._training)
        self.measuring = cache(self._measuring)
        self._code = cache(Code.of)
        self._part = cache(self._new_part)
        self._numbering = cache(self._new_numbering)
        self._weights_digest = cache(self._read_weights_digest)
        self._weights_manifest = cache(partial(manifests.of_weights, study))

    def parts(self) -> list[Part]:
        """All the images that the other tasks read, and the clean ones that those are made from."""
        study = self.study
        parts = [self._training_images(model) for model in study.used_models()]
        parts += [scoring.test for scoring in self.scorings()]
        parts += [measuring.train for measuring in self.measurings()]
        for stream in dict.fromkeys(run.stream for run in study.all_runs(every_setting=True)):
            parts += self._read_by(stream)
        clean = [
            self._clean(part.dataset.name, part.split, part.images, part.imbalance)
            for part in parts
        ]
        return list(dict.fromkeys([*filter(None, clean), *parts]))

    def trainings(self) -> list[Training]:
        return [self.training(model) for model in self.study.used_models()]

    def scorings(self) -> list[Scoring]:
        """One for each model whose source data the study uses."""
        study = self.study
        return [
            self.scoring(model)
            for model in study.used_models()
            if study.models.spec(model).source in study.used_datasets()
        ]

    def measurings(self) -> list[Measuring]:
        return [self.measuring(model, images) for model, images in self.study.measurements()]

    def scoring(self, model: str) -> Scoring:
        test = self._test_images(model)
        code = self.code_of("source")
        parts = {"weights": self._weights_digest(model), "images": self.image_info(test).digest}
        key = Key("score", model, parts | code.parts)
        return Scoring(key, self.store, code, self.training(model).key, test)

    def runs(self, method: str | None = None, every_setting: bool = False) -> list[Adapting]:
        """One method's runs, or the whole study's with Source's on the same streams. With
        `every_setting`, all that a sweep may choose."""
        runs = self.study.all_runs(method, every_setting)
        if method is None:
            runs += [run.source_run for run in runs]
        return [self.adapting(run) for run in dict.fromkeys(runs)]

    def trials(self, method: str | None = None) -> list[Adapting]:
        """The held-out runs of the study's sweeps. None may have the pixels of a reported run."""
        study = self.study
        needs = [need for need in study.needs() if need.sweep and method in (None, need.method)]
        held_out = [self.adapting(run) for run in study.trial_runs(needs)]
        reported = {
            self.image_info(part).digest: run
            for run in study.runs_of(needs)
            for part in self._read_by(run.stream)
        }
        reported.pop(UNKNOWN, None)
        for trial in held_out:
            for part in trial.parts[: len(trial.run.stream.passes)]:
                if same := reported.get(self.image_info(part).digest):
                    raise ShiftlabError(
                        f"A sweep is chosen on '{trial.run.stream.data}', which has the very "
                        f"images of the reported '{same.stream.data}'. Give `choose_on` others."
                    )
        return held_out

    def settle_sweeps(self, method: str | None = None) -> None:
        """Tell the study the errors of the trials that are in the store."""
        records = Records(self.store)
        errors = {}
        for trial in self.trials(method):
            if entry := self.store.entry(trial.key):
                errors[trial.run] = records.error(entry)

        def mean_error(needs: Sequence[Need]) -> float | None:
            runs = [run for need in needs for run in self.study.runs(need)]
            if runs and all(run in errors for run in runs):
                return fmean(errors[run] for run in runs)
            return None

        for need in self.study.needs():
            by_setting = [mean_error(needs) for needs in trials(need)]
            known = [error for error in by_setting if error is not None]
            if known and known == by_setting:
                self.study.sweeps.note_errors(need, known)

    def class_names(self, model: str) -> tuple[str, ...]:
        """The classes of the set that the model learnt from, or none while that set is unread."""
        return self.image_info(self._training_images(model)).class_names

    def _adapting(self, run: Run) -> Adapting:
        reads = self._read_by(run.stream)
        numberings = tuple(self._numbering(run.model, part) for part in reads)
        images: list[object] = [self.image_info(part).digest for part in reads]
        for distinct in dict.fromkeys(numberings):
            if distinct.numbers or distinct.among:
                images += [distinct.numbers, distinct.among]
        stats = None
        if self.study.method(run.method).needs_stats:
            stats = self.measuring(run.model, run.stats_images)
        parts = {
            "weights": self._weights_digest(run.model),
            "images": value_digest(images),
            # Statistics count by their inputs, since another CPU rounds them otherwise.
            "moments": f"{stats.key.parts['images']} {stats.fisher_images}" if stats else "",
            **_run_parts(run),
        }
        code = self.code_of(run.method)
        return Adapting(
            key=Key("run", run.id, parts | code.parts),
            code=code,
            run=run,
            method=self.study.own_file(run.method) or f"shiftlab.methods.{METHODS[run.method]}",
            weights=self.training(run.model).key,
            stats=stats.key if stats else None,
            parts=reads,
            numberings=numberings,
        )

    def _image_info(self, part: Part) -> ImageInfo:
        info = self.store.info(part.key)
        labels = self.store.entry(labels_key(info["labels"])) if info else None
        if labels is None:
            return ImageInfo()
        arrays, classes = labels.read()
        numbers = arrays["labels"].astype(np.int64)
        return ImageInfo(info["digest"], info["labels"], numbers, tuple(classes["names"]))

    def _training(self, model: str) -> Training:
        spec = self.study.models.spec(model)
        images = self._training_images(model)
        info = self.image_info(images)
        start = self._weights_manifest(model)
        recipe = spec.model_dump(mode="json", include=DECIDE_TRAINING)
        parts = {"start": card.starting_digests(start) if start else UNKNOWN}
        if spec.needs_training:
            asked = recipe["recipe"]["precision"]
            recipe["recipe"]["precision"] = precision_here(asked, self.study.params.compute)
            parts["images"] = info.digest
        elif spec.trained:  # such a file is checked against the names
            parts["images"] = value_digest(info.class_names)
        else:
            parts["images"] = f"{len(info.class_names)} classes"
        code = self._code(TRAINS)
        key = Key("weights", model, parts | {"recipe": value_digest(recipe)} | code.parts)
        train = images if spec.needs_training else None
        return Training(key, self.store, code, self.study.models, train, info.class_names)

    def _measuring(self, model: str, images: int | None = None) -> Measuring:
        train = self._measured_images(model, images)
        fisher_images = self.study.models.spec(model).fisher_images
        layers = self.study.layers_of(model)
        parts = {
            "weights": self._weights_digest(model),
            "images": self.image_info(train).digest,
            "spec": " ".join([str(fisher_images), *layers]),
        }
        code = self._code(COMPUTES)
        key = Key("moments", model, parts | code.parts)
        weights = self.training(model).key
        return Measuring(key, self.store, code, weights, train, fisher_images, layers)

    def _read_weights_digest(self, model: str) -> str:
        return self.store.info(self.training(model).key).get("digest", UNKNOWN)

    def _new_numbering(self, model: str, target: Part) -> Numbering:
        known = self.class_names(model)
        info = self.image_info(target)
        if not known or not info.class_names:
            return Numbering(())
        data = target.dataset.name
        return numbering(self.study, model, known, data, info.class_names, info.labels)

    def _training_images(self, model: str) -> Part:
        """The images that the model is trained on, or else some that have its classes."""
        spec = self.study.models.spec(model)
        if spec.needs_training:
            return self._part(spec.source, "train", None, None, None, None)
        data, corruption, severity = self.study.images_with_classes_of(model)
        return self._part(data, "test", corruption, severity, None, None)

    def _test_images(self, model: str) -> Part:
        return self._part(self.study.models.spec(model).source, "test", None, None, None, None)

    def _measured_images(self, model: str, images: int | None) -> Part:
        spec = self.study.models.spec(model)
        return self._part(spec.source, "train", None, None, images or spec.stats_images, None)

    def _read_by(self, stream: Stream) -> tuple[Part, ...]:
        parts = [
            self._part(data, "test", corruption, severity, stream.images, stream.imbalance)
            for data, corruption, severity in stream.passes
        ]
        if stream.clean:
            parts.append(self._part(stream.clean, "test", None, None, stream.images, None))
        return tuple(parts)

    def _new_part(
        self,
        data: str,
        split: str,
        corruption: str | None,
        severity: int | None,
        images: int | None,
        imbalance: float | None,
    ) -> Part:
        clean = self._clean(data, split, images, imbalance)
        digest = self.image_info(clean).digest if clean else ""
        return Part(self.dataset(data), split, corruption, severity, images, digest, imbalance)

    def _clean(
        self, data: str, split: str, images: int | None, imbalance: float | None
    ) -> Part | None:
        """The images from which those of a set with generated corruptions are made."""
        if self.study.data.spec(data).kind != "corrupted":
            return None
        return self._part(self.study.data.lineage(data)[1], split, None, None, images, imbalance)

    def _dataset(self, name: str) -> Dataset:
        data = self.study.data
        packaged = data.spec(data.lineage(name)[-1]).kind == "digits"
        code = self._code(READS, (*DECODERS, *DIGIT_PACKAGES) if packaged else DECODERS)
        manifest = None if self.check_files else manifests.as_recorded(self.study, name)
        if not manifest:
            bases = data.lineage(name)[1:]
            base = self.dataset(bases[0]).manifest if bases else None
            manifest = manifests.of_data(self.study, name, base)
        if manifest and manifests.is_unverified(manifest):
            data.mark_unverified(name)
        return Dataset(data, name, manifest, code, self._pixels, self.store)

    def _method_code(self, name: str) -> Code:
        own = self.study.own_file(name)
        if own is None:
            return Code.of_method(name, shared=self._code(COMPUTES))
        load_file(own)  # a user's file may say where its imports are, as it runs
        others = [self.study.layout.own_method(each) for each in self.study.params.own_methods]
        return Code.of_own_method(own, others)


def source_key(run: Run, key: Key) -> Key:
    """The key of Source on the weights and images of the run's `key`, with the run's own code."""
    return Key("run", run.source_run.id, {**key.parts, "moments": "", **_run_parts(run.source_run)})


def _run_parts(run: Run) -> dict[str, str]:
    return {
        "method": run.method,
        "settings": value_digest(run.key_parts)[:16],
        "seed": str(run.seed),
    }
