"""The models of test-time training: a GroupNorm classifier whose trunk also predicts rotations."""

from collections.abc import Sequence

from torch import Tensor, nn

from shiftlab.models.nets import convnets, preact
from shiftlab.models.nets.layers import init_convolutions, norm_layer

TURNS = 4


def _branch(width: int, *layers: nn.Module) -> nn.Sequential:
    """These layers, and a head that tells the turns apart by their `width` channels."""
    branch = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, TURNS))
    init_convolutions(branch)
    return branch


def _parameters(*layers: nn.Module) -> list[nn.Parameter]:
    return [parameter for layer in layers for parameter in layer.parameters()]


class RotationResNet26(preact.PreActResNet):
    """The branch leaves after stage 2, and has its own stage 3."""

    def __init__(
        self,
        classes: int,
        blocks: int = 4,
        widths: Sequence[int] = (16, 32, 64),
        stem_stride: int = 1,
        groups: int = 8,
    ) -> None:
        super().__init__(classes, blocks, widths, stem_stride, groups)
        norm = norm_layer(groups)
        last_stage = preact.stage(widths[1], widths[2], 2, blocks, norm)
        self.branch = _branch(widths[2], last_stage, norm(widths[2]), nn.ReLU())

    def rotation_logits(self, x: Tensor) -> Tensor:
        """Class k means k quarter turns of `torch.rot90(x, k, (2, 3))`."""
        return self.branch(self.trunk(x))

    def rotation_parameters(self) -> list[nn.Parameter]:
        """The parameters of the trunk and the branch, which the rotation loss reaches."""
        return _parameters(self.conv1, self.layer1, self.layer2, self.branch)


class RotationResNet18(convnets.ResNet):
    """The branch leaves after stage 3, and has its own stage 4."""

    def __init__(
        self,
        classes: int,
        blocks: Sequence[int] = (2, 2, 2, 2),
        widths: Sequence[int] = (64, 128, 256, 512),
        groups: int = 32,
    ) -> None:
        super().__init__(classes, blocks, widths, groups=groups)
        last_stage = convnets.stage(widths[2], widths[3], 2, blocks[3], norm_layer(groups))
        self.branch = _branch(widths[3], last_stage)

    def rotation_logits(self, x: Tensor) -> Tensor:
        """Class k means k quarter turns of `torch.rot90(x, k, (2, 3))`."""
        return self.branch(self.trunk(x))

    def rotation_parameters(self) -> list[nn.Parameter]:
        """The parameters of the trunk and the branch, which the rotation loss reaches."""
        return _parameters(self.conv1, self.bn1, self.layer1, self.layer2, self.layer3, self.branch)
