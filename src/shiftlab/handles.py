"""A study's models, statistics, streams and runs, as objects for a user's own code."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from torch import Tensor, nn

from shiftlab.data.images import ImageSet
from shiftlab.engine import execute, passes, streams
from shiftlab.engine.spec import Run
from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.moments import SourceStats
from shiftlab.models import checkpoint
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.weights.card import Card
from shiftlab.papers.declare import CLEAN, OWN, Figure, Need
from shiftlab.schema import fold
from shiftlab.stages import compute, download
from shiftlab.study.params import Comparison, Grid, Scale
from shiftlab.study.state import current_tasks
from shiftlab.study.study import Study
from shiftlab.study.tasks import Tasks
from shiftlab.workers.devices import choose

Batches = Iterator[tuple[Tensor, Tensor]]
_NAME = "python"  # of the scale and the comparison that stand for a call
_SEEDED = "pl"  # any method but Source, whose one run has no seed
_NEEDING_STATS = "cfa"  # any method that reads source statistics


def open_study(folder: str | Path = ".", scale: str | None = None) -> "Handles":
    """The study whose params.yaml lies in `folder`."""
    return Handles(Study.load(Path(folder).expanduser(), fold(scale)))


class Handles:
    """What a call needs is downloaded, trained or measured as the pipeline would, and kept in the
    store. No stage's output changes."""

    def __init__(self, study: Study) -> None:
        self._study = study

    def model(self, name: str) -> nn.Module:
        """The trained network, on the study's device. It takes normalised images."""
        with self._tasks([self._need(name)]) as tasks:
            return self._classifier(tasks).module

    def stats(self, model: str, images: int | None = None) -> SourceStats:
        """The model's source statistics, from as many images as its `stats_images` or `images`."""
        self._comparison(model, [CLEAN], stats_images=images)  # which refuses a wrong number
        need = replace(self._need(model), method=_NEEDING_STATS, stats_images=images)
        with self._tasks([need]) as tasks:
            return self._stats(tasks)

    def batches(
        self,
        model: str,
        data: str,
        corruption: str | None = None,
        severity: int = 5,
        seed: int = 1,
        **stream: Any,
    ) -> Batches:
        """Normalised images and their labels, as a run with this seed meets them. `stream` takes a
        comparison's keys, such as `batch_size`, `images`, `order` and `imbalance`."""
        keys: dict[str, Any] = {"severities": severity, "seeds": seed}
        if corruption:
            keys["corruptions"] = corruption
        study = self._comparison(model, [data], **keys | stream)
        runs = study.all_runs(_SEEDED)
        if len(runs) != 1:
            raise ShiftlabError(f"That names {len(runs)} streams. Give one `corruption` of {data}.")
        return self._batches(runs[0])

    def batches_of(self, run: str) -> Batches:
        """The batches of the run with this id, which is from `shiftlab.load_runs`."""
        return self._batches(self._run(run))

    def replay(self, run: str) -> Method:
        """Compute the run with this id again, and return its model as the stream left it."""
        return self._replay(self._run(run))

    def _replay(self, run: Run) -> Method:
        with self._tasks(self._needs_of(run)) as tasks:
            classifier = self._classifier(tasks)
            method = tasks.study.method(run.method).implementation
            stats = self._stats(tasks) if method.needs_stats else None
            domains = self._domains(tasks, run)
        target = execute.whole_target(run.stream, domains)
        batches = streams.arrival(run, [domain.labels for domain in domains])
        timed, _ = execute.set_up(run, method, classifier, stats, target, batches[0])
        passes.stream([timed], classifier, target, batches, run.stream.data)
        return timed.adapted

    def _batches(self, run: Run) -> Batches:
        with self._tasks(self._needs_of(run.source_run)) as tasks:
            classifier = self._classifier(tasks)
            domains = self._domains(tasks, run.source_run)
        target = execute.whole_target(run.stream, domains)
        batches = streams.arrival(run, [domain.labels for domain in domains])
        return passes.inputs(classifier, target, batches, run.stream.data)

    def _run(self, run_id: str) -> Run:
        study = current_tasks(self._study).study
        for run in study.all_runs(every_setting=True):
            if run.id == run_id:
                return run
        raise ShiftlabError(
            f"No selected table of the {study.name} scale has the run {run_id!r}. Give an id from "
            "the index of load_runs(), whose column `tables` is not empty."
        )

    def _comparison(self, model: str, targets: list[str], **keys: Any) -> Study:
        """The study of a comparison with these keys, which checks them as params.yaml's are."""
        given = {"model": model, "targets": targets, "methods": [_SEEDED]} | keys
        comparisons = {_NAME: Comparison.parse(given)}
        return self._private(self._study.scale.roles, comparisons)

    def _private(self, roles: dict[str, str], comparisons: dict[str, Comparison]) -> Study:
        """The study with another scale, whose grid thins nothing."""
        scale = Scale(tables=(OWN,), roles=roles, grid=Grid())
        changes = {"scales": {_NAME: scale}, "comparisons": comparisons}
        study = Study.of(
            self._study.params.model_copy(update=changes), self._study.layout.root, _NAME
        )
        if comparisons:
            study.check()
        return study

    def _need(self, model: str) -> Need:
        name = self._study.models.spec(self._study.bind(fold(model))).name
        return Need(OWN, _NAME, name, CLEAN, "source")

    def _needs_of(self, run: Run) -> list[Need]:
        """One for each set of images that the run reads."""
        stream = run.stream
        plain = Need(OWN, _NAME, run.model, stream.data, run.method, run.settings)
        plain = replace(plain, images=stream.images, stats_images=run.stats_images)
        needs = [
            replace(
                plain,
                target=data,
                corruptions=(corruption,) if corruption else None,
                severities=(severity or 5,),
                imbalance=stream.imbalance,
            )
            for data, corruption, severity in stream.passes
        ]
        return [*needs, replace(plain, target=stream.clean)] if stream.clean else needs

    @contextmanager
    def _tasks(self, needs: Iterable[Need]) -> Iterator[Tasks]:
        """The tasks of a study of these needs alone, once its model is in the store."""
        series: dict = {(str(number),): need for number, need in enumerate(needs)}
        item = Figure(name=_NAME, title="", series=series)
        with TemporaryDirectory() as folder:
            study = self._private({}, {}).only([item]).writing_to(Path(folder))
            recorded = self._study.layout.manifests
            if recorded.is_dir():  # which spares opening every set again
                shutil.copytree(recorded, study.layout.manifests)
            download.fetch_everything(study)
            tasks = compute.read_images(study)
            compute.complete(tasks, tasks.trainings(), "models")
            compute.make_whole(tasks, tasks.trainings(), "models")
            yield Tasks(study, check_files=False)

    def _classifier(self, tasks: Tasks) -> Classifier:
        (model,) = tasks.study.used_models()
        path = tasks.store.path(tasks.training(model).key)
        loaded = checkpoint.load(path, choose(self._study.params.compute.device))
        names = Card(class_names=list(tasks.class_names(model)))
        return Classifier(loaded.module, loaded.card | names)

    def _stats(self, tasks: Tasks) -> SourceStats:
        (measuring,) = tasks.measurings()
        compute.complete(tasks, [measuring], "moment files")
        compute.make_whole(tasks, [measuring], "moment files")
        return SourceStats.load(tasks.store.path(measuring.key))

    def _domains(self, tasks: Tasks, run: Run) -> list[ImageSet]:
        task = tasks.adapting(run)
        compute.supply(tasks, [task])
        pairs = zip(task.parts, task.numberings, strict=True)
        opened = [numbering.apply(part.open(task.parts)) for part, numbering in pairs]
        return opened[: len(run.stream.passes)]
