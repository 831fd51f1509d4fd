"""A second copy of the adapting model, which no gradient moves."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from shiftlab.methods.core.batch import Batch
from shiftlab.methods.core.network import Network


class Teacher(nn.Module):
    """A copy of the student, in `model`, that changes only when it is told to `follow`."""

    def __init__(self, student: Network, layers: Sequence[str]) -> None:
        super().__init__()
        self.student = student
        self.layers = layers
        self.model = student.copy_model()

    @torch.no_grad()
    def forward(self, images: Tensor) -> Batch:
        network = self.student.with_model(self.model)
        return network(images, layers=self.layers)

    @torch.no_grad()
    def follow(self, momentum: float) -> None:
        """φ ← μ φ + (1 − μ) θ, for the parameters that adapt. Statistics are not averaged."""
        phis: list[Tensor] = []
        thetas: list[Tensor] = []
        pairs = zip(self.model.parameters(), self.student.model.parameters(), strict=True)
        for phi, theta in pairs:
            if theta.requires_grad:
                phis.append(phi)
                thetas.append(theta)
        if phis:
            torch._foreach_lerp_(phis, thetas, 1 - momentum)
