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

_MARK = "_counted_as"  # the attribute by which a counter knows a module
_MODEL = "model"
_FIRST_LAYER = "first layer"


@dataclass(frozen=True)
class Prices:
    """The FLOPs of one image's pass. A multiplication and an addition count as two."""

    forward: int
    backward: int


def prices(model: nn.Module, trained: Collection[str], image: Tensor) -> Prices:
    """Count the FLOPs of a forward pass, and of a backward pass to the `trained` parameters.

    If none is trained, or some are not the plain network's, the backward pass reaches the image.
    """
    weights = {
        name: value.detach().requires_grad_(name in trained)
        for name, value in model.named_parameters()
    }
    reaches_image = not trained or any(name not in weights for name in trained)
    image = image.clone().requires_grad_(reaches_image)
    with (
        torch.enable_grad(),
        sdpa_kernel(SDPBackend.MATH),  # the counter does not see into every fused attention kernel
        FlopCounterMode(display=False) as counter,
    ):
        output = torch.func.functional_call(model, weights, image)
        forward = counter.get_total_flops()
        logits = getattr(output, "logits", output)
        if logits.requires_grad:
            logits.sum().backward()
    return Prices(forward, backward=counter.get_total_flops() - forward)


class Counter:
    """Counts the images that pass through the copies of `model` that are made from now on."""

    def __init__(self, model: nn.Module) -> None:
        layers = (layer for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.Linear))
        # A mark goes with every copy, a teacher's too. A hook would turn the fast layers off.
        vars(next(layers))[_MARK] = _FIRST_LAYER
        vars(model)[_MARK] = _MODEL
        self.forwards = 0  # images
        self.backwards = 0
        self._model_calls = 0
        self._first_layer_calls = 0
        self._unwatched = 0  # the images of the pass under way, until its gradient is watched

    def counting(self) -> AbstractContextManager[object]:
        return register_module_forward_pre_hook(self._before_forward)

    @property
    def complete(self) -> bool:
        """Whether every pass was counted, which fails if a part of the network has run alone."""
        has_run = self.forwards > 0
        ran_in_part = self._first_layer_calls > self._model_calls
        return has_run and not ran_in_part

    def flops(self, prices: Prices) -> int:
        return self.forwards * prices.forward + self.backwards * prices.backward

    def per_image(self, prices: Prices, images: int) -> dict[str, float]:
        """The counts as a run records them. There are none unless they are complete."""
        if not self.complete:
            return {}
        return {
            "forwards": self.forwards / images,
            "backwards": self.backwards / images,
            "flops": self.flops(prices) / images,
        }

    def _before_forward(self, module: nn.Module, inputs: tuple[Any, ...]) -> None:
        mark = vars(module).get(_MARK)
        if mark == _MODEL:
            self._model_calls += 1
            self.forwards += len(inputs[0])
            self._unwatched = len(inputs[0]) if torch.is_grad_enabled() else 0
        elif mark == _FIRST_LAYER:
            self._first_layer_calls += 1
        if self._unwatched and inputs and getattr(inputs[0], "requires_grad", False):
            self._watch(inputs[0])

    def _watch(self, activation: Tensor) -> None:
        """Count a backward pass whenever one reaches the first activation to need a gradient."""
        images = self._unwatched
        self._unwatched = 0

        def count(_: Tensor) -> None:
            self.backwards += images

        activation.register_hook(count)
