"""Pre-activation residual networks for 32-pixel images: ResNet-26 and the wide ResNets.

Layer names are those of the published checkpoints.
"""

from collections import OrderedDict
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F

from shiftlab.models.nets.layers import (
    Norm,
    conv1x1,
    conv3x3,
    global_average,
    init_convolutions,
    norm_layer,
    pad_channels,
)


class Block(nn.Module):
    """Two convolutions, each after its norm and ReLU, and a shortcut around them.

    Where the shape changes, the shortcut is a 1×1 convolution if `project`, else weightless.
    """

    def __init__(self, inputs: int, outputs: int, stride: int, norm: Norm, project: bool) -> None:
        super().__init__()
        self.stride = stride
        self.added_channels = outputs - inputs
        self.bn1 = norm(inputs)
        self.conv1 = conv3x3(inputs, outputs, stride)
        self.bn2 = norm(outputs)
        self.conv2 = conv3x3(outputs, outputs)
        self.reshapes = stride != 1 or inputs != outputs
        self.convShortcut: nn.Conv2d | None = None
        if project and self.reshapes:
            self.convShortcut = conv1x1(inputs, outputs, stride)

    def forward(self, x: Tensor) -> Tensor:
        activated = self.bn1(x).relu()
        if self.convShortcut is not None:
            shortcut = self.convShortcut(activated)
        elif self.reshapes:
            pooled = F.avg_pool2d(x, self.stride, ceil_mode=True)
            shortcut = pad_channels(pooled, 0, self.added_channels)
        else:
            shortcut = x
        residual = self.conv1(activated)
        residual = self.conv2(self.bn2(residual).relu())
        return shortcut + residual


def stage(
    inputs: int, outputs: int, stride: int, blocks: int, norm: Norm, project: bool = False
) -> nn.Sequential:
    """A run of blocks, of which the first changes the width and the resolution."""
    first = Block(inputs, outputs, stride, norm, project)
    rest = (Block(outputs, outputs, 1, norm, project) for _ in range(blocks - 1))
    return nn.Sequential(first, *rest)


class PreActResNet(nn.Module):
    """Three stages of pre-activation blocks. At its defaults it is ResNet-26."""

    def __init__(
        self,
        classes: int,
        blocks: int = 4,
        widths: Sequence[int] = (16, 32, 64),
        stem_stride: int = 1,
        groups: int | None = None,
    ) -> None:
        super().__init__()
        norm = norm_layer(groups)
        first, second, third = widths
        self.conv1 = conv3x3(3, first, stem_stride)
        self.layer1 = stage(first, first, 1, blocks, norm)
        self.layer2 = stage(first, second, 2, blocks, norm)
        self.layer3 = stage(second, third, 2, blocks, norm)
        self.bn = norm(third)
        self.fc = nn.Linear(third, classes)
        init_convolutions(self)

    def get_classifier(self) -> nn.Linear:
        return self.fc

    def trunk(self, x: Tensor) -> Tensor:
        """Everything before the last stage."""
        x = self.conv1(x)
        x = self.layer1(x)
        return self.layer2(x)

    def forward(self, x: Tensor) -> Tensor:
        x = self.layer3(self.trunk(x))
        x = self.bn(x).relu()
        return self.fc(global_average(x))


class WideResNet(nn.Module):
    """WRN-(6 `blocks` + 4)-k, whose `widths` are k × (16, 32, 64)."""

    def __init__(
        self, classes: int, blocks: int, widths: Sequence[int], stem: int = 16, stem_stride: int = 1
    ) -> None:
        super().__init__()

        def wide_stage(inputs: int, outputs: int, stride: int) -> nn.Module:
            layer = stage(inputs, outputs, stride, blocks, nn.BatchNorm2d, project=True)
            return nn.Sequential(OrderedDict(layer=layer))

        first, second, third = widths
        self.conv1 = conv3x3(3, stem, stem_stride)
        self.block1 = wide_stage(stem, first, 1)
        self.block2 = wide_stage(first, second, 2)
        self.block3 = wide_stage(second, third, 2)
        self.bn1 = nn.BatchNorm2d(third)
        self.fc = nn.Linear(third, classes)
        init_convolutions(self)

    def get_classifier(self) -> nn.Linear:
        return self.fc

    def forward(self, x: Tensor) -> Tensor:
        x = self.conv1(x)
        x = self.block1(x)
        x = self.block2(x)
        x = self.block3(x)
        x = self.bn1(x).relu()
        return self.fc(global_average(x))
