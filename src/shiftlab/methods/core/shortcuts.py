"""Less work for the same answers, in the transformers of timm."""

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
