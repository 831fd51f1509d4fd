"""What a model answered for each image of a stream. It imports no torch."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

NO_ANSWER = -1  # the prediction for an image whose logits are not finite


@dataclass(frozen=True)
class Answers:
    """One model's answers, in the order of the data set, and the time that they took."""

    predictions: NDArray[np.int32]
    confidences: NDArray[np.float32]
    seconds: float
