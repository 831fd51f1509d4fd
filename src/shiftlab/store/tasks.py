"""Work for a worker. Each task takes a device, and files its results in the store."""

import traceback
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, pairwise
from pathlib import Path

import torch

from shiftlab import methods
from shiftlab.data.images import ImageSet
from shiftlab.engine import passes
from shiftlab.engine.execute import Record, execute
from shiftlab.engine.numbering import Numbering
from shiftlab.engine.spec import Run
from shiftlab.engine.training.finetune import error, produce
from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.stats import SourceStats
from shiftlab.models import checkpoint
from shiftlab.models.catalog import ModelCatalog
from shiftlab.store.code import Code, Input
from shiftlab.store.entries import Key, Store
from shiftlab.store.parts import Part

RUNS_IN_A_TASK = 6


@dataclass(frozen=True)
class Training:
    """A model's weights: trained by its recipe, or as published."""

    key: Key
    store: Store
    code: Code
    models: ModelCatalog
    train: Part | None
    classes: int
    start: str | None  # SHA-256 of the starting weights that `key` stands for

    def make(
        self, device: torch.device, resume: Path, stretches: int | None = None
    ) -> checkpoint.Classifier:
        train = self.train.open() if self.train else None
        return produce(self.models, self.key.name, train, self.classes, device, resume, stretches)

    def __call__(self, device: torch.device) -> None:
        if self.store.holds(self.key):
            return
        resume = self.store.path(self.key).with_suffix(".resume")
        classifier = self.make(device, resume)
        try:
            if self.train:
                self.train.verify()
            self.code.check()
            if self.start != classifier.card["sha256"]:
                raise ShiftlabError(
                    f"The weights of '{self.key.name}' have changed while the stage was running. "
                    "Run `dvc repro` again."
                )
        except ShiftlabError:
            resume.unlink(missing_ok=True)  # it may hold steps taken on the changed inputs
            raise
        self.store.put(self.key, classifier.arrays(), classifier.card)
        resume.unlink(missing_ok=True)


@dataclass(frozen=True)
class Scoring:
    """A model's error on the test split of its source."""

    key: Key
    store: Store
    code: Code
    weights: Input
    test: Part
    precision: str

    def __call__(self, device: torch.device) -> None:
        if not self.store.holds(self.key):
            classifier = checkpoint.load(self.weights.path, device)
            clean_error = error(classifier, self.test.open(), self.precision)
            self.code.check(self.weights)
            self.store.put(self.key, {}, {"clean_error": clean_error})


@dataclass(frozen=True)
class Measuring:
    """A model's source statistics."""

    key: Key
    store: Store
    code: Code
    weights: Input
    train: Part
    fisher_images: int
    layers: tuple[str, ...] = ()

    def __call__(self, device: torch.device) -> None:
        if not self.store.holds(self.key):
            classifier = checkpoint.load(self.weights.path, device)
            names = self.key.name, self.train.dataset.name
            stats = passes.measure(
                classifier, self.train.open(), self.fisher_images, *names, self.layers
            )
            self.train.verify()
            self.code.check(self.weights)
            self.store.put(self.key, *stats.contents())


@dataclass(frozen=True)
class Job:
    """A run with all that it reads."""

    key: Key
    code: Code
    run: Run
    own_file: Path | None
    weights: Input
    stats: Input | None
    parts: tuple[Part, ...]  # those of `run.reads`
    numberings: tuple[Numbering, ...]  # of each part
    earlier: Record | None = None  # an adopted record, which is only judged and filed


@dataclass(frozen=True)
class Failure:
    run: Run
    cause: str  # with its cure


@dataclass(frozen=True)
class Running:
    """Jobs of one method on the same model and images, so that a worker loads these once."""

    jobs: tuple[Job, ...]
    store: Store
    upcoming: tuple[Part, ...] = ()  # the images that the study needs next

    def __call__(self, device: torch.device) -> list[Failure]:
        parts = self.jobs[0].parts
        numbering = dict(zip(parts, self.jobs[0].numberings, strict=True))
        opened = {part: numbering[part].apply(part.open(parts)) for part in numbering}
        domains = [opened[part] for part in parts]
        # While a GPU works, the CPU decodes. A fault in those images shows when their turn comes.
        with ThreadPoolExecutor(1) as decoder:
            if device.type != "cpu":
                for part in self.upcoming:
                    decoder.submit(part.open, [*parts, *self.upcoming])
            return self._perform(domains, device)

    def _perform(self, opened: list[ImageSet], device: torch.device) -> list[Failure]:
        """A run that raises does not stop the others."""
        first, failures = self.jobs[0], []
        classifier, stats = _load(first.weights, first.stats, device)
        own, name = first.own_file, first.run.method
        method = methods.load_file(own) if own else methods.lookup(name)
        count = len(first.run.stream.passes)
        domains, clean = opened[:count], opened[count] if first.run.stream.clean else None
        for job in self.jobs:
            if self.store.holds(job.key):
                continue
            try:
                record = job.earlier or execute(job.run, method, classifier, stats, domains, clean)
            except Exception as fault:
                failures.append(Failure(job.run, _cause(fault)))
                continue
            job.code.check(job.weights, job.stats)
            self.store.put(job.key, record.arrays, record.info)
        return failures


def bundle(jobs: Iterable[Job], store: Store) -> list[Running]:
    """Runs on the same images stay close, so that the cache still holds those images."""

    def shared(job: Job) -> tuple[str, ...]:
        names = [job.run.reads, job.run.stream.images, job.run.stream.clean]
        return repr(names), job.run.model, job.run.method

    groups = [list(group) for _, group in groupby(sorted(jobs, key=shared), shared)]
    streams = list(dict.fromkeys(group[0].parts for group in groups))
    following = dict(pairwise(streams))
    return [
        Running(
            tuple(group[start : start + RUNS_IN_A_TASK]), store, following.get(group[0].parts, ())
        )
        for group in groups
        for start in range(0, len(group), RUNS_IN_A_TASK)
    ]


@lru_cache(maxsize=1)
def _load(
    weights: Input, stats: Input | None, device: torch.device
) -> tuple[checkpoint.Classifier, SourceStats | None]:
    return checkpoint.load(weights.path, device), SourceStats.load(stats.path) if stats else None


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
