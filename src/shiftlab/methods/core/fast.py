"""Faster layers with the same answers, and the same parameters under the same names."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from timm.layers import Attention
from timm.models import Beit, MlpMixer
from timm.models.deit import VisionTransformerDistilled
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.modules.batchnorm import _BatchNorm

from shiftlab.methods.core import hooks

# Below this many multiplications, oneDNN's cost per call outweighs its faster float32 kernels.
# Without AVX-512 they are not faster at any size, and can be a third slower.
ONEDNN_PRODUCTS = 2**25 if torch.backends.cpu.get_cpu_capability() == "AVX512" else torch.inf
# Tokens × width in one slice of a batch: four images of ViT-B/16.
SLICE_VALUES = 4 * 196 * 768
# Networks known to treat each image alone.
SLICEABLE = (VisionTransformer, VisionTransformerDistilled, Beit, MlpMixer)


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


@contextmanager
def class_token_only(model: Any) -> Iterator[None]:
    """Inside, a ViT's last block computes only what its classifier reads."""
    if not (tokens := _tokens_read(model)):
        yield
        return
    last = model.blocks[-1]
    model.blocks[-1] = shortcut = copy.copy(last)
    shortcut.__class__, shortcut.tokens = ClassTokenBlock, tokens
    try:
        yield
    finally:
        model.blocks[-1] = last


def slice_size(model: Any, device: torch.device) -> int:
    """How many images to send through `model` at a time; 0 for the whole batch.

    On a CPU, small activations stay in cache and in memory that is already mapped. Only networks
    known to treat each image alone are sliced, and the loss always sees the whole batch.
    """
    if device.type != "cpu" or type(model) not in SLICEABLE:
        return 0
    if any(isinstance(module, _BatchNorm) for module in model.modules()):
        return 0
    embedding = model.stem if type(model) is MlpMixer else model.patch_embed
    return max(1, SLICE_VALUES // (embedding.num_patches * model.num_features))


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


class ClassTokenBlock(Block):
    """A ViT's last block, which computes only the first `tokens`: the classifier reads no other."""

    tokens: int

    def forward(
        self, x: Tensor, attn_mask: Tensor | None = None, is_causal: bool = False
    ) -> Tensor:
        if attn_mask is not None or is_causal:
            return super().forward(x, attn_mask, is_causal)
        x = x[:, : self.tokens] + self.ls1(self._attend(self.norm1(x)))
        return x + self.ls2(self.mlp(self.norm2(x)))

    def _attend(self, x: Tensor) -> Tensor:
        """With so few queries, it is cheaper to project them than the keys and values.

        q·(W_k x) = (W_kᵀ q)·x, and Σ a (W_v x) = W_v (Σ a x). The keys' bias adds the same to
        every score, so the softmax cancels it.
        """
        attention: Any = self.attn
        heads, width = attention.num_heads, attention.head_dim
        w_q, w_k, w_v = attention.qkv.weight.view(3, heads, width, -1)
        q = torch.einsum("btd,hed->bthe", x[:, : self.tokens], w_q)
        if (bias := attention.qkv.bias) is not None:
            q = q + bias.view(3, heads, width)[0]
        q = torch.einsum("bthe,hed->bthd", q * attention.scale, w_k).flatten(1, 2)
        pooled = ((q @ x.mT).softmax(-1) @ x).unflatten(1, (self.tokens, heads))
        values = torch.einsum("bthd,hed->bthe", pooled, w_v)
        if bias is not None:
            values = values + bias.view(3, heads, width)[2]
        return attention.proj(attention.norm(values.flatten(2)))


def _in_float32(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return (inputs[0].float(), *inputs[1:])


def _frozen(value: Tensor) -> bool:
    # A plain tensor here was put in by torch.func, which the fast paths do not serve.
    return type(value) is nn.Parameter and not value.requires_grad


def _tokens_read(model: Any) -> int:
    """How many leading tokens the head reads, if `model` is a plain timm ViT or DeiT; else 0."""
    tokens = {VisionTransformer: 1, VisionTransformerDistilled: 2}.get(type(model), 0)
    if not tokens or model.global_pool != "token" or model.attn_pool is not None:
        return 0
    last = model.blocks[-1]
    plain = (
        type(last) is Block
        and type(last.attn) is Attention
        and isinstance(last.attn.q_norm, nn.Identity)
        and type(last.attn.qkv) in (nn.Linear, CachedLinear)
        and getattr(last.attn, "gate", None) is None
    )
    return tokens if plain else 0
