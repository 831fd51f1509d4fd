"""Whether to keep a method's predictions or the unadapted model's, decided without labels.

Most methods assume the source's mix of classes, and scatter a class that prevails. So the mix is
read first, and a wider spread counts in a method's favour only where that mix is nearly even.
The constants were fixed on held-out corruptions. `studies/fallback.md` measures the rule on others.
"""

from math import log
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftlab.methods.mix import effective_classes, evenness

SPREAD_WEIGHT = 0.125  # in the score, of the spread over classes
OVERTURNED_WEIGHT = 0.5  # in the score, of the overturned predictions
ASSUMED_CONFIDENCE = 0.65  # in a changed prediction, for a method with its own scale
HARMLESS_SHARE = 0.01  # of predictions that may change without any real harm
NEARLY_EVEN = 0.8  # the least evenness of a nearly even mix
SURE = 0.5  # below this mean confidence, the unadapted model's predictions show no mix
CLEAR_RISE = 0.025  # in mean confidence
WIDEST = 1.25  # the factor by which a method may widen an uneven mix

NO_ANSWER = -1  # the prediction for an image whose logits are not finite


class Guesses(NamedTuple):
    """A model's answer for each image."""

    predictions: NDArray[Any]
    confidences: NDArray[Any]

    @property
    def confidence(self) -> float:
        """The mean confidence."""
        return float(self.confidences.mean(dtype=float))


class Mix(NamedTuple):
    """What the images show of their classes."""

    classes: float  # the effective number of classes
    uneven: bool


class Verdict(NamedTuple):
    """The judgement on one method. Verdicts can be compared, and the greatest is the best."""

    trusted: bool
    score: float
    objection: str = ""  # the strongest reason against a method that is not trusted


class _Term(NamedTuple):
    """One term of the score."""

    value: float
    objection: str  # what speaks against the method if the value is negative


def read_mix(source: Guesses, early_norm: Guesses | None, classes: int) -> Mix:
    """The images' mix of classes, as far as predictions can show it.

    Early NORM undoes much of a shift and leaves the classes alone, so its predictions show the
    mix. A network without BatchNorm has only its own predictions, which a strong shift narrows
    as well. Those are believed only if the network is sure of them.
    """
    if early_norm is not None:
        predictions = early_norm.predictions
        believable = True
    else:
        predictions = source.predictions
        believable = source.confidence >= SURE
    uneven = believable and evenness(predictions, classes) < NEARLY_EVEN
    return Mix(effective_classes(predictions), uneven)


def judge(
    source: Guesses, method: Guesses, mix: Mix, own_scale: bool = False, any_mix: bool = False
) -> Verdict:
    """Weigh a method's answers against the unadapted model's, on the same images in any order.

    `own_scale` is for a method whose confidences cannot be compared with the model's, and
    `any_mix` for a method that assumes no mix of classes.
    """
    if (method.predictions < 0).any():
        return Verdict(False, -np.inf, "it gave no answer for some images")
    terms = _own_scale_terms(source, method) if own_scale else _terms(source, method)
    score = float(sum(term.value for term in terms))
    if _changed(source, method).mean() <= HARMLESS_SHARE:
        return Verdict(True, score)

    surer = own_scale or method.confidence - source.confidence > CLEAR_RISE
    not_surer = (
        f"mean confidence goes from {source.confidence:.2f} to {method.confidence:.2f}, "
        "which is no clear rise"
    )
    classes = effective_classes(method.predictions)
    if any_mix:
        objection = "" if surer else not_surer
    elif mix.uneven and classes >= WIDEST * mix.classes:
        objection = (
            f"the images seem to hold about {mix.classes:.1f} classes, and it scatters them "
            f"over {classes:.1f}"
        )
    elif score <= 0:
        objection = min(terms, key=lambda term: term.value).objection
    elif mix.uneven and not surer:
        objection = f"the classes seem uneven, and {not_surer}"
    else:
        objection = ""
    return Verdict(trusted=not objection, score=score, objection=objection)


def _terms(source: Guesses, method: Guesses) -> list[_Term]:
    """The terms of the usual score. Confidence alone would reward a collapse."""
    return [_confidence(source, method), _spread(source, method), _overturned(source, method)]


def _own_scale_terms(source: Guesses, method: Guesses) -> list[_Term]:
    """The terms of a score that ignores the method's confidences, and rewards no wider spread."""
    spread = _spread(source, method)
    narrowing = _Term(min(spread.value, 0), spread.objection)
    return [_assumed_confidence(source, method), narrowing]


def _confidence(source: Guesses, method: Guesses) -> _Term:
    """The rise in mean confidence."""
    objection = f"mean confidence falls from {source.confidence:.2f} to {method.confidence:.2f}"
    return _Term(method.confidence - source.confidence, objection)


def _assumed_confidence(source: Guesses, method: Guesses) -> _Term:
    """The rise in mean confidence, if each changed prediction had `ASSUMED_CONFIDENCE`."""
    rises = ASSUMED_CONFIDENCE - source.confidences.astype(float)
    rise = float((rises * _changed(source, method)).mean())
    return _Term(rise, "it changes predictions that the model was sure of")


def _spread(source: Guesses, method: Guesses) -> _Term:
    """The logarithm of the ratio of effective classes, weighted."""
    before = effective_classes(source.predictions)
    after = effective_classes(method.predictions)
    objection = f"its predictions cover about {after:.0f} classes, not {before:.0f}"
    return _Term(SPREAD_WEIGHT * log(after / before), objection)


def _overturned(source: Guesses, method: Guesses) -> _Term:
    """The square of the share of changed predictions, weighted, as a penalty.

    The share is averaged over the classes that the unadapted model predicts. So emptying a class
    into which that model had collapsed counts for little.
    """
    _, class_of_image, class_sizes = np.unique(
        source.predictions, return_inverse=True, return_counts=True
    )
    changes_in_class = np.bincount(class_of_image, weights=_changed(source, method))
    overturned = float((changes_in_class / class_sizes).mean())
    objection = (
        f"it changes {100 * overturned:.0f} % of the predictions of an average class, with too "
        "little gain in confidence"
    )
    return _Term(-OVERTURNED_WEIGHT * overturned**2, objection)


def _changed(source: Guesses, method: Guesses) -> NDArray[np.bool_]:
    """For each image, whether the method predicts another class than the unadapted model."""
    return method.predictions != source.predictions
