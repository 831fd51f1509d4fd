"""The soft Hebbian rule on a convolution."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.grad import conv2d_weight

Reduction = Literal["max_abs", "mean", "per_filter"]


@torch.no_grad()
def hebbian_update(
    layer: nn.Conv2d,
    inputs: Tensor,
    *,
    tau: float,
    reduction: Reduction,
    anti_hebbian: bool = False,
    radius: float = 1.0,
) -> Tensor:
    """D / c, where D_k = Σ y_k (R x − u_k w_k) over every receptive field x of `inputs`.

    Here u_k = w_k · x and y = softmax(u / τ), and `reduction` chooses c. With `anti_hebbian`, y is
    negated for every filter but the winner.

    No patch matrix is built. Σ y_k x is the gradient that the convolution's weights would get if y
    came back from its output, and Σ y_k u_k is that sum's dot product with w_k.
    """
    w = layer.weight.float()
    mode = "constant" if layer.padding_mode == "zeros" else layer.padding_mode
    # The update is a small difference of large sums, which half precision would lose.
    with torch.autocast(inputs.device.type, enabled=False):
        x = F.pad(inputs.float(), layer._reversed_padding_repeated_twice, mode=mode)
        u = F.conv2d(x, w, stride=layer.stride, dilation=layer.dilation)
        y = (u / tau).softmax(dim=1)
        signed_y = y
        if anti_hebbian:
            winner = u.argmax(dim=1, keepdim=True)
            signed_y = (-y).scatter_(1, winner, y.gather(1, winner))
        sum_yx = conv2d_weight(x, w.shape, signed_y, stride=layer.stride, dilation=layer.dilation)
        sum_yu = (sum_yx * w).sum(dim=(1, 2, 3), keepdim=True)
        change = radius * sum_yx - sum_yu * w

    if reduction == "max_abs":
        return change / (change.abs().max() + 1e-30)
    if reduction == "mean":
        receptive_fields = y[:, 0].numel()
        return change / receptive_fields
    sum_y = y.sum(dim=(0, 2, 3)).view(-1, 1, 1, 1)
    return change / (sum_y + 1e-30)
