"""Pre-activation residual networks for 32-pixel images: ResNet-26 and the wide ResNets.

Layer names are those of the published checkpoints.
"""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial

from torch import Tensor, nn
from torch.nn import functional as F

Norm = Callable[[int], nn.Module]


def conv3x3(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)


def norm_layer(groups: int | None) -> Norm:
    """GroupNorm with this many groups, or else BatchNorm."""
    return nn.BatchNorm2d if groups is None else partial(nn.GroupNorm, groups)


def init_convolutions(network: nn.Module) -> None:
    """Normal weights of variance 2 / (kernel area × output channels)."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")


class Block(nn.Module):
    """Where the shape changes, the shortcut is a 1×1 convolution if `project`, else weightless."""

    def __init__(self, inputs: int, outputs: int, stride: int, norm: Norm, project: bool) -> None:
        super().__init__()
        self.stride, self.added = stride, outputs - inputs
        self.bn1 = norm(inputs)
        self.conv1 = conv3x3(inputs, outputs, stride)
        self.bn2 = norm(outputs)
        self.conv2 = conv3x3(outputs, outputs)
        self.reshapes = stride != 1 or inputs != outputs
        self.convShortcut = (
            nn.Conv2d(inputs, outputs, 1, stride, bias=False) if project and self.reshapes else None
        )

    def forward(self, x: Tensor) -> Tensor:
        active = self.bn1(x).relu()
        if self.convShortcut is not None:
            x = self.convShortcut(active)
        elif self.reshapes:
            x = F.pad(F.avg_pool2d(x, self.stride, ceil_mode=True), (0, 0, 0, 0, 0, self.added))
        return x + self.conv2(self.bn2(self.conv1(active)).relu())


def stage(
    inputs: int, outputs: int, stride: int, blocks: int, norm: Norm, project: bool = False
) -> nn.Sequential:
    first = Block(inputs, outputs, stride, norm, project)
    rest = (Block(outputs, outputs, 1, norm, project) for _ in range(blocks - 1))
    return nn.Sequential(first, *rest)


class PreActResNet(nn.Module):
    """ResNet-26 at its defaults."""

    def __init__(
        self,
        classes: int,
        blocks: int = 4,
        widths: Sequence[int] = (16, 32, 64),
        stem_stride: int = 1,
        groups: int | None = None,
    ) -> None:
        super().__init__()
        norm, (first, second, third) = norm_layer(groups), widths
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
        return self.layer2(self.layer1(self.conv1(x)))

    def forward(self, x: Tensor) -> Tensor:
        return self.fc(self.bn(self.layer3(self.trunk(x))).relu().mean((2, 3)))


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
        x = self.block3(self.block2(self.block1(self.conv1(x))))
        return self.fc(self.bn1(x).relu().mean((2, 3)))
