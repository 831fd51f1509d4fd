"""Whether a model is fed as it was trained, judged by its error on labelled source images."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from scipy.special import bdtr as binomial_cdf

from shiftlab.data.classes import refuse_shifted
from shiftlab.data.images import ImageSet
from shiftlab.engine import passes
from shiftlab.engine.feeding import in_batches
from shiftlab.errors import ShiftlabError
from shiftlab.methods.source import Source
from shiftlab.models.builtin import HALF, IMAGENET
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.weights.card import Card

SAMPLE, SCREEN = 256, 32  # images that are scored, and mistakes on which another input is tried
SUSPECT = 0.15  # a lower error needs no explanation
CURED = 0.1  # the fall in error that shows another input to be the right one
DOUBT = 0.001  # the p-value below which the evidence counts
SIZES = (32, 64, 128, 224)
NORMALISATIONS = (IMAGENET, HALF, {"mean": (0, 0, 0), "std": (1, 1, 1)})


def check(classifier: Classifier, source: ImageSet, where: object) -> tuple[float, int]:
    """The error in percent on a sample of `source`, and the size of the sample.

    It is refused if shifted labels or another input would cure it, or if it is near chance.
    """
    card, sample = classifier.card, source.sample(SAMPLE)

    def predict(images: ImageSet, change: Card) -> np.ndarray:
        model = Source(classifier.module)
        batches = in_batches(np.arange(len(images)), 64)
        fed = Classifier(model.model, card | change)
        return passes.stream([model], fed, images, batches, "clean error")[0].predictions

    said = predict(sample, {})
    wrong = said != sample.labels
    found = (
        f"The model has an error of {100 * wrong.mean():.1f} % on {len(sample)} images of {where}"
    )
    if wrong.mean() > SUSPECT:
        refuse_shifted(sample.labels, said, where)
        mistakes, cures = sample.take(np.flatnonzero(wrong)).sample(SCREEN), []
        for change in _other_inputs(card):
            with suppress(ShiftlabError, RuntimeError, AssertionError):  # it takes no such size
                if (predict(mistakes, change) == mistakes.labels).mean() > 1 / 3:
                    still = predict(sample, change) != sample.labels
                    doubt = binomial_cdf((still > wrong).sum(), (still != wrong).sum(), 0.5)
                    if doubt < DOUBT and still.mean() < wrong.mean() - CURED:
                        cures.append((still.mean(), _options(change)))
        if cures:
            error, options = min(cures)
            raise ShiftlabError(
                f"{found}, and of {100 * error:.1f} % with {options} (in a study, the model's keys "
                "of those names). Give it the input that it was trained with."
            )
    chance = 1 / len(sample.classes)
    if binomial_cdf((~wrong).sum(), len(sample), chance + (1 - chance) / 4) < DOUBT:
        raise ShiftlabError(
            f"{found}. That is near chance. Check the order of its "
            f"classes, its size of {card['size']} px, its mean {card['mean']} and its std "
            f"{card['std']}."
        )
    return 100 * float(wrong.mean()), len(sample)


def _other_inputs(card: Card) -> Iterator[Card]:
    for other in NORMALISATIONS:
        change = {key: np.resize(other[key], 3).tolist() for key in ("mean", "std")}
        if any(not np.allclose(change[key], card[key]) for key in change):
            yield change
    if not {"img_size", "config"} & card["options"].keys():  # these networks have one size
        yield from ({"size": size} for size in SIZES if size != card["size"])


def _options(change: Card) -> str:
    return " ".join(f"--{key} {','.join(map(str, np.ravel(v)))}" for key, v in change.items())
