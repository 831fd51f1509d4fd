"""Faster layers with the same answers, and the same parameters under the same names."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shiftlab.methods.core import hooks

# Below this many multiplications, oneDNN's cost per call outweighs its faster float32 kernels.
# Without AVX-512 they are not faster at any size, and can be a third slower.
ONEDNN_PRODUCTS = 2**25 if torch.backends.cpu.get_cpu_capability() == "AVX512" else torch.inf


def accelerate(model: nn.Module, head: nn.Module, precision: str, device: torch.device) -> None:
    """Swap the faster layers into `model`, which must be a private copy."""
    for module in model.modules():
        if type(module) in (nn.Linear, CachedLinear, Float32Linear):
            module.__class__ = Float32Linear if module is head else CachedLinear
        if (device.type, precision) == ("cpu", "bf16"):
            # The CPU's fused attention kernel is slower in bf16 than its three plain steps.
            if hasattr(module, "fused_attn"):
                vars(module)["fused_attn"] = False
            # Given bf16, its LayerNorm sums the gradient of scale and shift in bf16 as well,
            # which loses most of it. On a GPU, autocast makes this cast by itself.
            if isinstance(module, nn.LayerNorm) and _in_float32 not in hooks.on(module).values():
                module.register_forward_pre_hook(_in_float32)


def decelerate(model: nn.Module) -> None:
    """Put torch's own layers back."""
    for module in model.modules():
        if type(module) in (CachedLinear, Float32Linear):
            module.__class__ = nn.Linear
            vars(module).pop("_cast", None)
    hooks.remove(model, {key for key, hook in hooks.on(model).items() if hook is _in_float32})


def suits_channels_last(model: nn.Module) -> bool:
    """A CNN does, unless it has a strided 1 × 1 convolution of under eight channels: with AVX2,
    oneDNN's weight gradient of that writes outside its buffer, and ends the process."""
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d)]
    strided = (each for each in layers if each.kernel_size == (1, 1) != each.stride)
    return bool(layers) and all(each.weight.shape[1] >= 8 for each in strided)


def observed(model: nn.Module) -> bool:
    """Whether someone's hook or patch could tell a slice or a shortcut from the plain pass."""
    forwards = ("forward", "forward_features", "forward_head", "pool")
    if any(name in vars(module) for module in model.modules() for name in forwards):
        return True
    return any(hook is not _in_float32 for hook in hooks.on(model).values())


class Float32Linear(nn.Linear):
    """The classifier. It costs little, and logits rounded to bf16 would often tie."""

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            return super().forward(x.float())


class CachedLinear(nn.Linear):
    """While frozen, it casts its weights to bf16 once, or sends float32 products to oneDNN."""

    _cast: tuple[tuple[int, ...], Tensor, Tensor | None] | None = None

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        if not _frozen(weight) or not (bias is None or _frozen(bias)):
            return F.linear(x, weight, bias)
        if torch.is_autocast_enabled(x.device.type):
            state = (weight.data_ptr(), weight._version, 0 if bias is None else bias._version)
            if self._cast is None or self._cast[0] != state:
                self._cast = state, weight.bfloat16(), None if bias is None else bias.bfloat16()
            return F.linear(x, *self._cast[1:])
        large = x.numel() * self.out_features >= ONEDNN_PRODUCTS
        if large and x.is_cpu and torch.backends.mkldnn.is_available():
            return _OneDNNLinear.apply(x, weight, bias)
        return F.linear(x, weight, bias)


class _OneDNNLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(weight)
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _OneDNNLinear.apply(gradient, ctx.saved_tensors[0].T, None), None, None


def _in_float32(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return (inputs[0].float(), *inputs[1:])


def _frozen(value: Tensor) -> bool:
    # A plain tensor here was put in by torch.func, which the fast paths do not serve.
    return type(value) is nn.Parameter and not value.requires_grad
