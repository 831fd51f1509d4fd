"""One pass of each model over its source's training images, kept as a moment file."""

from dataclasses import dataclass

import numpy as np
import torch

from shiftlab.files import keep_folder, value_digest
from shiftlab.methods.core.stats import source_stats
from shiftlab.models.training.loop import read_ahead
from shiftlab.models.weights import checkpoint
from shiftlab.pipeline.stages import context
from shiftlab.progress import progress
from shiftlab.runs.code import File, Sources
from shiftlab.runs.store import Store
from shiftlab.study.study import Study

BATCH_SIZE = 64  # EATA's Fisher information depends on it


@dataclass(frozen=True)
class Pass:
    name: str
    weights: File
    source: context.Dataset
    images: int | None
    fisher_images: int
    sources: Sources
    store: Store
    key: str

    def __call__(self, device: torch.device) -> None:
        if self.store.holds("moments", self.key):
            return
        classifier = checkpoint.load(self.weights.path, device)
        train = self.source.open("train", self.images)
        # Shuffled, since the Fisher information comes from the first images alone.
        order = np.random.default_rng(0).permutation(len(train))
        chunks = np.split(order, range(BATCH_SIZE, len(order), BATCH_SIZE))
        read = read_ahead(train, progress(chunks, self.name, quiet_for=20, unit="batch"), device)
        batches = ((classifier.preprocess(pixels), labels) for pixels, labels in read)
        stats = source_stats(
            classifier.module, batches, fisher_images=self.fisher_images, checkpoint=self.name
        )
        self.source.verify()
        self.sources.check(self.weights)
        stats.save(self.store.path("moments", self.key))


def run(study: Study) -> list[str]:
    """Returns the models that needed a moment file."""
    store, device, layout = context.store(study), context.workers(study).device, study.layout
    specs = {name: study.models.spec(name) for name in study.stats_of(study.items)}
    data = context.datasets(study, (spec.source for spec in specs.values()))
    sources = Sources.of("methods/core", "models", __file__)
    tasks = []
    for name, spec in specs.items():
        source, weights = data[spec.source], File.of(layout.weights(name))
        sizes = (spec.stats_images, spec.fisher_images)
        key = value_digest([name, weights.digest, source.digest, sizes, sources.digest, device])
        tasks.append(Pass(name, weights, source, *sizes, sources, store, key))

    context.complete(study, "moments", tasks, "moment files")
    for task in tasks:
        store.export("moments", task.key, layout.stats(task.name))
    keep_folder(layout.outputs / "stats")
    return list(specs)
