"""How far a model's confidence is from its accuracy."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shiftlab.engine.spec import Run

BINS = 15


def has_confidence(run: Run) -> bool:
    """A prior correction multiplies the logits by a class prior, which flattens the confidence."""
    return not run.settings.get("prior_correction")


def reliability(confidences: NDArray[np.floating], right: NDArray[np.bool_]) -> pd.DataFrame:
    """The confidence and accuracy in percent, in bins of equal width (Guo et al., ICML 2017)."""
    confidences = np.nan_to_num(confidences.astype(float))  # an image with no answer counts as 0
    images = pd.DataFrame({"confidence": 100 * confidences, "accuracy": 100.0 * right})
    bins = images.groupby(np.clip(np.ceil(BINS * confidences), 1, BINS))
    return bins.mean().assign(share=bins.size() / len(images))


def expected_calibration_error(
    confidences: NDArray[np.floating], right: NDArray[np.bool_]
) -> float:
    bins = reliability(confidences, right)
    gaps = (bins["confidence"] - bins["accuracy"]).abs()
    return float(gaps @ bins["share"])
