"""BatchNorm layers: finding them, and choosing the statistics with which they normalise."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from shiftlab.errors import ShiftlabError


def batch_norms(model: nn.Module, needed_by: str | None = None) -> list[_BatchNorm]:
    """The model's BatchNorm layers. Having none is an error if `needed_by` names a method."""
    layers = [layer for layer in model.modules() if isinstance(layer, _BatchNorm)]
    if needed_by and not layers:
        raise ShiftlabError(
            f"{needed_by} adapts BatchNorm's statistics, and {type(model).__name__} has no "
            "BatchNorm layer. Use a model that has, or a method such as 'tent'."
        )
    return layers


def stores_stats(layer: _BatchNorm) -> bool:
    return layer.running_mean is not None and layer.running_var is not None


def use_batch_stats(layer: _BatchNorm, batch_stats: bool) -> None:
    """Have the layer use the batch's statistics or its stored ones. Neither changes the stored."""
    layer.training = batch_stats
    layer.track_running_stats = not batch_stats and stores_stats(layer)


@contextmanager
def blended(model: nn.Module, share: float, *, running: bool) -> Iterator[None]:
    """Inside, BatchNorm normalises with s = (1 − share) s_stored + share s_batch.

    If `running`, s is stored, the variance is the biased one, and gradient flows through s_batch.
    Take the backward pass inside too: activation checkpointing repeats the forward pass there.
    """
    with ExitStack() as stack:
        for layer in batch_norms(model):
            if stores_stats(layer) and not layer.training:
                blend = _Blend(layer, share, running)
                stack.enter_context(layer.register_forward_pre_hook(blend))
        yield


class _Blend:
    """A hook that rescales a layer's input, so that the layer normalises with blended statistics.

    The layer keeps its own code, which may hold an activation.
    """

    def __init__(self, layer: Any, share: float, running: bool) -> None:
        # These are copies, so that a repeated pass blends from the same starting point.
        self.stored_mean = layer.running_mean.clone()
        self.stored_variance = layer.running_var.clone()
        self.share = share
        self.running = running

    def __call__(self, layer: Any, inputs: tuple[Tensor, ...]) -> Tensor:
        x = inputs[0].float()
        mean, variance = self.statistics(x)
        if self.running:
            layer.running_mean.copy_(mean.detach())
            layer.running_var.copy_(variance.detach())
        scale = ((layer.running_var + layer.eps) / (variance + layer.eps)).sqrt()
        shift = layer.running_mean - mean * scale
        per_channel = [-1] + [1] * (x.ndim - 2)
        rescaled = torch.addcmul(shift.view(per_channel), x, scale.view(per_channel))
        return rescaled.to(inputs[0].dtype)

    def statistics(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The blended mean and variance of each channel."""
        all_but_channels = [0, *range(2, x.ndim)]
        one_value_per_channel = x.numel() == x.shape[1]
        variance_share = self.share
        if self.running:
            variance, mean = torch.var_mean(x, all_but_channels, correction=0)
        elif one_value_per_channel:
            variance, mean = torch.var_mean(x.detach(), all_but_channels, correction=0)
            variance_share = 0  # a single value says nothing of the variance
        else:
            variance, mean = torch.var_mean(x.detach(), all_but_channels, correction=1)
        mean = self.stored_mean.lerp(mean, self.share)
        variance = self.stored_variance.lerp(variance, variance_share)
        return mean, variance
