"""How widely some predictions are spread over the classes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

PLENTY = 100  # images of each class, beyond which chance no longer narrows an even mix


def effective_classes(predictions: NDArray[Any]) -> float:
    """The exponential of the entropy of the classes' shares."""
    shares = np.unique_counts(predictions).counts / len(predictions)
    entropy = -(shares * np.log(shares)).sum()
    return float(np.exp(entropy))


def evenness(predictions: NDArray[Any], classes: int) -> float:
    """The predictions' effective classes, as a share of those that an even mix would show.

    Few draws from an even mix miss some classes by chance, so the even mix is given as many draws
    as there are predictions.
    """
    from scipy.special import entr, gammaln  # every stage imports this file, and none needs scipy

    n = min(len(predictions), PLENTY * classes)
    k = np.arange(n + 1)  # how many of the n draws one class gets, which is binomial
    log_n_choose_k = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
    chance_of_k = np.exp(
        log_n_choose_k + k * np.log(1 / classes) + (n - k) * np.log(1 - 1 / classes)
    )
    expected_entropy = classes * (chance_of_k * entr(k / n)).sum()
    return effective_classes(predictions) / float(np.exp(expected_entropy))
