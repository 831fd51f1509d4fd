"""Work for a worker. Each task takes a device, and files its results in the store."""

import traceback
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path
from pkgutil import resolve_name

import torch

from shiftlab.data.images import ImageSet
from shiftlab.engine import passes
from shiftlab.engine.execute import Record, execute
from shiftlab.engine.numbering import Numbering
from shiftlab.engine.spec import Run
from shiftlab.engine.training.finetune import error, produce
from shiftlab.errors import ShiftlabError
from shiftlab.methods import load_file
from shiftlab.methods.core.stats import SourceStats
from shiftlab.models import checkpoint
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.weights import card, update
from shiftlab.store import unkeyed
from shiftlab.store.code import Code
from shiftlab.store.entries import Key, Store
from shiftlab.store.parts import Part, file_labels, narrowed

RUNS_IN_A_BUNDLE = 6
SHARED = ", shared with other runs"  # ends the `hardware` of such a run


@dataclass(frozen=True)
class Training:
    """A model's weights: trained by its recipe, or as published."""

    key: Key
    store: Store
    code: Code
    models: ModelCatalog
    train: Part | None
    class_names: tuple[str, ...]

    def make(
        self, device: torch.device, resume: Path, stretches: int | None = None
    ) -> checkpoint.Classifier:
        name = self.key.name
        if trained := self.models.trained(name):
            update.check_classes(trained, self.class_names)
        train = self.train.open() if self.train else None
        return produce(self.models, name, train, len(self.class_names), device, resume, stretches)

    def __call__(self, device: torch.device) -> None:
        resume = self.store.snapshot(self.key)
        made = self.make(device, resume)
        try:
            if self.train:
                self.train.verify()
            self.code.check()
            if card.start(made.card) != self.key.parts["start"]:
                raise ShiftlabError(
                    f"The weights of '{self.key.name}' have changed while the stage was running. "
                    "Run `dvc repro` again."
                )
        except ShiftlabError:
            resume.unlink(missing_ok=True)  # it may hold steps taken on the changed inputs
            raise
        arrays = made.arrays()
        self.store.put(self.key, arrays, card.digested(made.card, arrays), commit=False)
        self.commit()
        resume.unlink(missing_ok=True)

    def commit(self) -> None:
        """Weights that any machine can make again from their files leave only their card."""
        self.store.commit(self.key, as_card=self.train is None)


@dataclass(frozen=True)
class Scoring:
    """A model's error on the test split of its source."""

    key: Key
    store: Store
    code: Code
    weights: Key
    test: Part

    def __call__(self, device: torch.device) -> None:
        classifier = checkpoint.load(self.store.path(self.weights), device)
        clean_error = error(classifier, self.test.open())
        self.code.check()
        self.store.put(self.key, {}, {"clean_error": clean_error})


@dataclass(frozen=True)
class Measuring:
    """A model's source statistics."""

    key: Key
    store: Store
    code: Code
    weights: Key
    train: Part
    fisher_images: int
    layers: tuple[str, ...] = ()

    def __call__(self, device: torch.device) -> None:
        classifier = checkpoint.load(self.store.path(self.weights), device)
        names = self.key.name, self.train.dataset.name
        stats = passes.measure(
            classifier, self.train.open(), self.fisher_images, *names, self.layers
        )
        self.train.verify()
        self.code.check()
        self.store.put(self.key, *stats.contents())


@dataclass(frozen=True)
class Adapting:
    """A run with all that it reads."""

    key: Key
    code: Code
    run: Run
    method: Path | str  # the file of a user's method, or a built-in one as "module:Class"
    weights: Key
    stats: Key | None
    parts: tuple[Part, ...]  # those of `run.reads`
    numberings: tuple[Numbering, ...]  # of each part


@dataclass(frozen=True)
class Failure:
    run: Run
    cause: str  # with its cure


@dataclass(frozen=True)
class Bundle:
    """Runs of one method on the same model and images, so that a worker loads these once."""

    runs: tuple[Adapting, ...]
    store: Store
    upcoming: tuple[Part, ...] = ()  # the images that the study needs next
    gib: float = 0  # of GPU memory, if it may share a GPU
    shared: bool = False  # whether it does, which makes its seconds worthless

    def __call__(self, device: torch.device) -> list[Failure]:
        parts = self.runs[0].parts
        numbering = dict(zip(parts, self.runs[0].numberings, strict=True))
        opened = {part: numbering[part].apply(part.open(parts)) for part in numbering}
        # While a GPU works, the CPU decodes. A fault in those images shows when their turn comes.
        with ThreadPoolExecutor(1) as decoder:
            if device.type != "cpu":
                for part in self.upcoming:
                    decoder.submit(part.open, [*parts, *self.upcoming])
            return self._perform([opened[part] for part in parts], device)

    def _perform(self, opened: list[ImageSet], device: torch.device) -> list[Failure]:
        first = self.runs[0]
        classifier = checkpoint.load(self.store.path(first.weights), device)
        stats = SourceStats.load(self.store.path(first.stats)) if first.stats else None
        own = first.method if isinstance(first.method, Path) else None
        method = load_file(own) if own else resolve_name(str(first.method))
        count = len(first.run.stream.passes)
        domains = opened[:count]
        clean = opened[count] if first.run.stream.clean else None
        labels = [file_labels(self.store, each.labels, each.classes) for each in opened]
        failures = []
        for task in self.runs:
            if not self.store.recompute and self.store.holds(task.key):
                continue  # a worker did it, and died later in this bundle
            try:
                with unkeyed.refused(own, task.code, task.run.settings) if own else nullcontext():
                    record = execute(task.run, method, classifier, stats, domains, clean)
                _check_precision(task.run, record)
            except Exception as fault:
                failures.append(Failure(task.run, _cause(fault)))
                continue
            if self.shared:
                record.info["hardware"] += SHARED
            task.code.check()
            file_run(self.store, task.key, task.run, record, labels)
        return failures


def file_run(store: Store, key: Key, run: Run, record: Record, labels: list[str]) -> None:
    """The entry says which run it is, and has the digests of the `labels` of `run.reads`. So it
    can be scored without the study that made it."""
    arrays = dict(record.arrays)
    for name in arrays.keys() & {"predictions", "clean_predictions"}:
        arrays[name] = narrowed(arrays[name])
    if not run.confidences:
        arrays.pop("confidences", None)
    store.put(key, arrays, record.info | {"run": run.to_json(), "label_digests": labels})


def bundle(runs: Iterable[Adapting], store: Store) -> list[Bundle]:
    """Runs on the same images stay close, so that the cache still holds those images."""

    def shared(task: Adapting) -> tuple[str, ...]:
        run = task.run
        names = [run.reads, run.stream.images, run.stream.clean, run.stream.imbalance]
        return repr(names), run.model, run.method, str(run.stats_images)

    groups = [tuple(group) for _, group in groupby(sorted(runs, key=shared), shared)]
    following = dict(pairwise(dict.fromkeys(group[0].parts for group in groups)))
    return [
        Bundle(group[start : start + RUNS_IN_A_BUNDLE], store, following.get(group[0].parts, ()))
        for group in groups
        for start in range(0, len(group), RUNS_IN_A_BUNDLE)
    ]


def _check_precision(run: Run, record: Record) -> None:
    asked = run.settings["precision"]
    if record.info["precision"] != asked:
        raise ShiftlabError(f"A worker's device has no {asked}. Set `precision` to fp32.")


def _cause(fault: Exception) -> str:
    if isinstance(fault, ShiftlabError):
        return str(fault)
    if isinstance(fault, torch.OutOfMemoryError):
        return (
            "The device ran out of memory. Give each GPU a single worker, set `precision: bf16`, "
            "or use a larger GPU. Failing those, lower `batch_size` or `skip` the model."
        )
    frames = traceback.extract_tb(fault.__traceback__)
    *_, last = (frame for frame in frames if "/torch/" not in Path(frame.filename).as_posix())
    return (
        f"{type(fault).__name__}: {fault} ({last.filename}, line {last.lineno}). "
        "Mend that code, or `skip` the method."
    )
