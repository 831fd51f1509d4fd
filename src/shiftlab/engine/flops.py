"""What a method costs on any machine: its passes through the network, and their FLOPs.

Passes are counted on every batch, so a filter that spares a backward pass shows. Each is priced as
a pass of the plain network, by `torch.utils.flop_counter`. Counting every operation would slow a
run severalfold, and would depend on which kernels the machine has. A method's own arithmetic, such
as its loss, is left out.
"""

from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.utils.flop_counter import FlopCounterMode

_MARK = "_counted_as"


@dataclass(frozen=True)
class Prices:
    """The FLOPs of one image's pass. A multiplication and an addition count as two."""

    forward: int
    backward: int


def prices(model: nn.Module, trained: Collection[str], image: Tensor) -> Prices:
    """The backward pass reaches the `trained` parameters, or else the image, if some are new."""
    weights = {
        name: value.detach().requires_grad_(name in trained)
        for name, value in model.named_parameters()
    }
    image = image.clone().requires_grad_(not trained or not weights.keys() >= set(trained))
    # The counter does not see into every fused attention kernel.
    with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as count:
        output = torch.func.functional_call(model, weights, image)
        forward = count.get_total_flops()
        if (logits := getattr(output, "logits", output)).requires_grad:
            logits.sum().backward()
    return Prices(forward, count.get_total_flops() - forward)


class Counter:
    """Counts the images that pass through the copies of `model` that are made from now on."""

    def __init__(self, model: nn.Module) -> None:
        first = next(m for m in model.modules() if isinstance(m, nn.Conv2d | nn.Linear))
        # A mark goes with every copy, a teacher's too. A hook would turn the fast layers off.
        vars(first)[_MARK], vars(model)[_MARK] = "first layer", "model"
        self.forwards = self.backwards = 0
        self._partial = 0  # calls of the first layer, less those of the whole model
        self._pending = 0  # the images of the pass under way, until its gradient is watched

    def counting(self) -> AbstractContextManager[Any]:
        return register_module_forward_pre_hook(self._note)

    @property
    def complete(self) -> bool:
        """False for a method that runs a part of the network alone, as TTT does."""
        return self._partial <= 0 < self.forwards

    def flops(self, prices: Prices) -> int:
        return self.forwards * prices.forward + self.backwards * prices.backward

    def per_image(self, prices: Prices, images: int) -> dict[str, float]:
        if not self.complete:
            return {}
        return {
            "forwards": self.forwards / images,
            "backwards": self.backwards / images,
            "flops": self.flops(prices) / images,
        }

    def _note(self, module: nn.Module, inputs: tuple[Any, ...]) -> None:
        if mark := module.__dict__.get(_MARK):
            self._partial += -1 if mark == "model" else 1
            if mark == "model":
                self.forwards += len(inputs[0])
                self._pending = len(inputs[0]) if torch.is_grad_enabled() else 0
        # A backward pass is one that reaches the first activation to need a gradient.
        if self._pending and inputs and getattr(inputs[0], "requires_grad", False):
            images, self._pending = self._pending, 0

            def count(_: Tensor) -> None:
                self.backwards += images

            inputs[0].register_hook(count)
