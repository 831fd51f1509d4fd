"""Turn every model of the study into a weights file: trained by its recipe, or as published."""

import sys
from dataclasses import dataclass
from typing import Any

import torch

from shiftlab.errors import ShiftlabError
from shiftlab.files import value_digest
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.training.finetune import produce
from shiftlab.models.weights.card import read_card, warning
from shiftlab.pipeline.stages import context
from shiftlab.runs.code import Sources
from shiftlab.runs.store import Store
from shiftlab.study import manifests
from shiftlab.study.study import Study


@dataclass(frozen=True)
class Training:
    models: ModelCatalog
    name: str
    source: context.Dataset
    sources: Sources
    store: Store
    key: str
    start: str | None = None  # SHA-256 of the starting weights that `key` stands for

    def __call__(self, device: torch.device) -> None:
        if self.store.holds("weights", self.key):
            return
        path = self.store.path("weights", self.key)
        resume = path.with_suffix(".resume")
        train = self.source.open("train") if self.models.spec(self.name).recipe else None
        classifier = produce(
            self.models, self.name, train, self.source.open("test"), device, resume
        )
        try:
            self.source.verify()
            self.sources.check()
            if self.start not in (None, classifier.card["sha256"]):
                raise ShiftlabError(manifests.other_weights(self.name))
        except ValueError:
            resume.unlink(missing_ok=True)  # it may hold steps taken on the changed inputs
            raise
        classifier.save(path)
        resume.unlink(missing_ok=True)


def run(study: Study) -> dict[str, dict[str, Any]]:
    """Returns the card of each model."""
    if changed := list(manifests.changed_weights(study)):
        raise ShiftlabError("\n".join(changed))
    store, workers = context.store(study), context.workers(study)
    specs = {name: study.models.spec(name) for name in study.models_of(study.items)}
    data = context.datasets(study, (spec.source for spec in specs.values()))
    sources = Sources.of("models", __file__)
    tasks = []
    for name, spec in specs.items():
        start = manifests.read_manifest(study.layout.weights_manifest(name))
        made_of = [name, spec.model_dump(mode="json"), start, data[spec.source].digest]
        key = value_digest([*made_of, sources.digest, workers.device])
        source, digest = data[spec.source], start.get("sha256")
        tasks.append(Training(study.models, name, source, sources, store, key, digest))

    context.complete(study, "weights", tasks, "models")
    cards = {}
    for task in tasks:
        store.export("weights", task.key, study.layout.weights(task.name))
        cards[task.name] = read_card(study.layout.weights(task.name))
        if message := warning(cards[task.name]):
            print(f"Warning: {message}", file=sys.stderr)
    return cards
