"""A method's predictions on a folder, beside the unadapted model's, and its final weights."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shiftlab.data.classes import refuse_shifted
from shiftlab.data.images import Indices
from shiftlab.engine import passes
from shiftlab.engine.answers import NO_ANSWER, Answers
from shiftlab.engine.streams import arrange, in_batches
from shiftlab.errors import ShiftlabError
from shiftlab.methods.auto import is_safe, verdict
from shiftlab.methods.core.batchnorm import batch_norms
from shiftlab.methods.core.method import Method
from shiftlab.methods.early_norm import EarlyNorm
from shiftlab.methods.fallback import Guesses, Verdict, read_mix
from shiftlab.methods.source import Source
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.weights.card import Adaptation, Card
from shiftlab.photos.inputs import Photos
from shiftlab.photos.methods import Choice
from shiftlab.photos.request import Request
from shiftlab.store import flags

NORM_IMAGES = 2048  # for the BatchNorm statistics of the saved weights


class Contender(NamedTuple):
    """A chosen method, made and ready for the stream."""

    choice: Choice
    adapted: Method


@dataclass(frozen=True)
class Result:
    """What one method made of the folder."""

    photos: Photos
    choice: Choice
    adapted: Method
    order: Indices
    batch_size: int
    before: Answers  # the unadapted model's
    after: Answers  # the method's
    verdict: Verdict

    @property
    def kept(self) -> Answers:
        """The main predictions: the method's, unless the evidence is against it."""
        return self.after if self.verdict.trusted else self.before

    @property
    def warnings(self) -> list[str]:
        title = self.adapted.title
        warnings = []
        tail = flags.tail(self.order)
        if flags.collapsed(self.kept.predictions[tail], self.before.predictions[tail]):
            warnings.append(
                f"The last predictions of {title} fall into few classes, so its final weights may "
                f"have collapsed. {remedy(self.adapted)}"
            )
        if shared := self._images_among_the_source():
            warnings.append(
                f"At least {shared:,} of these images are among the source images, so {title} has "
                "seen their labels and looks better than it is. Use training images as the source."
            )
        return [*warnings, *self.photos.warnings]

    def final_classifier(self) -> Classifier:
        """The weights behind the main predictions, as an ordinary model.

        They are those at the end of the stream, or the source's if the evidence is against the
        method.
        """
        source = self.photos.classifier
        adapted = self.adapted
        if not self.verdict.trusted:
            return source
        batches = in_batches(self.order[:NORM_IMAGES], max(self.batch_size, 2))
        inputs = passes.inputs(source, self.photos.images, batches, "saving")
        frozen = adapted.frozen(images for images, _ in inputs).state_dict()
        if not all(value.isfinite().all() for value in frozen.values()):
            raise ShiftlabError(f"{adapted.title} left NaN in the weights. {remedy(adapted)}")
        # A method may have added or replaced layers, so only the source's own tensors are taken.
        module = copy.deepcopy(source.module)
        state = {name: frozen.get(name, value) for name, value in module.state_dict().items()}
        module.load_state_dict(state)
        adaptation = Adaptation(
            method=adapted.title,
            settings=adapted.settings.model_dump(mode="json"),
            seed=adapted.seed,
        )
        changes = Card(clean_error=None, published_error=None, adapted=adaptation)
        return Classifier(module, source.card | changes)

    def _images_among_the_source(self) -> int:
        if not self.adapted.needs_stats or self.adapted.stats.marks is None:
            return 0
        return int(np.isin(self.photos.checksums, self.adapted.stats.marks.numpy()).sum())


def stream_order(request: Request, photos: Photos) -> Indices:
    return arrange("shuffled", [photos.images.labels], request.seed)


def predict(
    request: Request, photos: Photos, contenders: Sequence[Contender], among: Sequence[int] | None
) -> list[Result]:
    """Predict each batch with the unadapted model and with each adapting one, and judge those."""
    order = stream_order(request, photos)
    batches = in_batches(order, request.batch_size)
    module = photos.classifier.module
    models = [contender.adapted for contender in contenders]
    precision = models[0].settings.precision
    source = Source(module, among=among, precision=precision)
    running = [source, *models]

    # Early NORM shows the mix of classes. It runs for that alone, unless it is a contender.
    early_norm = next((model for model in models if is_safe(model)), None)
    any_adapts = any(not isinstance(model, Source) for model in models)
    has_batch_stats = len(batches[0]) > 1 and batch_norms(module)
    if early_norm is None and any_adapts and has_batch_stats:
        early_norm = EarlyNorm(module, among=among, precision=precision)
        running.append(early_norm)

    in_order = passes.stream(
        running, photos.classifier, photos.images, batches, "adapting", stop_at_nan=True
    )
    answers = dict(zip(running, in_order, strict=True))
    _refuse_nan(answers, batches)
    if photos.labels is not None:
        refuse_shifted(photos.labels, answers[source].predictions, photos.folder.path)

    def evidence(model: Method) -> Guesses:
        return Guesses(answers[model].predictions, answers[model].confidences)

    early_evidence = None if early_norm is None else evidence(early_norm)
    mix = read_mix(evidence(source), early_evidence, source.network.classes)
    return [
        Result(
            photos=photos,
            choice=choice,
            adapted=adapted,
            order=order,
            batch_size=request.batch_size,
            before=answers[source],
            after=answers[adapted],
            verdict=verdict(adapted, evidence(adapted), evidence(source), mix),
        )
        for choice, adapted in contenders
    ]


def _refuse_nan(answers: Mapping[Method, Answers], batches: Sequence[Indices]) -> None:
    for number, rows in enumerate(batches, start=1):
        for model in answers:
            if (answers[model].predictions[rows] == NO_ANSWER).any():
                cure = "Check the weights." if isinstance(model, Source) else remedy(model)
                raise ShiftlabError(f"{model.title} gave NaN at batch {number}. {cure}")


def remedy(adapted: Method) -> str:
    """What may steady a method, among the settings that it has."""
    has_rate = "lr" in type(adapted.settings).model_fields
    cures = []
    if has_rate:
        cures.append("a lower --lr")
    if uses_batch_stats(adapted):  # which few classes or few images in a batch skew
        cures.append("a larger --batch-size")
        cures.append("--batch-stats false" if has_rate else "--method t3a")
    return f"Try {', or '.join(cures)}." if cures else "Try another --method."


def uses_batch_stats(adapted: Method) -> bool:
    return adapted.settings.batch_stats and bool(batch_norms(adapted.model))
