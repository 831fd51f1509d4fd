"""The model's passes over an album: source statistics, the adapting stream, the final weights."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn.modules.batchnorm import _BatchNorm

from shiftlab.cli.folder.album import Album
from shiftlab.cli.folder.classes import Classes
from shiftlab.cli.folder.request import Subject
from shiftlab.data.images import Indices
from shiftlab.errors import ShiftlabError
from shiftlab.methods import load_file, lookup
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.stats import SourceStats, source_stats
from shiftlab.models.weights.checkpoint import Classifier
from shiftlab.models.weights.pretrained import open_model
from shiftlab.models.weights.references import shown

SOURCE_BATCH = 64
NORM_IMAGES = 2048  # for the BatchNorm statistics of the saved weights


@dataclass(frozen=True)
class Answers:
    """One entry for each image, in the album's order."""

    predictions: Indices
    confidences: np.ndarray


@dataclass(frozen=True)
class Outcome:
    album: Album
    adapted: Method
    order: Indices
    batch_size: int
    before: Answers
    after: Answers

    @property
    def uses_batch_stats(self) -> bool:
        layers = self.album.classifier.module.modules()
        return self.adapted.settings.batch_stats and any(isinstance(m, _BatchNorm) for m in layers)


def find_method(name: str, settings: dict[str, Any]) -> type[Method]:
    method = load_file(name) if name.lower().endswith(".py") else lookup(name)
    if method.needs_labels:
        raise ShiftlabError(
            f"{method.title} trains on the test labels, so it is a bound for studies and not a "
            "way to predict. Choose a method that adapts without labels, such as cfa."
        )
    method.Settings.parse(settings, method.title)
    return method


def open_subject(subject: Subject) -> tuple[Classifier, Classes]:
    classifier = open_model(subject.model, architecture=subject.architecture)
    classifier.module.to("cuda" if torch.cuda.is_available() else "cpu")
    return classifier, Classes.of(classifier.card["classes"], subject.classes)


def measure(album: Album, subject: Subject, fisher: bool) -> SourceStats:
    """In one fixed order, so that --source and a saved file give the same results."""
    labels = album.labels
    assert labels is not None
    order = np.random.default_rng(0).permutation(len(album))
    batches = album.batches(order, SOURCE_BATCH, "source statistics")
    return source_stats(
        album.classifier.module,
        ((images, torch.from_numpy(labels[rows])) for rows, images in batches),
        fisher_images=2000 if fisher else 0,
        checkpoint=shown(subject.model),
    )


def stream(adapted: Method, album: Album, batch_size: int, seed: int) -> Outcome:
    """Predict each batch with the unadapted model, then with the adapting one."""
    unadapted = lookup("source")(album.classifier.module, precision=adapted.settings.precision)
    order = np.random.default_rng(seed).permutation(len(album))
    before, after = (Answers(np.empty_like(order), np.empty(len(order))) for _ in range(2))
    for number, (rows, images) in enumerate(album.batches(order, batch_size, "adapting"), 1):
        for model, answers in ((unadapted, before), (adapted, after)):
            confidences, predictions = model(images).softmax(1).cpu().max(1)
            if not confidences.isfinite().all():
                cure = "Lower --lr, or set --clip 1" if model is adapted else "Check the weights"
                raise ShiftlabError(f"{model.title} gave NaN at batch {number}. {cure}.")
            answers.predictions[rows], answers.confidences[rows] = predictions, confidences
    return Outcome(album, adapted, order, batch_size, before, after)


@torch.no_grad()
def adapted_classifier(outcome: Outcome) -> Classifier:
    """The weights at the end of the stream, as an ordinary model.

    Weights that were adapted under batch statistics do not suit the source's stored ones, so
    BatchNorm then stores the mean statistics of the stream's batches instead.
    """
    source, state = outcome.album.classifier, outcome.adapted.model.state_dict()
    module = copy.deepcopy(source.module)
    module.load_state_dict({name: state[name] for name in module.state_dict()})
    if outcome.uses_batch_stats:
        for layer in module.modules():
            if isinstance(layer, _BatchNorm):
                layer.reset_running_stats()
                layer.train().momentum = None
        sample = outcome.order[: max(NORM_IMAGES, outcome.batch_size)]
        whole = sample[: len(sample) // outcome.batch_size * outcome.batch_size or None]
        for _, images in outcome.album.batches(whole, outcome.batch_size, "saving"):
            module(images)
    if not all(value.isfinite().all() for value in module.state_dict().values()):
        raise ShiftlabError(f"{outcome.adapted.title} left NaN in the weights. Lower --lr.")
    settings = outcome.adapted.settings.model_dump(mode="json")
    history = {"method": outcome.adapted.title, "settings": settings, "seed": outcome.adapted.seed}
    card = source.card | {"clean_error": None, "published_error": None, "adapted": history}
    return Classifier(module, card)
