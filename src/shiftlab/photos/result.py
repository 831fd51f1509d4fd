"""A method's predictions on a folder, beside the unadapted model's, and its final weights."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shiftlab.data.classes import refuse_shifted
from shiftlab.data.images import Indices
from shiftlab.engine import passes
from shiftlab.engine.feeding import in_batches
from shiftlab.engine.passes import NO_ANSWER, Answers
from shiftlab.engine.streams import arrange
from shiftlab.errors import ShiftlabError
from shiftlab.methods.auto import is_safe, verdict
from shiftlab.methods.core.batchnorm import batch_norms
from shiftlab.methods.core.method import Method
from shiftlab.methods.early_norm import EarlyNorm
from shiftlab.methods.fallback import Said, Verdict, read_mix
from shiftlab.methods.source import Source
from shiftlab.models.checkpoint import Classifier
from shiftlab.photos.inputs import Photos
from shiftlab.photos.request import Request
from shiftlab.store import flags

NORM_IMAGES = 2048  # for the BatchNorm statistics of the saved weights


@dataclass(frozen=True)
class Result:
    photos: Photos
    adapted: Method
    order: Indices
    batch_size: int
    before: Answers
    after: Answers
    verdict: Verdict

    @property
    def kept(self) -> Answers:
        """The main predictions: the method's, unless the evidence is against it."""
        return self.after if self.verdict.trusted else self.before

    @property
    def warnings(self) -> list[str]:
        adapted = self.adapted
        found = []
        last = flags.tail(self.order)
        if flags.collapsed(self.kept.predictions[last], self.before.predictions[last]):
            found.append(
                f"The last predictions of {adapted.title} fall into few classes, so its final "
                f"weights may have collapsed. {remedy(adapted)}"
            )
        marks = adapted.stats.marks if adapted.needs_stats else None
        if marks is not None and (shared := np.isin(self.photos.checksums, marks.numpy()).sum()):
            found.append(
                f"At least {shared:,} of these images are among the source images, so "
                f"{adapted.title} has seen their labels and looks better than it is. Use training "
                "images as the source."
            )
        return [*found, *self.photos.warnings]

    def weights(self) -> Classifier:
        """The weights behind the main predictions, as an ordinary model: those at the end of the
        stream, or the source's if the evidence is against the method."""
        source = self.photos.classifier
        adapted = self.adapted
        if not self.verdict.trusted:
            return source
        batches = in_batches(self.order[:NORM_IMAGES], max(self.batch_size, 2))
        inputs = passes.inputs(source, self.photos.images, batches, "saving")
        state = adapted.frozen(images for images, _ in inputs).state_dict()
        if not all(value.isfinite().all() for value in state.values()):
            raise ShiftlabError(f"{adapted.title} left NaN in the weights. {remedy(adapted)}")
        module = copy.deepcopy(source.module)
        module.load_state_dict({k: state.get(k, v) for k, v in module.state_dict().items()})
        settings = adapted.settings.model_dump(mode="json")
        history = {"method": adapted.title, "settings": settings, "seed": adapted.seed}
        news = {"clean_error": None, "published_error": None, "adapted": history}
        return Classifier(module, source.card | news)


def run(
    request: Request, photos: Photos, models: Sequence[Method], among: Sequence[int] | None
) -> list[Result]:
    """Predict each batch with the unadapted model, and with each adapting one."""
    shared: dict[str, Any] = {"among": among, "precision": models[0].settings.precision}
    source = Source(photos.classifier.module, **shared)
    order = arrange("shuffled", [photos.images.labels], request.seed)
    batches = in_batches(order, request.batch_size)
    early_norm = next((model for model in models if is_safe(model)), None)
    adapts = any(not isinstance(model, Source) for model in models)
    if not early_norm and adapts and len(batches[0]) > 1 and batch_norms(source.model):
        early_norm = EarlyNorm(photos.classifier.module, **shared)  # only to read the mix
    every = list(dict.fromkeys([source, *models, *([early_norm] if early_norm else [])]))

    found = passes.stream(every, photos.classifier, photos.images, batches, "adapting", True)
    answers = dict(zip(every, found, strict=True))
    _refuse_nan(answers, batches)
    if photos.labels is not None:
        refuse_shifted(photos.labels, answers[source].predictions, photos.folder.path)
    said = {model: Said(each.predictions, each.confidences) for model, each in answers.items()}
    mix = read_mix(said[source], said[early_norm] if early_norm else None, source.network.classes)
    return [
        Result(
            photos=photos,
            adapted=model,
            order=order,
            batch_size=request.batch_size,
            before=answers[source],
            after=answers[model],
            verdict=verdict(model, said[model], said[source], mix),
        )
        for model in models
    ]


def _refuse_nan(answers: Mapping[Method, Answers], batches: Sequence[Indices]) -> None:
    for number, rows in enumerate(batches, 1):
        for model, each in answers.items():
            if (each.predictions[rows] == NO_ANSWER).any():
                cure = "Check the weights." if isinstance(model, Source) else remedy(model)
                raise ShiftlabError(f"{model.title} gave NaN at batch {number}. {cure}")


def remedy(adapted: Method) -> str:
    """What may steady a method, among the settings that it has."""
    cures = ["a lower --lr"] if "lr" in type(adapted.settings).model_fields else []
    if uses_batch_stats(adapted):  # which few classes or few images in a batch skew
        cures += ["a larger --batch-size", "--batch-stats false" if cures else "--method t3a"]
    return f"Try {', or '.join(cures) or 'another --method'}."


def uses_batch_stats(adapted: Method) -> bool:
    return adapted.settings.batch_stats and bool(batch_norms(adapted.model))
