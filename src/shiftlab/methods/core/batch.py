"""What one forward pass gives a method."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from torch import Tensor

from shiftlab.errors import ShiftlabError


@dataclass(frozen=True)
class Batch:
    """One forward pass. Its logits, features and layers are float32 at every precision."""

    images: Tensor  # as the model takes them: normalised
    logits: Tensor  # z, B × C
    features: Tensor  # f, B × D: the input of the classifier
    labels: Tensor | None = None  # only for a method that declares `needs_labels`
    layers: Mapping[str, Tensor] = field(default_factory=dict)  # the outputs of `inner_layers`


class TooFewImages(ShiftlabError):
    """A statistic of the batch was asked of a single value."""
