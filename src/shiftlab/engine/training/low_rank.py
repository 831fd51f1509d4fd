"""Low-rank training (LoRA, Hu et al. 2022): a layer's matrix W stays, and W + up · down is used."""

from typing import Any

from torch import Tensor, nn

from shiftlab.models.weights.update import Update


def attach(module: nn.Module, rank: int) -> None:
    """Freeze the matrices, and give each its factors. The norms, biases and head train whole."""
    layers = [layer for layer in module.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    for layer in layers[:-1]:  # the last is the head
        if isinstance(layer, nn.Linear):
            layer.down = nn.Linear(layer.in_features, rank, bias=False)
            layer.up = nn.Linear(rank, layer.out_features, bias=False)
        elif layer.groups == 1:
            layer.down = _narrowed(layer, rank)
            layer.up = nn.Conv2d(rank, layer.out_channels, 1, bias=False)
        else:  # a grouped convolution is not one matrix, and trains whole
            continue
        nn.init.zeros_(layer.up.weight)
        layer.weight.requires_grad_(False)
        layer.register_forward_hook(_add_update)


def changes(module: nn.Module) -> Update:
    """Every tensor that a training of this module can have changed, as an update's file has it."""
    frozen = {name for name, tensor in module.named_parameters() if not tensor.requires_grad}
    update = {}
    for name, tensor in module.state_dict().items():
        if name in frozen:
            continue
        layer, _, factor = name.removesuffix(".weight").rpartition(".")
        if factor in ("up", "down") and f"{layer}.weight" in frozen:
            update[f"{layer}.weight.{factor}"] = tensor.flatten(1).cpu().half()
        elif tensor.ndim > 1:
            update[name] = tensor.cpu().half()
        else:
            update[name] = tensor.cpu()
    return update


def _narrowed(conv: Any, outputs: int) -> nn.Conv2d:
    """A new convolution over the same window as `conv`, with few outputs."""
    return nn.Conv2d(
        conv.in_channels,
        outputs,
        conv.kernel_size,
        conv.stride,
        conv.padding,
        conv.dilation,
        bias=False,
    )


def _add_update(layer: Any, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
    return output + layer.up(layer.down(*inputs))
