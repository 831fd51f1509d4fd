"""Finding BatchNorm layers, for the methods that depend on them."""

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from shiftlab.errors import ShiftlabError


def batch_norms(model: nn.Module, needed_by: str | None = None) -> list[_BatchNorm]:
    """The model's BatchNorm layers. Having none is an error if a method is named."""
    layers = [layer for layer in model.modules() if isinstance(layer, _BatchNorm)]
    if needed_by and not layers:
        raise ShiftlabError(
            f"{needed_by} adapts BatchNorm's statistics, and {type(model).__name__} has no "
            "BatchNorm layer. Use a model that has, or a method such as 'tent'."
        )
    return layers
