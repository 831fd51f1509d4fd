"""What a method makes of an album: its answers before and after, and the final weights."""

import copy
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.modules.batchnorm import _BatchNorm

from shiftlab.cli.folder.album import Album
from shiftlab.cli.folder.classes import Classes
from shiftlab.cli.folder.request import Subject
from shiftlab.data.images import Indices
from shiftlab.data.streams import arrange
from shiftlab.errors import ShiftlabError
from shiftlab.methods import load_file, lookup
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.precision import arithmetic
from shiftlab.methods.core.stats import SourceStats
from shiftlab.models.feeding import in_batches
from shiftlab.models.weights.checkpoint import Classifier
from shiftlab.models.weights.pretrained import open_model
from shiftlab.models.weights.references import shown
from shiftlab.runs import passes
from shiftlab.runs.devices import choose
from shiftlab.runs.passes import Answers

NORM_IMAGES = 2048  # for the BatchNorm statistics of the saved weights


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
    classifier.module.to(choose("auto"))
    return classifier, Classes.of(classifier.card["classes"], subject.classes)


def measure(album: Album, subject: Subject, fisher: bool) -> SourceStats:
    return passes.measure(album.classifier, album.images, 2000 * fisher, shown(subject.model))


def stream(adapted: Method, album: Album, batch_size: int, seed: int) -> Outcome:
    """Predict each batch with the unadapted model, then with the adapting one."""
    unadapted = lookup("source")(album.classifier.module, precision=adapted.settings.precision)
    order = arrange("shuffled", [album.images.labels], seed)
    models, batches = [unadapted, adapted], in_batches(order, batch_size)
    before, after = passes.stream(
        models, album.classifier, album.images, batches, "adapting", until_no_answer=True
    )
    for number, rows in enumerate(batches, 1):
        for model, answers in zip(models, (before, after), strict=True):
            if (answers.predictions[rows] == passes.NO_ANSWER).any():
                cure = "Lower --lr, or set --clip 1" if model is adapted else "Check the weights"
                raise ShiftlabError(f"{model.title} gave NaN at batch {number}. {cure}.")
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
        batches = in_batches(whole, outcome.batch_size)
        for images, _ in passes.inputs(source, outcome.album.images, batches, "saving"):
            with arithmetic(outcome.adapted.network.precision, source.device):
                module(images)
    if not all(value.isfinite().all() for value in module.state_dict().values()):
        raise ShiftlabError(f"{outcome.adapted.title} left NaN in the weights. Lower --lr.")
    settings = outcome.adapted.settings.model_dump(mode="json")
    history = {"method": outcome.adapted.title, "settings": settings, "seed": outcome.adapted.seed}
    card = source.card | {"clean_error": None, "published_error": None, "adapted": history}
    return Classifier(module, card)
