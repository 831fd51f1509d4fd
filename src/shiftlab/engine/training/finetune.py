"""Make a source model: load its starting weights, train it by its recipe, and score it."""

from copy import deepcopy
from pathlib import Path

import numpy as np
import torch

from shiftlab.data.images import ImageSet
from shiftlab.engine import passes
from shiftlab.engine.streams import in_batches
from shiftlab.engine.training import low_rank
from shiftlab.engine.training.loop import fit
from shiftlab.files import value_digest
from shiftlab.methods.core.fast import suits_channels_last
from shiftlab.methods.core.precision import resolve
from shiftlab.methods.core.randomness import seeded
from shiftlab.methods.source import Source
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.spec import Recipe
from shiftlab.models.weights import update
from shiftlab.models.weights.card import NETWORK, Card
from shiftlab.models.weights.pretrained import assemble

SCORING_BATCH = 64


def train(
    start: Classifier,
    recipe: Recipe,
    images: ImageSet,
    resume: Path,
    history_points: int | None = None,
) -> Classifier:
    """Train a copy of `start`, going on from the snapshot at `resume` if a killed training left it.

    With `history_points`, training stops once its history has that many.
    """
    device = start.device
    learner = Classifier(deepcopy(start.module), start.card.copy())
    if recipe.rank:
        with seeded(recipe.seed, torch.device("cpu")):
            low_rank.attach(learner.module, recipe.rank)
    layout = torch.channels_last if suits_channels_last(learner.module) else torch.preserve_format
    learner.module.to(device, memory_format=layout)  # type: ignore[call-overload]
    recipe = recipe.model_copy(update={"precision": resolve(recipe.precision, device)})
    key = _snapshot_key(start.card, recipe, images)
    learner.card["history"] = fit(learner, recipe, images, resume, key, history_points)
    return learner


def produce(
    catalog: ModelCatalog,
    name: str,
    images: ImageSet | None,
    classes: int,
    device: torch.device | str,
    resume: Path,
    history_points: int | None = None,
) -> Classifier:
    """The finished model: its starting weights, trained on `images` if it needs training."""
    spec = catalog.spec(name)
    start = assemble(catalog, name, classes)
    start.module.to(device)
    if not spec.needs_training:
        return start
    assert images is not None and spec.recipe is not None
    learner = train(start, spec.recipe, images, resume, history_points)
    if not spec.recipe.rank:
        return learner
    # The factors are merged as their file would hold them, so that both give the same weights.
    update.apply(start.module, low_rank.changes(learner.module))
    return Classifier(start.module, learner.card)


def error(classifier: Classifier, images: ImageSet) -> float:
    """The top-1 error in percent."""
    batches = in_batches(np.arange(len(images)), SCORING_BATCH)
    source = Source(classifier.module)
    (answers,) = passes.stream([source], classifier, images, batches, "clean error")
    mistakes = int((answers.predictions != images.labels).sum())
    return 100 * mistakes / len(images)


def _snapshot_key(card: Card, recipe: Recipe, images: ImageSet) -> str:
    """A digest of the network, its starting weights, the recipe and the labels."""
    network = [card[key] for key in NETWORK]
    start = [*network, card["sha256"]]
    return value_digest([start, recipe.model_dump(mode="json"), images.labels.tolist()])
