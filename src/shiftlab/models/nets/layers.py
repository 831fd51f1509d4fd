"""The parts that our convolutional networks share."""

from collections.abc import Callable
from functools import partial

from torch import Tensor, nn
from torch.nn import functional as F

Norm = Callable[[int], nn.Module]  # makes a normalisation layer of so many channels


def conv3x3(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)


def conv1x1(inputs: int, outputs: int, stride: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 1, stride, bias=False)


def norm_layer(groups: int | None) -> Norm:
    """GroupNorm with this many groups, or else BatchNorm."""
    return nn.BatchNorm2d if groups is None else partial(nn.GroupNorm, groups)


def init_convolutions(network: nn.Module) -> None:
    """Draw normal weights of variance 2 / (kernel area × output channels)."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")


def pad_channels(x: Tensor, before: int, after: int) -> Tensor:
    """Add channels of zeros."""
    return F.pad(x, (0, 0, 0, 0, before, after))


def global_average(x: Tensor) -> Tensor:
    """Pool N×C×H×W maps into N×C features."""
    return x.mean((2, 3))
