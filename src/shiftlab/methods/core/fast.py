"""Faster layers that keep the answers, parameters and names of torch's own."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shiftlab.methods.core import cpu, hooks

# Below this many multiplications, oneDNN's cost per call outweighs its faster float32 kernels.
ONEDNN_PRODUCTS = 2**25 if cpu.is_faster_with_onednn() else torch.inf


def accelerate(model: nn.Module, head: nn.Module, precision: str, device: torch.device) -> None:
    """Swap the faster layers into `model`, which must be a private copy."""
    for module in model.modules():
        if type(module) in (nn.Linear, CachedLinear, Float32Linear):
            module.__class__ = Float32Linear if module is head else CachedLinear
        if device.type == "cpu" and precision == "bf16":
            # The CPU's fused attention kernel is slower in bf16 than its three plain steps.
            if hasattr(module, "fused_attn"):
                vars(module)["fused_attn"] = False
            # Given bf16, the CPU's LayerNorm sums the gradient of scale and shift in bf16 as well,
            # which loses most of it. On a GPU, autocast makes this cast by itself.
            if isinstance(module, nn.LayerNorm) and _in_float32 not in hooks.on(module).values():
                module.register_forward_pre_hook(_in_float32)


def decelerate(model: nn.Module) -> None:
    """Put torch's own layers back."""
    for module in model.modules():
        if type(module) in (CachedLinear, Float32Linear):
            module.__class__ = nn.Linear
            vars(module).pop("_cast", None)
    casts = {number for number, hook in hooks.on(model).items() if hook is _in_float32}
    hooks.remove(model, casts)


def suits_channels_last(model: nn.Module) -> bool:
    """Whether the model is a CNN that can safely run with its channels last."""
    convolutions = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d)]
    if not convolutions:
        return False
    return not any(_crashes_channels_last(layer) for layer in convolutions)


def _crashes_channels_last(layer: nn.Conv2d) -> bool:
    """Whether the layer is a strided 1 × 1 convolution of under eight channels.

    With AVX2, oneDNN's weight gradient of such a layer writes outside its buffer, and ends the
    process.
    """
    channels = layer.weight.shape[1]
    return layer.kernel_size == (1, 1) and layer.stride != (1, 1) and channels < 8


def is_observed(model: nn.Module) -> bool:
    """Whether someone's hook or patch could tell a slice or a shortcut from the plain pass."""
    patchable = {"forward", "forward_features", "forward_head", "pool"}
    if any(patchable & vars(module).keys() for module in model.modules()):
        return True
    return any(hook is not _in_float32 for hook in hooks.on(model).values())


class Float32Linear(nn.Linear):
    """The classifier, always in float32. It costs little, and logits in bf16 would often tie."""

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            return super().forward(x.float())


class _Cast(NamedTuple):
    """A layer's parameters in bf16."""

    version: tuple[int, ...]  # changes whenever the float32 parameters do
    weight: Tensor
    bias: Tensor | None


class CachedLinear(nn.Linear):
    """A linear layer that is faster while it is frozen.

    It casts its weights to bf16 only once, and sends large float32 products to oneDNN.
    """

    _cast: _Cast | None = None

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight
        bias = self.bias
        is_frozen = _frozen(weight) and (bias is None or _frozen(bias))
        if not is_frozen:
            return F.linear(x, weight, bias)
        if torch.is_autocast_enabled(x.device.type):
            cast = self._current_cast()
            return F.linear(x, cast.weight, cast.bias)
        is_large = x.numel() * self.out_features >= ONEDNN_PRODUCTS
        if is_large and x.is_cpu and torch.backends.mkldnn.is_available():
            return _OneDNNLinear.apply(x, weight, bias)
        return F.linear(x, weight, bias)

    def _current_cast(self) -> _Cast:
        bias_version = 0 if self.bias is None else self.bias._version
        version = (self.weight.data_ptr(), self.weight._version, bias_version)
        if self._cast is None or self._cast.version != version:
            bias = None if self.bias is None else self.bias.bfloat16()
            self._cast = _Cast(version, self.weight.bfloat16(), bias)
        return self._cast


class _OneDNNLinear(torch.autograd.Function):
    """oneDNN's linear layer, with a gradient for its input alone."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(weight)
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (weight,) = ctx.saved_tensors
        input_gradient = _OneDNNLinear.apply(gradient, weight.T, None)
        return input_gradient, None, None


def _in_float32(layer: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """A hook that casts a layer's input to float32."""
    return (inputs[0].float(), *inputs[1:])


def _frozen(value: Tensor) -> bool:
    """Whether `value` is a parameter that does not adapt."""
    # A plain tensor here was put in by torch.func, which the fast paths do not serve.
    return type(value) is nn.Parameter and not value.requires_grad
