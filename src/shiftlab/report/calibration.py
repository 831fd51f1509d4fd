"""How far a model's confidence is from its accuracy."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shiftlab.papers.declare import Need
from shiftlab.study.study import Study

BINS = 15


def has_confidence(study: Study, need: Need) -> bool:
    """ROID and CMF multiply their logits by a class prior, which flattens every probability."""
    return not study.settings(need).get("prior_correction")


def reliability(confidences: NDArray[np.float64], right: NDArray[np.bool_]) -> pd.DataFrame:
    """Bins of equal width (Guo et al., ICML 2017), in percent. No answer has confidence 0."""
    sure = np.nan_to_num(confidences)
    bins = np.clip(np.ceil(BINS * sure), 1, BINS)
    grouped = pd.DataFrame({"confidence": 100 * sure, "accuracy": 100.0 * right}).groupby(bins)
    return grouped.mean().assign(share=grouped.size() / len(sure))


def expected_calibration_error(confidences: NDArray[np.float64], right: NDArray[np.bool_]) -> float:
    bins = reliability(confidences, right)
    return float((bins["confidence"] - bins["accuracy"]).abs() @ bins["share"])
