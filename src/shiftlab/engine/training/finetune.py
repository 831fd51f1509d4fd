"""Make a source model: load its starting weights, train it by its recipe, and score it."""

from pathlib import Path

import numpy as np
import torch

from shiftlab.data.images import ImageSet
from shiftlab.engine.feeding import in_batches, read_ahead
from shiftlab.engine.training.loop import autocast, fit
from shiftlab.files import value_digest
from shiftlab.methods.core.precision import arithmetic, resolve
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.weights.card import NETWORK
from shiftlab.models.weights.pretrained import assemble
from shiftlab.progress import progress

BATCH_SIZE = 64


def produce(
    catalog: ModelCatalog,
    name: str,
    train: ImageSet | None,
    classes: int,
    device: torch.device | str,
    resume: Path,
    stretches: int | None = None,
) -> Classifier:
    """Training goes on from the snapshot at `resume`, if a killed one left it."""
    spec, device = catalog.spec(name), torch.device(device)
    classifier = assemble(catalog, name, classes)
    classifier.module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if spec.recipe is not None:
        assert train is not None
        precision = resolve(spec.recipe.precision, device)
        recipe = spec.recipe.model_copy(update={"precision": precision})
        start = [classifier.card[entry] for entry in (*NETWORK, "sha256")]
        key = value_digest([start, recipe.model_dump(mode="json"), train.labels.tolist()])
        classifier.card["history"] = fit(classifier, recipe, train, resume, key, stretches)
    return classifier


@torch.no_grad()
def error(classifier: Classifier, images: ImageSet, precision: str = "fp32") -> float:
    """Top-1 error in percent."""
    device = classifier.device
    precision = resolve(precision, device)
    classifier.module.to(memory_format=torch.channels_last)
    chunks = in_batches(np.arange(len(images)), BATCH_SIZE)
    wrong = torch.zeros((), dtype=torch.int64, device=device)
    shown = progress(chunks, f"score {classifier.card['name']}", quiet_for=10)
    for pixels, labels in read_ahead(images, shown, device):
        with autocast(precision, device), arithmetic(precision, device):
            wrong += (classifier.module(classifier.preprocess(pixels)).argmax(1) != labels).sum()
    return 100 * int(wrong) / len(images)
