"""A released name of `shiftlab.models.weights.checkpoint`, which users' programs import."""

from shiftlab.models.weights.checkpoint import Classifier, load

__all__ = ["Classifier", "load"]
