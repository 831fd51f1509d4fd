"""A method's predictions on a folder, beside the unadapted model's, and its final weights."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from shiftlab.data.classes import refuse_shifted
from shiftlab.data.images import Indices
from shiftlab.engine import passes
from shiftlab.engine.feeding import in_batches
from shiftlab.engine.passes import NO_ANSWER, Answers
from shiftlab.engine.streams import arrange
from shiftlab.errors import ShiftlabError
from shiftlab.methods import lookup
from shiftlab.methods.core.batchnorm import batch_norms
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.precision import arithmetic
from shiftlab.models.checkpoint import Classifier
from shiftlab.photos.inputs import Photos
from shiftlab.photos.request import Request
from shiftlab.store import flags
from shiftlab.study.fallback import OWN_SCALE, Verdict, judge

NORM_IMAGES = 2048  # for the BatchNorm statistics of the saved weights
_OWN_SCALE = tuple(map(lookup, OWN_SCALE))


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
        adapted, found = self.adapted, []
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

    @torch.no_grad()
    def weights(self) -> Classifier:
        """The weights behind the main predictions, as an ordinary model: those at the end of the
        stream, or the source's if the evidence is against the method."""
        source, adapted = self.photos.classifier, self.adapted
        if not self.verdict.trusted:
            return source
        module, state = copy.deepcopy(source.module), adapted.model.state_dict()
        module.load_state_dict({k: state.get(k, v) for k, v in module.state_dict().items()})
        if uses_batch_stats(adapted):  # the source's statistics do not suit these weights
            for layer in batch_norms(module):
                layer.reset_running_stats()
                layer.train().momentum = None
            size = min(max(self.batch_size, 2), len(self.order))
            sample = self.order[: max(NORM_IMAGES, size)]
            batches = [rows for rows in in_batches(sample, size) if len(rows) == size]
            for images, _ in passes.inputs(source, self.photos.images, batches, "saving"):
                with arithmetic(adapted.network.precision, source.device):
                    module(images)
        if not all(value.isfinite().all() for value in module.state_dict().values()):
            raise ShiftlabError(f"{adapted.title} left NaN in the weights. {remedy(adapted)}")
        settings = adapted.settings.model_dump(mode="json")
        history = {"method": adapted.title, "settings": settings, "seed": adapted.seed}
        news = {"clean_error": None, "published_error": None, "adapted": history}
        return Classifier(module, source.card | news)


def run(
    request: Request, photos: Photos, models: Sequence[Method], among: Sequence[int] | None
) -> list[Result]:
    """Predict each batch with the unadapted model, and with each adapting one."""
    classifier, precision = photos.classifier, models[0].settings.precision
    every = [lookup("source")(classifier.module, among=among, precision=precision), *models]
    order = arrange("shuffled", [photos.images.labels], request.seed)
    batches = in_batches(order, request.batch_size)
    answers = passes.stream(every, classifier, photos.images, batches, "adapting", True)
    failed = np.stack([each.predictions[order] == NO_ANSWER for each in answers], 1)
    for image, first in np.argwhere(failed)[:1]:
        cure = remedy(every[first]) if first else "Check the weights."
        batch = image // request.batch_size + 1
        raise ShiftlabError(f"{every[first].title} gave NaN at batch {batch}. {cure}")
    if photos.labels is not None:
        refuse_shifted(photos.labels, answers[0].predictions, photos.folder.path)
    before, results = answers[0], []
    for model, after in zip(models, answers[1:], strict=True):
        confidences = None if isinstance(model, _OWN_SCALE) else after.confidences
        verdict = judge(before.predictions, before.confidences, after.predictions, confidences)
        results.append(Result(photos, model, order, request.batch_size, before, after, verdict))
    return results


def remedy(adapted: Method) -> str:
    """What may steady a method, among the settings that it has."""
    cures = ["a lower --lr"] if "lr" in type(adapted.settings).model_fields else []
    if uses_batch_stats(adapted):  # which few classes or few images in a batch skew
        cures += ["a larger --batch-size", "--batch-stats false" if cures else "--method t3a"]
    return f"Try {', or '.join(cures) or 'another --method'}."


def uses_batch_stats(adapted: Method) -> bool:
    return adapted.settings.batch_stats and bool(batch_norms(adapted.model))
