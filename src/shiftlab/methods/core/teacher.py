"""A second copy of the adapting model, which no gradient moves."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from shiftlab.methods.core.network import Batch, Network


class Teacher(nn.Module):
    """It stays as it was made, unless it is told to `follow`. Its weights are in `model`."""

    def __init__(self, student: Network, layers: Sequence[str]) -> None:
        super().__init__()
        self.student, self.layers, self.model = student, layers, student.copy_model()

    @torch.no_grad()
    def forward(self, images: Tensor) -> Batch:
        return self.student.with_model(self.model)(images, layers=self.layers)

    @torch.no_grad()
    def follow(self, momentum: float) -> None:
        """φ ← μ φ + (1 − μ) θ, for the parameters that adapt. Statistics are not averaged."""
        pairs = zip(self.model.parameters(), self.student.model.parameters(), strict=True)
        if moving := [(phi, theta) for phi, theta in pairs if theta.requires_grad]:
            phi, theta = map(list, zip(*moving, strict=True))
            torch._foreach_lerp_(phi, theta, 1 - momentum)
