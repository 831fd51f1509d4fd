"""Make a source model: load its weights, train it if it has a recipe, and score it."""

from pathlib import Path

import numpy as np
import torch

from shiftlab.data.images import ImageSet
from shiftlab.errors import ShiftlabError
from shiftlab.files import file_digest
from shiftlab.methods.core.precision import resolve
from shiftlab.models.assemble import assemble
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.downloads import fetch_weights
from shiftlab.models.training import autocast, fit, progress_bar, read_ahead
from shiftlab.tensorfile import arrays_digest

SCORING_BATCH = 128


def produce(
    catalog: ModelCatalog,
    name: str,
    train: ImageSet | None,
    test: ImageSet,
    device: torch.device | str,
    resume: Path,
) -> Classifier:
    """The finished model, with its error on `test` on its card.

    Long training keeps a snapshot at `resume`, and a later call continues from it.
    """
    spec, device = catalog.spec(name), torch.device(device)
    if not len(test) or (spec.recipe and not train):
        raise ShiftlabError(f"'{spec.source}' has no images to train or score {name} on. Add some.")
    digest = fetch_weights(catalog, name)["sha256"]
    classifier = assemble(spec, len(test.classes), catalog.path(name), digest)
    module, card = classifier.module, classifier.card
    precision = resolve(spec.recipe.precision, device) if spec.recipe else "fp32"
    card |= {"class_names": list(test.classes), "precision": precision, "clean_images": len(test)}
    module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if spec.recipe and train:
        if train.classes != test.classes:
            raise ShiftlabError(
                f"The training and test images of '{spec.source}' have different classes. "
                "Give both splits the same ones."
            )
        recipe = spec.recipe.model_copy(update={"precision": precision})
        card["history"] = fit(classifier, recipe, train, resume, _training_key(classifier, train))
    card["clean_error"] = error_percent(classifier, test, precision)
    module.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    resume.unlink(missing_ok=True)
    return classifier


def error_percent(classifier: Classifier, images: ImageSet, precision: str = "fp32") -> float:
    device = next(classifier.module.parameters()).device
    rows = np.split(np.arange(len(images)), range(SCORING_BATCH, len(images), SCORING_BATCH))
    batches = progress_bar(read_ahead(images, rows, device), "clean error", len(rows))
    with torch.no_grad(), autocast(precision, device):
        wrong = sum(
            (classifier.module(classifier.preprocess(pixels)).argmax(1) != labels).sum()
            for pixels, labels in batches
        )
    return 100 * int(wrong) / len(images)


def _training_key(classifier: Classifier, train: ImageSet) -> str:
    """What a snapshot must share with this training: the model, the images and the code."""
    sample = np.linspace(0, len(train) - 1, min(len(train), 64), dtype=np.int64)
    code = [file_digest(path) for path in sorted(Path(__file__).parent.glob("*.py"))]
    images = {"labels": train.labels, "sample": train.read(sample)}
    return arrays_digest(images, [classifier.card, code, torch.__version__])
