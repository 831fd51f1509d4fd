"""The classic convolutional networks: He et al.'s ResNets, and a plain network for SVHN."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models.resnet import BasicBlock, Bottleneck

from shiftlab.models.nets.layers import (
    Norm,
    conv1x1,
    conv3x3,
    global_average,
    init_convolutions,
    norm_layer,
    pad_channels,
)

BlockType = type[BasicBlock] | type[Bottleneck]


def stage(
    inputs: int, width: int, stride: int, blocks: int, norm: Norm, block: BlockType = BasicBlock
) -> nn.Sequential:
    """A run of blocks, of which the first changes the width and the resolution."""
    outputs = width * block.expansion
    shortcut = None
    if stride != 1 or inputs != outputs:
        shortcut = nn.Sequential(conv1x1(inputs, outputs, stride), norm(outputs))
    first = block(inputs, width, stride, shortcut, norm_layer=norm)
    rest = (block(outputs, width, norm_layer=norm) for _ in range(blocks - 1))
    return nn.Sequential(first, *rest)


class ResNet(nn.Module):
    """torchvision's layout at any width. At its defaults it is ResNet-18."""

    def __init__(
        self,
        classes: int,
        blocks: Sequence[int] = (2, 2, 2, 2),
        widths: Sequence[int] = (64, 128, 256, 512),
        bottleneck: bool = False,
        groups: int | None = None,
    ) -> None:
        super().__init__()
        norm = norm_layer(groups)
        block = Bottleneck if bottleneck else BasicBlock
        outputs = [width * block.expansion for width in widths]
        self.conv1 = nn.Conv2d(3, widths[0], 7, 2, padding=3, bias=False)
        self.bn1 = norm(widths[0])
        self.layer1 = stage(widths[0], widths[0], 1, blocks[0], norm, block)
        self.layer2 = stage(outputs[0], widths[1], 2, blocks[1], norm, block)
        self.layer3 = stage(outputs[1], widths[2], 2, blocks[2], norm, block)
        self.layer4 = stage(outputs[2], widths[3], 2, blocks[3], norm, block)
        self.fc = nn.Linear(outputs[3], classes)
        init_convolutions(self)

    def get_classifier(self) -> nn.Linear:
        return self.fc

    def trunk(self, x: Tensor) -> Tensor:
        """Everything before the last stage."""
        x = self.bn1(self.conv1(x)).relu()
        x = F.max_pool2d(x, 3, 2, padding=1)
        x = self.layer1(x)
        x = self.layer2(x)
        return self.layer3(x)

    def forward(self, x: Tensor) -> Tensor:
        x = self.layer4(self.trunk(x))
        return self.fc(global_average(x))


class _WeightlessShortcut(nn.Module):
    """Every second pixel, between two equal groups of zero channels."""

    def forward(self, x: Tensor) -> Tensor:
        half = x.shape[1] // 2
        return pad_channels(x[:, :, ::2, ::2], half, half)


class CifarResNet(nn.Module):
    """He et al.'s CIFAR network of depth 6 `blocks` + 2, with shortcuts that have no weights."""

    def __init__(self, classes: int, blocks: int = 3) -> None:
        super().__init__()

        def halving_stage(width: int) -> nn.Sequential:
            first = BasicBlock(width // 2, width, 2, _WeightlessShortcut())
            rest = (BasicBlock(width, width) for _ in range(blocks - 1))
            return nn.Sequential(first, *rest)

        self.conv1 = conv3x3(3, 16)
        self.bn1 = nn.BatchNorm2d(16)
        self.layer1 = stage(16, 16, 1, blocks, nn.BatchNorm2d)
        self.layer2 = halving_stage(32)
        self.layer3 = halving_stage(64)
        self.linear = nn.Linear(64, classes)
        init_convolutions(self)

    def get_classifier(self) -> nn.Linear:
        return self.linear

    def forward(self, x: Tensor) -> Tensor:
        x = self.bn1(self.conv1(x)).relu()
        x = self.layer1(x)
        x = self.layer2(x)
        x = self.layer3(x)
        return self.linear(global_average(x))


class SvhnCnn(nn.Module):
    """Seven convolutions for 32-pixel digits.

    Its BatchNorm layers learn no scale or shift in training. They still hold one, frozen at the
    identity, so that Tent has something to adapt.
    """

    def __init__(self, classes: int) -> None:
        super().__init__()
        widths = (3, 32, 32, 64, 64, 128, 128, 256)
        self.features = nn.Sequential()
        for depth, (inputs, outputs) in enumerate(pairwise(widths), start=1):
            conv = nn.Conv2d(inputs, outputs, 3, padding=0 if depth == 7 else 1)
            norm = nn.BatchNorm2d(outputs).requires_grad_(False)
            self.features.extend([conv, norm, nn.ReLU(), nn.Dropout(0.3)])
            if depth in (2, 4, 6, 7):
                self.features.append(nn.MaxPool2d(2))
        self.fc = nn.Linear(widths[-1], classes)

    def get_classifier(self) -> nn.Linear:
        return self.fc

    def forward(self, x: Tensor) -> Tensor:
        return self.fc(self.features(x).flatten(1))
