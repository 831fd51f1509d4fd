"""One method's share of the study: compute the runs that the store lacks, and table them all."""

import json
import sys
from collections import defaultdict
from dataclasses import asdict, dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import torch

from shiftlab import methods, tensorfile
from shiftlab.files import value_digest
from shiftlab.methods.core.precision import resolve
from shiftlab.methods.core.stats import SourceStats
from shiftlab.models.weights import checkpoint
from shiftlab.pipeline.stages import context
from shiftlab.progress import progress
from shiftlab.runs import table
from shiftlab.runs.code import PACKAGE, File, Sources, library_versions
from shiftlab.runs.execute import execute
from shiftlab.runs.spec import Run
from shiftlab.runs.store import Store
from shiftlab.study.study import Study

RECORD_VERSION = 1
RUNS_IN_A_TASK = 6


@dataclass(frozen=True)
class Job:
    """A run with all that it reads."""

    run: Run
    own_file: Path | None
    weights: File
    stats: File | None
    target: context.Dataset
    sources: Sources
    key: str


@dataclass(frozen=True)
class Task:
    """Jobs on the same model and images, so that a worker loads both once."""

    jobs: tuple[Job, ...]
    store: Store

    def __call__(self, device: torch.device) -> None:
        first, stream = self.jobs[0], self.jobs[0].run.stream
        classifier, stats = _load(first.weights, first.stats, device)
        own, name = first.own_file, first.run.method
        method = methods.load_file(own) if own else methods.lookup(name)
        domains = [
            first.target.decoded(corruption, stream.severity, stream.images)
            for corruption in stream.corruptions or [None]
        ]
        for job in self.jobs:
            if self.store.holds("run", job.key):
                continue
            record = execute(job.run, method, classifier, stats, domains)
            card = classifier.card
            made_by = {
                "checkpoint": job.weights.digest,
                "normalisation": f"mean {card['mean']}, std {card['std']}",
                "precision": resolve(job.run.settings["precision"], device),
                "device": device.type,
                "versions": library_versions(),
            }
            job.sources.check(job.weights, job.stats)
            path = self.store.path("run", job.key)
            tensorfile.write(path, "run", RECORD_VERSION, record.arrays, record.info | made_by)


@lru_cache(maxsize=1)
def _load(
    weights: File, stats: File | None, device: torch.device
) -> tuple[checkpoint.Classifier, SourceStats | None]:
    return checkpoint.load(weights.path, device), SourceStats.load(stats.path) if stats else None


def jobs(study: Study, name: str, verify: bool = True) -> list[Job]:
    """The method's runs, each with its key in the store."""
    runs, layout, workers = study.runs_of(study.items, name), study.layout, context.workers(study)
    own_file = layout.own_method(name) if name in study.params.own_methods else None
    code = own_file or PACKAGE / "methods" / f"{methods.METHODS[name].partition(':')[0]}.py"
    sources = Sources.of(code, "methods/__init__.py", "methods/core", "models", "runs", __file__)
    data = context.datasets(study, (run.stream.data for run in runs), verify)
    data_digests = {name: dataset.digest for name, dataset in data.items()}
    file = cache(File.of)

    found = []
    for run in runs:
        weights = file(layout.weights(run.model))
        stats = file(layout.stats(run.model)) if study.method(name).needs_stats else None
        inputs = [weights.digest, stats and stats.digest, data_digests[run.stream.data]]
        where = [workers.device, resolve(run.settings["precision"], workers.device)]
        key = value_digest([asdict(run), inputs, sources.digest, where])
        found.append(Job(run, own_file, weights, stats, data[run.stream.data], sources, key))
    return found


def run(study: Study, name: str) -> None:
    store, wanted = context.store(study), jobs(study, name)
    new = [job for job in wanted if store.lacks("run", job.key)]
    context.announce(f"{name} runs", len(wanted), len(new))
    if new:
        with progress(None, name, total=len(new), unit="run") as bar:
            for task in context.workers(study).run(_tasks(new, store)):
                bar.update(len(task.jobs))

    rows = [_row(job, store) for job in sorted(wanted, key=lambda job: job.run.id)]
    table.write(study.layout.results(name), rows, table.RESULTS)
    table.write(study.layout.costs(name), rows, table.COSTS)
    for status in ("collapsed", "diverged"):
        if flagged := sum(row["status"] == status for row in rows):
            print(
                f"{name}: {flagged} of {len(rows)} runs {status}. They are flagged and stay in "
                "the means. A lower `lr` or `clip` makes it rarer.",
                file=sys.stderr,
            )


def _tasks(new: list[Job], store: Store) -> list[Task]:
    """Runs on the same images stay close, so that the cache still holds those images."""
    groups: dict[tuple[str, str], list[Job]] = defaultdict(list)
    for job in new:
        stream = job.run.stream
        images = repr((stream.data, stream.corruptions, stream.severity, stream.images))
        groups[images, job.run.model].append(job)
    return [
        Task(tuple(group[start : start + RUNS_IN_A_TASK]), store)
        for _, group in sorted(groups.items())
        for start in range(0, len(group), RUNS_IN_A_TASK)
    ]


def _row(job: Job, store: Store) -> dict[str, Any]:
    run, stream = job.run, job.run.stream
    cure = "Run `dvc repro` again. With Ray, every node must see the same store."
    arrays, info = tensorfile.read(store.path("run", job.key), "run", RECORD_VERSION, cure)
    return {
        **asdict(stream),
        **arrays,
        **info,
        **{name: json.dumps(info[name], sort_keys=True) for name in ("diagnostics", "versions")},
        "id": run.id,
        "model": run.model,
        "method": run.method,
        "settings": run.settings_json,
        "seed": run.seed,
        "corruption": "+".join(stream.corruptions),
        "severity": stream.severity or 0,
    }
