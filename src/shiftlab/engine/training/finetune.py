"""Make a source model: load its starting weights, train it by its recipe, and score it."""

from copy import deepcopy
from pathlib import Path

import numpy as np
import torch

from shiftlab.data.images import ImageSet
from shiftlab.engine import passes
from shiftlab.engine.feeding import in_batches
from shiftlab.engine.training import low_rank
from shiftlab.engine.training.loop import fit
from shiftlab.files import value_digest
from shiftlab.methods.core.fast import suits_channels_last
from shiftlab.methods.core.precision import resolve
from shiftlab.methods.core.randomness import seeded
from shiftlab.methods.source import Source
from shiftlab.models.catalog import ModelCatalog, Recipe
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.weights import update
from shiftlab.models.weights.card import NETWORK
from shiftlab.models.weights.pretrained import assemble

BATCH_SIZE = 64


def train(
    start: Classifier, recipe: Recipe, images: ImageSet, resume: Path, stretches: int | None = None
) -> Classifier:
    """A trained copy. Training goes on from the snapshot at `resume`, if a killed one left it."""
    device, learner = start.device, Classifier(deepcopy(start.module), dict(start.card))
    if recipe.rank:
        with seeded(recipe.seed, torch.device("cpu")):
            low_rank.attach(learner.module, recipe.rank)
    layout = torch.channels_last if suits_channels_last(learner.module) else torch.preserve_format
    learner.module.to(device, memory_format=layout)  # type: ignore[call-overload]
    recipe = recipe.model_copy(update={"precision": resolve(recipe.precision, device)})
    network = [start.card[entry] for entry in (*NETWORK, "sha256")]
    key = value_digest([network, recipe.model_dump(mode="json"), images.labels.tolist()])
    learner.card["history"] = fit(learner, recipe, images, resume, key, stretches)
    return learner


def produce(
    catalog: ModelCatalog,
    name: str,
    images: ImageSet | None,
    classes: int,
    device: torch.device | str,
    resume: Path,
    stretches: int | None = None,
) -> Classifier:
    spec, start = catalog.spec(name), assemble(catalog, name, classes)
    start.module.to(device)
    if not spec.needs_training:
        return start
    assert images is not None and spec.recipe is not None
    learner = train(start, spec.recipe, images, resume, stretches)
    if not spec.recipe.rank:
        return learner
    update.apply(start.module, low_rank.changes(learner.module))
    return Classifier(start.module, learner.card)


def error(classifier: Classifier, images: ImageSet) -> float:
    """Top-1 error in percent."""
    batches = in_batches(np.arange(len(images)), BATCH_SIZE)
    source = Source(classifier.module)
    (answers,) = passes.stream([source], classifier, images, batches, "clean error")
    return 100 * int((answers.predictions != images.labels).sum()) / len(images)
