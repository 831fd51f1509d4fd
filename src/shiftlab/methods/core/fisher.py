"""The Fisher information of a model's normalisation layers."""

from contextlib import suppress

import torch
from torch import Tensor
from torch.nn import functional as F

from shiftlab.methods.core.batch import TooFewImages
from shiftlab.methods.core.network import Network
from shiftlab.methods.core.parameters import norm_parameters


class Fisher:
    """The mean over batches of the squared gradient of the loss on the model's own labels."""

    def __init__(self, network: Network, image_count: int) -> None:
        """Only the first `image_count` images that are added count."""
        self.network = network
        self.images_wanted = image_count
        self.batches = 0
        self.parameters = norm_parameters(network.model)
        self.sums = {
            name: torch.zeros_like(parameter, dtype=torch.float64)
            for name, parameter in self.parameters.items()
        }

    def add(self, images: Tensor) -> None:
        if self.images_wanted <= 0 or not self.parameters:
            return
        self._set_adapting(True)
        with suppress(TooFewImages):  # BatchNorm cannot run a lone image, so it is left out
            logits = self.network(images[: self.images_wanted]).logits
            loss = F.cross_entropy(logits, logits.argmax(1))
            parameters = list(self.parameters.values())
            gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
            for total, gradient in zip(self.sums.values(), gradients, strict=True):
                total += gradient.double().square()
            self.batches += 1
        self._set_adapting(False)
        self.images_wanted -= len(images)

    def mean(self) -> dict[str, Tensor]:
        """The information by parameter name. It is empty if no batch counted."""
        if self.batches == 0:
            return {}
        return {name: (total / self.batches).float().cpu() for name, total in self.sums.items()}

    def _set_adapting(self, adapting: bool) -> None:
        """In an adapting model, BatchNorm uses the batch and the norms receive gradients."""
        self.network.set_modes(batch_stats=adapting)
        for parameter in self.parameters.values():
            parameter.requires_grad_(adapting)
