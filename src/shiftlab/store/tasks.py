"""Work for a worker. Each task takes a device, and files its results in the store."""

import traceback
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path

import torch

from shiftlab import methods
from shiftlab.data.images import ImageSet
from shiftlab.engine import passes
from shiftlab.engine.execute import execute
from shiftlab.engine.numbering import Numbering
from shiftlab.engine.spec import Run
from shiftlab.engine.training.finetune import error, produce
from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.stats import SourceStats
from shiftlab.models import checkpoint
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.weights import card
from shiftlab.store.code import Code
from shiftlab.store.entries import Key, Store
from shiftlab.store.parts import Part

RUNS_IN_A_BUNDLE = 6


@dataclass(frozen=True)
class Training:
    """A model's weights: trained by its recipe, or as published."""

    key: Key
    store: Store
    code: Code
    models: ModelCatalog
    train: Part | None
    classes: int

    def make(
        self, device: torch.device, resume: Path, stretches: int | None = None
    ) -> checkpoint.Classifier:
        train = self.train.open() if self.train else None
        return produce(self.models, self.key.name, train, self.classes, device, resume, stretches)

    def __call__(self, device: torch.device) -> None:
        resume = self.store.path(self.key).with_suffix(".resume")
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
        self.store.put(self.key, arrays := made.arrays(), card.digested(made.card, arrays))
        resume.unlink(missing_ok=True)


@dataclass(frozen=True)
class Scoring:
    """A model's error on the test split of its source."""

    key: Key
    store: Store
    code: Code
    weights: Key
    test: Part
    precision: str

    def __call__(self, device: torch.device) -> None:
        classifier = checkpoint.load(self.store.path(self.weights), device)
        clean_error = error(classifier, self.test.open(), self.precision)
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
    own_file: Path | None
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
    gib: float = 0  # of GPU memory, where known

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
        first, failures = self.runs[0], []
        classifier = checkpoint.load(self.store.path(first.weights), device)
        stats = SourceStats.load(self.store.path(first.stats)) if first.stats else None
        own, name = first.own_file, first.run.method
        method = methods.load_file(own) if own else methods.lookup(name)
        count = len(first.run.stream.passes)
        domains, clean = opened[:count], opened[count] if first.run.stream.clean else None
        for task in self.runs:
            if self.store.holds(task.key):  # from a worker that died later in this bundle
                continue
            try:
                record = execute(task.run, method, classifier, stats, domains, clean)
            except Exception as fault:
                failures.append(Failure(task.run, _cause(fault)))
                continue
            task.code.check()
            self.store.put(task.key, record.arrays, record.info)
        return failures


def bundle(runs: Iterable[Adapting], store: Store) -> list[Bundle]:
    """Runs on the same images stay close, so that the cache still holds those images."""

    def shared(task: Adapting) -> tuple[str, ...]:
        names = [task.run.reads, task.run.stream.images, task.run.stream.clean]
        return repr(names), task.run.model, task.run.method

    groups = [tuple(group) for _, group in groupby(sorted(runs, key=shared), shared)]
    following = dict(pairwise(dict.fromkeys(group[0].parts for group in groups)))
    return [
        Bundle(group[start : start + RUNS_IN_A_BUNDLE], store, following.get(group[0].parts, ()))
        for group in groups
        for start in range(0, len(group), RUNS_IN_A_BUNDLE)
    ]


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
