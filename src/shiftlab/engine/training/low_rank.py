"""Low-rank training (LoRA, Hu et al. 2022): a layer's matrix W stays, and W + up · down is used."""

import torch
from torch import Tensor, nn

from shiftlab.models.weights.update import Update


def attach(module: nn.Module, rank: int) -> None:
    """Freeze the matrices, and give each its factors. The norms, biases and head train whole."""
    layers = [layer for layer in module.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    for layer in layers[:-1]:
        if isinstance(layer, nn.Linear):
            layer.down = nn.Linear(layer.in_features, rank, bias=False)
            layer.up = nn.Linear(rank, layer.out_features, bias=False)
        elif layer.groups == 1:
            window = layer.kernel_size, layer.stride, layer.padding, layer.dilation
            layer.down = nn.Conv2d(layer.in_channels, rank, *window, bias=False)  # type: ignore[arg-type]
            layer.up = nn.Conv2d(rank, layer.out_channels, 1, bias=False)
        else:
            continue
        nn.init.zeros_(layer.up.weight)
        layer.weight.requires_grad_(False)
        layer.register_forward_hook(lambda layer, x, y: y + layer.up(layer.down(*x)))


def changes(module: nn.Module) -> Update:
    """Every tensor that a training of this module can have changed."""
    frozen = {name for name, tensor in module.named_parameters() if not tensor.requires_grad}
    found: dict[str, Tensor] = {}
    for name, tensor in module.state_dict().items():
        layer, _, factor = name.removesuffix(".weight").rpartition(".")
        if f"{layer}.weight" in frozen and factor in ("up", "down"):
            found[f"{layer}.weight.{factor}"] = tensor.flatten(1).cpu().half()
        elif name not in frozen:
            found[name] = tensor.cpu().to(torch.half if tensor.ndim > 1 else tensor.dtype)
    return found
