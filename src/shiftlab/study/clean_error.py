"""Whether a model is fed as it was trained, judged by its error on labelled source images."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr as binomial_cdf

from shiftlab.data.classes import refuse_shifted
from shiftlab.data.images import ImageSet
from shiftlab.engine import passes
from shiftlab.engine.streams import in_batches
from shiftlab.errors import ShiftlabError
from shiftlab.methods.source import Source
from shiftlab.models.builtin import HALF, IMAGENET
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.weights.card import Card

SAMPLE = 256  # images that are scored
SCREEN = 32  # mistakes on which another input is tried first
SUSPECT = 0.15  # a lower error needs no explanation
CURED = 0.1  # the fall in error that shows another input to be the right one
DOUBT = 0.001  # the p-value below which the evidence counts
SIZES = (32, 64, 128, 224)
NORMALISATIONS = (IMAGENET, HALF, {"mean": (0, 0, 0), "std": (1, 1, 1)})

Change = Card  # some keys of a model's card, with other values


class Cure(NamedTuple):
    error: float
    options: str


def check(classifier: Classifier, source: ImageSet, where: object) -> tuple[float, int]:
    """The error in percent on a sample of `source`, and the size of the sample.

    The model is refused if shifted labels or another input would cure it, or if it is near chance.
    """
    card = classifier.card
    sample = source.sample(SAMPLE)
    predictions = _predict(classifier, sample, {})
    wrong = predictions != sample.labels
    error = 100 * float(wrong.mean())
    finding = f"The model has an error of {error:.1f} % on {len(sample)} images of {where}"
    if wrong.mean() > SUSPECT:
        refuse_shifted(sample.labels, predictions, where)
        if cure := min(_cures(classifier, sample, wrong), default=None):
            raise ShiftlabError(
                f"{finding}, and of {100 * cure.error:.1f} % with {cure.options} (in a study, the "
                "model's keys of those names). Give it the input that it was trained with."
            )
    if _is_near_chance(wrong, len(sample.classes)):
        raise ShiftlabError(
            f"{finding}. That is near chance. Check the order of its classes, its size of "
            f"{card['size']} px, its mean {card['mean']} and its std {card['std']}."
        )
    return error, len(sample)


def _predict(classifier: Classifier, images: ImageSet, change: Change) -> np.ndarray:
    source = Source(classifier.module)
    changed = Classifier(source.model, classifier.card | change)
    batches = in_batches(np.arange(len(images)), 64)
    (answers,) = passes.stream([source], changed, images, batches, "clean error")
    return answers.predictions


def _cures(classifier: Classifier, sample: ImageSet, wrong: np.ndarray) -> Iterator[Cure]:
    """The other inputs under which the model errs far less, beyond doubt."""
    mistakes = sample.take(np.flatnonzero(wrong)).sample(SCREEN)
    for change in _other_inputs(classifier.card):
        with suppress(ShiftlabError, RuntimeError, AssertionError):  # it takes no such size
            mended = _predict(classifier, mistakes, change) == mistakes.labels
            if mended.mean() <= 1 / 3:
                continue
            still_wrong = _predict(classifier, sample, change) != sample.labels
            # This is a sign test, over the images on which the two inputs disagree.
            spoilt = (still_wrong & ~wrong).sum()
            p_value = binomial_cdf(spoilt, (still_wrong != wrong).sum(), 0.5)
            if p_value < DOUBT and still_wrong.mean() < wrong.mean() - CURED:
                yield Cure(still_wrong.mean(), _as_options(change))


def _is_near_chance(wrong: np.ndarray, classes: int) -> bool:
    """Whether the accuracy is surely less than a quarter of the way from chance to perfection."""
    chance = 1 / classes
    least_accuracy = chance + (1 - chance) / 4
    return binomial_cdf((~wrong).sum(), len(wrong), least_accuracy) < DOUBT


def _other_inputs(card: Card) -> Iterator[Change]:
    for other in NORMALISATIONS:
        mean = np.resize(other["mean"], 3).tolist()
        std = np.resize(other["std"], 3).tolist()
        if not (np.allclose(mean, card["mean"]) and np.allclose(std, card["std"])):
            yield Card(mean=mean, std=std)
    has_one_size = "img_size" in card["options"] or "config" in card["options"]
    if not has_one_size:
        yield from (Card(size=size) for size in SIZES if size != card["size"])


def _as_options(change: Change) -> str:
    if "size" in change:
        return f"--size {change['size']}"
    mean = ",".join(map(str, change["mean"]))
    std = ",".join(map(str, change["std"]))
    return f"--mean {mean} --std {std}"
