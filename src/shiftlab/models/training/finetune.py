"""Make a source model: load its starting weights, train it by its recipe, and score it."""

from pathlib import Path

import numpy as np
import torch

from shiftlab.data.images import ImageSet
from shiftlab.files import value_digest
from shiftlab.methods.core.precision import resolve
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.training.loop import autocast, fit, progress_bar, read_ahead
from shiftlab.models.weights.checkpoint import Classifier
from shiftlab.models.weights.pretrained import assemble

BATCH_SIZE = 64


def produce(
    catalog: ModelCatalog,
    name: str,
    train: ImageSet | None,
    test: ImageSet,
    device: torch.device | str,
    resume: Path,
) -> Classifier:
    """Training goes on from the snapshot at `resume`, if a killed one left it."""
    spec, device = catalog.spec(name), torch.device(device)
    classifier = assemble(catalog, name, len(test.classes))
    classifier.module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    precision = "fp32"
    if spec.recipe is not None:
        assert train is not None
        precision = resolve(spec.recipe.precision, device)
        recipe = spec.recipe.model_copy(update={"precision": precision})
        key = value_digest([classifier.card, recipe.model_dump(mode="json"), train.labels.tolist()])
        classifier.card["history"] = fit(classifier, recipe, train, resume, key)
    classifier.card["clean_error"] = error(classifier, test, precision)
    return classifier


@torch.no_grad()
def error(classifier: Classifier, images: ImageSet, precision: str = "fp32") -> float:
    """Top-1 error in percent."""
    device = next(classifier.module.parameters()).device
    chunks = np.split(np.arange(len(images)), range(BATCH_SIZE, len(images), BATCH_SIZE))
    batches = read_ahead(images, chunks, device)
    wrong = torch.zeros((), dtype=torch.int64, device=device)
    label = f"score {classifier.card['name']}"
    for pixels, labels in progress_bar(batches, label, len(chunks)):
        with autocast(precision, device):
            wrong += (classifier.module(classifier.preprocess(pixels)).argmax(1) != labels).sum()
    return 100 * int(wrong) / len(images)
