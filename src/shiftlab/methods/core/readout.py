"""From what a model returns to the logits that a method works on, and back."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from shiftlab.errors import ShiftlabError

Head = nn.Linear | nn.Conv2d
RULED_OUT = -1e4  # a logit whose probability is 0. At −∞, entropy would be NaN.


@dataclass(frozen=True)
class Readout:
    """How a model's output is read as logits.

    A single logit z becomes (0, z), probabilities become their logarithms, and classes that are
    not `among` those wanted are dropped.
    """

    width: int  # of the model's output
    rows: tuple[int, ...] | None  # the head's row behind each column, if the head decides them
    probabilities: bool = False  # whether the model returns probabilities
    masked: bool = False  # whether the model rules classes out, as with −∞
    among: tuple[int, ...] | None = None

    @classmethod
    def plain(cls, width: int) -> Self:
        """The readout of a model that returns its head's output unchanged."""
        return cls(width, rows=tuple(range(width)))

    @property
    def model_classes(self) -> int:
        """How many classes the model tells apart. A single column stands for two."""
        return max(self.width, 2)

    @property
    def classes(self) -> int:
        """How many classes may be predicted."""
        return len(self.among) if self.among else self.model_classes

    def logits(self, output: Tensor) -> Tensor:
        """The model's output as logits, with a column for each class that may be predicted."""
        if self.probabilities:
            output = two_sided(output, complement=True).clamp(min=1e-30).log()
        if self.masked:
            output = output.clamp(min=RULED_OUT)
        return self._wanted_columns(two_sided(output))

    def output(self, logits: Tensor) -> Tensor:
        """The logits as the model would return them: in its own columns and its own units."""
        if self.among:
            every_class = logits.new_full((len(logits), self.model_classes), RULED_OUT)
            every_class[:, self.among] = logits
            logits = every_class
        if self.probabilities:
            return logits.softmax(1)[:, -self.width :]
        if self.width == 1:
            return logits[:, 1:] - logits[:, :1]
        return logits

    def linear(self, head: Head, needed_by: str) -> tuple[Tensor, Tensor | None]:
        """The weight and bias that turn features into logits."""
        if self.rows is None:
            raise ShiftlabError(
                f"{needed_by} works on the classifier's weights, but this model's logits do not "
                "come straight from its last linear layer. Merge its adapters, return that layer's "
                "output or some of its columns, or use a method such as 'tent'. To rule classes "
                "out, use `among`."
            )
        weight = head.weight.flatten(1)
        if self == self.plain(len(weight)) and self.width > 1:
            return weight, head.bias
        weight = self._by_class(weight.T).T
        if head.bias is None:
            return weight, None
        return weight, self._by_class(head.bias[None])[0]

    def _by_class(self, by_head_row: Tensor) -> Tensor:
        """From a column for each row of the head, to one for each class that may be predicted."""
        columns = by_head_row[:, self.rows]
        if self.width == 1:  # the two classes share the single logit
            columns = torch.cat([-columns, columns], 1) / 2
        return self._wanted_columns(columns)

    def _wanted_columns(self, columns: Tensor) -> Tensor:
        return columns[:, self.among] if self.among else columns


def two_sided(output: Tensor, complement: bool = False) -> Tensor:
    """Give a binary classifier's single column a first column, for the other class.

    The new column is 0, which suits a logit, or the `complement` 1 − p of a probability.
    """
    if output.shape[1] > 1:
        return output
    other_class = 1 - output if complement else torch.zeros_like(output)
    return torch.cat([other_class, output], 1)


def guess_head(model: nn.Module) -> Head:
    """The classifier as far as it can be told without a pass: the last linear layer.

    A timm model names its classifier, and only that part of it is searched.
    """
    searched = model
    get_classifier = getattr(model, "get_classifier", None)
    if callable(get_classifier):
        searched = get_classifier()
    if isinstance(searched, tuple):  # a distilled model names two heads, and its class head first
        searched = searched[0]
    for kind in (nn.Linear, nn.Conv2d):
        layers: list[Any] = [module for module in searched.modules() if isinstance(module, kind)]
        if layers and is_linear(layers[-1]):
            return layers[-1]
    raise ShiftlabError(
        f"{type(model).__name__} has no classifier. Give a model that ends in a torch.nn.Linear."
    )


def is_linear(layer: nn.Module) -> bool:
    """Whether `layer` is a linear layer or a 1 × 1 convolution."""
    if not isinstance(layer, nn.Linear | nn.Conv2d):
        return False
    kernel_size = layer.weight.shape[2:]
    return all(side == 1 for side in kernel_size)
