"""Whether to keep a method's predictions or the unadapted model's, decided without labels.

The constants were fixed on held-out corruptions: `studies/fallback.md` has the measurement.
"""

from math import log
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftlab.store.flags import effective_classes

CANDIDATES = ("norm", "neo", "cfa")  # of `--method auto`
OWN_SCALE = ("t3a", "lame", "roid", "cmf")  # their confidences cannot be compared with the model's
SPREAD, OVERTURNED = 0.125, 0.5  # the weights of those terms in the score
ASSUMED = 0.65  # the confidence in a changed prediction, for a method with its own scale
FEW = 0.01  # a share of changed predictions that can do no real harm


class Verdict(NamedTuple):
    """Of several, the greatest is the best."""

    trusted: bool
    score: float
    objection: str = ""  # the strongest reason against a method that is not trusted


def judge(
    source_predictions: NDArray[Any],
    source_confidences: NDArray[Any],
    predictions: NDArray[Any],
    confidences: NDArray[Any] | None,
) -> Verdict:
    """Weigh a method's answers against the unadapted model's, on the same images in any order.

        score = rise in mean confidence + SPREAD · ln(ratio of classes) − OVERTURNED · overturned²

    Confidence alone would reward a collapse, and spread alone a scattering of few classes.
    `overturned` is the share of changed predictions, averaged over the classes that the unadapted
    model predicts, so that emptying a class into which it had collapsed counts for little.

    Give None for the `confidences` of a method in OWN_SCALE. Its changes are then weighed against
    the model's confidence in what they replace, and only a narrowing counts besides.
    """
    if (predictions < 0).any():
        return Verdict(False, -np.inf, "it gave no answer for some images")
    changed, sure = predictions != source_predictions, source_confidences.astype(float)
    before, after = effective_classes(source_predictions), effective_classes(predictions)
    spread = SPREAD * log(after / before)
    narrower = f"its predictions cover about {after:.0f} classes, not {before:.0f}"
    if confidences is None:
        rise = float(((ASSUMED - sure) * changed).mean())
        terms = {
            "it changes predictions that the model was sure of": rise,
            narrower: min(spread, 0),
        }
    else:
        surer = float(confidences.mean(dtype=float))
        _, members, sizes = np.unique(source_predictions, return_inverse=True, return_counts=True)
        overturned = float((np.bincount(members, changed) / sizes).mean())
        terms = {
            f"mean confidence falls from {sure.mean():.2f} to {surer:.2f}": surer - sure.mean(),
            narrower: spread,
            f"it changes {100 * overturned:.0f} % of the predictions of an average class, with too "
            "little gain in confidence": -OVERTURNED * overturned**2,
        }
    score = float(sum(terms.values()))
    if score > 0 or changed.mean() <= FEW:
        return Verdict(True, score)
    return Verdict(False, score, min(terms, key=terms.__getitem__))
