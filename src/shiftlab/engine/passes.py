"""The two passes over images: a stream through adapting models, and a source for statistics."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shiftlab.data.images import ImageSet, Indices
from shiftlab.engine import meters
from shiftlab.engine.feeding import in_batches, read_ahead
from shiftlab.methods.core.layers import matching
from shiftlab.methods.core.readout import two_sided
from shiftlab.methods.core.stats import SourceStats, source_stats
from shiftlab.models.checkpoint import Classifier
from shiftlab.progress import progress

NO_ANSWER = -1  # the prediction for an image whose logits are not finite
SOURCE_BATCH = 64  # EATA's Fisher information depends on it


class Predictor(Protocol):
    """A method, or a protocol's wrapper around one."""

    @property
    def needs_labels(self) -> bool: ...

    def __call__(self, images: Tensor, labels: Tensor | None, /) -> Tensor: ...


@dataclass(frozen=True)
class Answers:
    """What one model said of each image, in the order of the data set."""

    predictions: NDArray[np.int32]
    confidences: NDArray[np.float32]
    seconds: float


def inputs(
    classifier: Classifier, images: ImageSet, batches: Sequence[Indices], label: str
) -> Iterator[tuple[Tensor, Tensor]]:
    """Each batch as the model takes it, with its labels."""
    shown = progress(batches, label, quiet_for=10, unit="batch")
    for pixels, labels in read_ahead(images, shown, classifier.device):
        yield classifier.preprocess(pixels), labels


def stream(
    models: Sequence[Predictor],
    classifier: Classifier,
    target: ImageSet,
    batches: Sequence[Indices],
    label: str,
    until_no_answer: bool = False,
) -> list[Answers]:
    """Read each batch once, and let every model predict it in turn."""
    device, order = classifier.device, np.concatenate(batches)
    watches = [meters.Stopwatch(device) for _ in models]
    shape = len(models), len(order)
    predicted = torch.full(shape, NO_ANSWER, dtype=torch.int32, device=device)
    confidence = torch.zeros(shape, device=device)
    done = 0
    for images, labels in inputs(classifier, target, batches, label):
        here = slice(done, done := done + len(images))
        for row, (model, watch) in enumerate(zip(models, watches, strict=True)):
            with watch.lap():
                logits = model(images, labels if model.needs_labels else None)
            logits = two_sided(logits)
            predicted[row, here] = logits.argmax(1).where(logits.isfinite().all(1), NO_ANSWER)
            confidence[row, here] = logits.softmax(1).amax(1)
        if until_no_answer and (predicted[:, here] == NO_ANSWER).any():
            break
    back = np.argsort(order)
    rows = zip(predicted.cpu().numpy(), confidence.cpu().numpy(), watches, strict=True)
    return [Answers(top[back], scores[back], watch.seconds()) for top, scores, watch in rows]


def measure(
    classifier: Classifier,
    source: ImageSet,
    fisher_images: int,
    name: str,
    data: str = "",
    layers: Sequence[str] = (),
) -> SourceStats:
    """In one fixed, shuffled order, since the Fisher information is of the first images alone.

    One of `layers` that the model lacks is passed over: the method that wants it will say so.
    """
    order = np.random.default_rng(0).permutation(len(source))
    batches = inputs(classifier, source, in_batches(order, SOURCE_BATCH), f"statistics of {name}")
    held = [pattern for pattern in layers if matching(classifier.module, pattern)]
    return source_stats(
        classifier.module,
        batches,
        fisher_images=fisher_images,
        checkpoint=name,
        data=data,
        layers=held,
    )
