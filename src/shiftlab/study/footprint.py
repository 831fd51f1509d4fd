"""The memory and the arithmetic of a network's step, worked out on the meta device."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import FlopCounterMode

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.parameters import select
from shiftlab.methods.core.readout import guess_head
from shiftlab.models.nets.architectures import build
from shiftlab.models.spec import ModelSpec
from shiftlab.models.weights.pretrained import new_card

COPIES = 3  # of the weights: as loaded, as adapted, and for a reset
COPIES_IF_ADAPTED = 2  # more: the gradient and the momentum
_IMAGES = 2


@dataclass(frozen=True)
class Footprint:
    weights: int  # bytes, with the gradients and momentum of those that adapt
    activations: int  # bytes for each image, in float32
    operations: int  # of a forward pass, for each image


def estimate(spec: ModelSpec, modulate: Iterable[str] = ("none",)) -> Footprint:
    options = json.dumps(new_card(spec, 0)["options"], sort_keys=True)
    return _footprint(spec.architecture, options, spec.size, tuple(modulate))


@cache
def _footprint(architecture: str, options: str, size: int, modulate: tuple[str, ...]) -> Footprint:
    with torch.device("meta"):
        model = build(architecture, 1000, **json.loads(options)).eval().requires_grad_(False)
    try:
        adapted = list(select(model, modulate, guess_head(model)).values())
    except ShiftlabError:  # the run itself will say so
        adapted = []
    for parameter in adapted:
        parameter.requires_grad_()

    # Views share their storage, and a meta tensor has no address, so storages go by their handles.
    of_weights = {parameter.untyped_storage()._cdata for parameter in model.parameters()}
    saved_bytes: dict[int, int] = {}

    def note_saved(tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        if storage._cdata not in of_weights:
            saved_bytes[storage._cdata] = storage.nbytes()
        return tensor

    with (
        _FusedAttention(),
        FlopCounterMode(display=False) as counter,
        torch.autograd.graph.saved_tensors_hooks(note_saved, lambda tensor: tensor),
    ):
        model(torch.empty(_IMAGES, 3, size, size, device="meta"))
    all_bytes = sum(parameter.nbytes for parameter in model.parameters())
    adapted_bytes = sum(parameter.nbytes for parameter in adapted)
    return Footprint(
        weights=COPIES * all_bytes + COPIES_IF_ADAPTED * adapted_bytes,
        activations=sum(saved_bytes.values()) // _IMAGES,
        operations=counter.get_total_flops() // _IMAGES,
    )


class _FusedAttention(TorchFunctionMode):
    """A real device's attention keeps its inputs and its output, but no matrix of scores."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.nn.functional.scaled_dot_product_attention:
            return _Attention.apply(*args[:3])
        return func(*args, **(kwargs or {}))


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        output = query @ key.mT @ value
        # The fused kernel puts tokens before heads in memory, which spares the next layer a copy.
        output = output.transpose(1, 2).contiguous().transpose(1, 2)
        ctx.save_for_backward(query, key, value, output)
        return output
