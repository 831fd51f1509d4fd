"""BatchNorm layers: finding them, and blending their stored statistics with the batch's."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from shiftlab.errors import ShiftlabError


def batch_norms(model: nn.Module, needed_by: str | None = None) -> list[_BatchNorm]:
    """The model's BatchNorm layers. Having none is an error if a method is named."""
    layers = [layer for layer in model.modules() if isinstance(layer, _BatchNorm)]
    if needed_by and not layers:
        raise ShiftlabError(
            f"{needed_by} adapts BatchNorm's statistics, and {type(model).__name__} has no "
            "BatchNorm layer. Use a model that has, or a method such as 'tent'."
        )
    return layers


@contextmanager
def blended(model: nn.Module, share: float, *, running: bool) -> Iterator[None]:
    """Inside, BatchNorm normalises with s = (1 − share) s_stored + share s_batch.

    If `running`, s is stored, the variance is the biased one, and gradient flows through s_batch.
    The layers keep their own code, which may hold an activation: it is their input that changes.
    Take the backward pass inside too: activation checkpointing repeats the forward pass there.
    """
    stored = {
        layer: (layer.running_mean.clone(), layer.running_var.clone())
        for layer in batch_norms(model)
        if layer.running_mean is not None and layer.running_var is not None and not layer.training
    }

    def rescale(layer: Any, inputs: tuple[Tensor, ...]) -> Tensor:
        x, shape = inputs[0].float(), (-1, *[1] * (inputs[0].ndim - 2))
        over, lone = [0, *range(2, x.ndim)], x.numel() == x.shape[1]
        seen = x if running else x.detach()
        variance, mean = torch.var_mean(seen, over, correction=int(not (running or lone)))
        mean = stored[layer][0].lerp(mean, share)
        variance = stored[layer][1].lerp(variance, 0 if lone and not running else share)
        if running:
            layer.running_mean.copy_(mean.detach())
            layer.running_var.copy_(variance.detach())
        scale = ((layer.running_var + layer.eps) / (variance + layer.eps)).sqrt()
        shift = layer.running_mean - mean * scale
        return torch.addcmul(shift.view(shape), x, scale.view(shape)).to(inputs[0].dtype)

    with ExitStack() as stack:
        for layer in stored:
            stack.enter_context(layer.register_forward_pre_hook(rescale))
        yield
