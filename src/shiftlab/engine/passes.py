"""The two passes over images: a stream through adapting models, and a source for statistics."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from shiftlab.data.images import ImageSet, Indices
from shiftlab.engine import meters
from shiftlab.engine.answers import NO_ANSWER, Answers
from shiftlab.engine.feeding import read_ahead
from shiftlab.engine.streams import in_batches
from shiftlab.methods.core.layers import matching
from shiftlab.methods.core.moments import SourceStats
from shiftlab.methods.core.readout import two_sided
from shiftlab.methods.core.stats import source_stats
from shiftlab.models.checkpoint import Classifier
from shiftlab.progress import progress

SOURCE_BATCH = 64  # EATA's Fisher information depends on it


class Predictor(Protocol):
    """A method, or a protocol's wrapper around one."""

    @property
    def needs_labels(self) -> bool: ...

    def __call__(self, images: Tensor, labels: Tensor | None, /) -> Tensor: ...


class _Recorder:
    """Times one model and notes its answers. They stay on the device until the stream ends."""

    def __init__(self, model: Predictor, count: int, device: torch.device) -> None:
        self.model = model
        self.stopwatch = meters.Stopwatch(device)
        self.predictions = torch.full((count,), NO_ANSWER, dtype=torch.int32, device=device)
        self.confidences = torch.zeros(count, device=device)

    def predict(self, images: Tensor, labels: Tensor, positions: slice) -> None:
        """Predict the batch that has these positions in the stream."""
        with self.stopwatch.lap():
            logits = self.model(images, labels if self.model.needs_labels else None)
        logits = two_sided(logits)
        finite = logits.isfinite().all(1)
        self.predictions[positions] = torch.where(finite, logits.argmax(1), NO_ANSWER)
        self.confidences[positions] = logits.softmax(1).amax(1)

    def failed(self, positions: slice) -> bool:
        return bool((self.predictions[positions] == NO_ANSWER).any())

    def answers(self, positions: Indices) -> Answers:
        predictions = self.predictions.cpu().numpy()
        confidences = self.confidences.cpu().numpy()
        return Answers(predictions[positions], confidences[positions], self.stopwatch.seconds())


def inputs(
    classifier: Classifier, images: ImageSet, batches: Sequence[Indices], label: str
) -> Iterator[tuple[Tensor, Tensor]]:
    """Each batch as the model takes it, with its labels. `label` names the progress bar."""
    bar = progress(batches, label, quiet_for=10, unit="batch")
    for pixels, labels in read_ahead(images, bar, classifier.device):
        yield classifier.preprocess(pixels), labels


def stream(
    models: Sequence[Predictor],
    classifier: Classifier,
    target: ImageSet,
    batches: Sequence[Indices],
    label: str,
    stop_at_nan: bool = False,
) -> list[Answers]:
    """Read each batch once, and let every model predict it in turn.

    With `stop_at_nan`, the stream ends after the first batch in which a model gives no answer.
    """
    order = np.concatenate(batches)
    recorders = [_Recorder(model, len(order), classifier.device) for model in models]
    start = 0
    for images, labels in inputs(classifier, target, batches, label):
        positions = slice(start, start + len(images))
        for recorder in recorders:
            recorder.predict(images, labels, positions)
        if stop_at_nan and any(recorder.failed(positions) for recorder in recorders):
            break
        start = positions.stop
    position_of_each_image = np.argsort(order)
    return [recorder.answers(position_of_each_image) for recorder in recorders]


def measure(
    classifier: Classifier,
    source: ImageSet,
    fisher_images: int,
    name: str,
    data: str = "",
    layers: Sequence[str] = (),
) -> SourceStats:
    """The source statistics of the model called `name`, on the images called `data`.

    They come in one fixed, shuffled order, since the Fisher information is of the first alone.
    One of `layers` that the model lacks is passed over: the method that wants it will say so.
    """
    order = np.random.default_rng(0).permutation(len(source))
    batches = inputs(classifier, source, in_batches(order, SOURCE_BATCH), f"statistics of {name}")
    present_layers = [pattern for pattern in layers if matching(classifier.module, pattern)]
    return source_stats(
        classifier.module,
        batches,
        fisher_images=fisher_images,
        checkpoint=name,
        data=data,
        layers=present_layers,
    )
