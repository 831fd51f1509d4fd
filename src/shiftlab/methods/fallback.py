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

SPREAD = 0.125  # the weight of the spread over classes in the score
OVERTURNED = 0.5  # the weight of the overturned predictions
ASSUMED = 0.65  # the confidence in a changed prediction, for a method with its own scale
FEW = 0.01  # a share of changed predictions that can do no real harm
EVEN = 0.8  # the least evenness of a nearly even mix
SURE = 0.5  # below this mean confidence, the unadapted model's predictions show no mix
RISE = 0.025  # a clear rise in mean confidence
WIDER = 1.25  # how far a method may widen an uneven mix


class Said(NamedTuple):
    """A model's answer for each image."""

    predictions: NDArray[Any]
    confidences: NDArray[Any]

    @property
    def confidence(self) -> float:
        return float(self.confidences.mean(dtype=float))


class Mix(NamedTuple):
    """What the images show of their classes."""

    classes: float  # their effective number
    uneven: bool


class Verdict(NamedTuple):
    """Of several, the greatest is the best."""

    trusted: bool
    score: float
    objection: str = ""  # the strongest reason against a method that is not trusted


def read_mix(source: Said, early_norm: Said | None, classes: int) -> Mix:
    """Early NORM undoes much of a shift and leaves the classes alone, so its predictions show the
    mix. A network without BatchNorm has only its own, which a strong shift narrows as well."""
    predictions = (early_norm or source).predictions
    readable = early_norm is not None or source.confidence >= SURE
    uneven = readable and evenness(predictions, classes) < EVEN
    return Mix(effective_classes(predictions), uneven)


def judge(
    source: Said, method: Said, mix: Mix, own_scale: bool = False, any_mix: bool = False
) -> Verdict:
    """Weigh a method's answers against the unadapted model's, on the same images in any order.

    `own_scale` is for a method whose confidences cannot be compared with the model's, and
    `any_mix` for one that assumes no mix of classes.
    """
    if (method.predictions < 0).any():
        return Verdict(False, -np.inf, "it gave no answer for some images")
    terms = _own_scale_terms(source, method) if own_scale else _terms(source, method)
    score = float(sum(terms.values()))
    if (method.predictions != source.predictions).mean() <= FEW:
        return Verdict(True, score)

    surer = own_scale or method.confidence - source.confidence > RISE
    not_surer = (
        f"mean confidence goes from {source.confidence:.2f} to {method.confidence:.2f}, "
        "which is no clear rise"
    )
    classes = effective_classes(method.predictions)
    if any_mix:
        objection = "" if surer else not_surer
    elif mix.uneven and classes >= WIDER * mix.classes:
        objection = (
            f"the images seem to hold about {mix.classes:.1f} classes, and it scatters them "
            f"over {classes:.1f}"
        )
    elif score <= 0:
        objection = min(terms, key=terms.__getitem__)
    elif mix.uneven and not surer:
        objection = f"the classes seem uneven, and {not_surer}"
    else:
        objection = ""
    return Verdict(not objection, score, objection)


def _terms(source: Said, method: Said) -> dict[str, float]:
    """The terms of the score, each under the objection that it raises when it is negative.

        score = rise in mean confidence + SPREAD · ln(ratio of classes) − OVERTURNED · overturned²

    Confidence alone would reward a collapse. `overturned` is the share of changed predictions,
    averaged over the classes that the unadapted model predicts, so that emptying a class into
    which it had collapsed counts for little.
    """
    changed = method.predictions != source.predictions
    _, members, sizes = np.unique(source.predictions, return_inverse=True, return_counts=True)
    overturned = float((np.bincount(members, changed) / sizes).mean())
    falls = f"mean confidence falls from {source.confidence:.2f} to {method.confidence:.2f}"
    overturns = (
        f"it changes {100 * overturned:.0f} % of the predictions of an average class, with too "
        "little gain in confidence"
    )
    narrows, spread = _spread(source, method)
    return {
        falls: method.confidence - source.confidence,
        narrows: spread,
        overturns: -OVERTURNED * overturned**2,
    }


def _own_scale_terms(source: Said, method: Said) -> dict[str, float]:
    """Each change is weighed against the model's confidence in what it replaces."""
    changed = method.predictions != source.predictions
    rise = float(((ASSUMED - source.confidences.astype(float)) * changed).mean())
    narrows, spread = _spread(source, method)
    return {"it changes predictions that the model was sure of": rise, narrows: min(spread, 0)}


def _spread(source: Said, method: Said) -> tuple[str, float]:
    before = effective_classes(source.predictions)
    after = effective_classes(method.predictions)
    objection = f"its predictions cover about {after:.0f} classes, not {before:.0f}"
    return objection, SPREAD * log(after / before)
