"""How far a model's confidence is from its accuracy."""

import numpy as np
from numpy.typing import NDArray

BINS = 15


def expected_calibration_error(confidences: NDArray[np.float64], right: NDArray[np.bool_]) -> float:
    """In percent, over bins of equal width (Guo et al., ICML 2017). No answer has confidence 0."""
    sure = np.nan_to_num(confidences)
    bins = np.clip(np.ceil(BINS * sure).astype(int) - 1, 0, BINS - 1)
    return 100 * float(np.abs(np.bincount(bins, sure - right)).sum()) / len(sure)
