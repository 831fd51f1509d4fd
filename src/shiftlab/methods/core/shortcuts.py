"""Shortcuts through timm's transformers, which save work and change no answer."""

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
from torch.nn.modules.batchnorm import _BatchNorm

from shiftlab.methods.core.fast import CachedLinear

# Tokens × width in one slice of a batch: four images of ViT-B/16.
SLICE_VALUES = 4 * 196 * 768
# Networks known to treat each image alone.
SLICEABLE = (VisionTransformer, VisionTransformerDistilled, Beit, MlpMixer)


@contextmanager
def class_token_only(model: Any) -> Iterator[None]:
    """Inside, a ViT's last block computes only what its classifier reads."""
    tokens = _tokens_read(model)
    if tokens is None:
        yield
        return
    last = model.blocks[-1]
    shortcut = copy.copy(last)  # which shares the block's layers
    shortcut.__class__ = ClassTokenBlock
    shortcut.tokens = tokens
    model.blocks[-1] = shortcut
    try:
        yield
    finally:
        model.blocks[-1] = last


def slice_size(model: Any, device: torch.device) -> int | None:
    """How many images to send through `model` at a time, or None for the whole batch.

    On a CPU, small activations stay in cache and in memory that is already mapped. Only networks
    known to treat each image alone are sliced, and the loss always sees the whole batch.
    """
    if device.type != "cpu" or type(model) not in SLICEABLE:
        return None
    if any(isinstance(module, _BatchNorm) for module in model.modules()):
        return None
    embedding = model.stem if type(model) is MlpMixer else model.patch_embed
    values_per_image = embedding.num_patches * model.num_features
    return max(1, SLICE_VALUES // values_per_image)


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
        """Attention for the first tokens, without projecting every token to a key and a value.

        q·(W_k x) = (W_kᵀ q)·x, and Σ a (W_v x) = W_v (Σ a x). The keys' bias adds one amount to
        every score, so the softmax cancels it. The indices are b for the image, t for the token,
        h for the head, e within a head, and d within a token.
        """
        attention: Any = self.attn
        heads = attention.num_heads
        width = attention.head_dim
        w_q, w_k, w_v = attention.qkv.weight.view(3, heads, width, -1)
        bias = attention.qkv.bias  # the queries', the keys' and the values', in turn

        q = torch.einsum("btd,hed->bthe", x[:, : self.tokens], w_q)
        if bias is not None:
            q = q + bias.view(3, heads, width)[0]
        q = torch.einsum("bthe,hed->bthd", q * attention.scale, w_k).flatten(1, 2)
        a = (q @ x.mT).softmax(-1)
        attended = (a @ x).unflatten(1, (self.tokens, heads))
        values = torch.einsum("bthd,hed->bthe", attended, w_v)
        if bias is not None:
            values = values + bias.view(3, heads, width)[2]
        return attention.proj(attention.norm(values.flatten(2)))


def _tokens_read(model: Any) -> int | None:
    """How many leading tokens the head reads, or None unless `model` is a plain ViT or DeiT."""
    tokens = {VisionTransformer: 1, VisionTransformerDistilled: 2}.get(type(model))
    if tokens is None or model.global_pool != "token" or model.attn_pool is not None:
        return None
    last = model.blocks[-1]
    is_plain = (
        type(last) is Block
        and type(last.attn) is Attention
        and isinstance(last.attn.q_norm, nn.Identity)
        and type(last.attn.qkv) in (nn.Linear, CachedLinear)
        and getattr(last.attn, "gate", None) is None
    )
    return tokens if is_plain else None
