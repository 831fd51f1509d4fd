"""A private copy of the caller's model, and the refusal of a model that cannot be copied."""

import copy
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.readout import guess_head

# The libraries' modules that quantised layers and weights come from.
_QUANTISED = r"torch\.ao\..*quantized|torchao\b|bitsandbytes\b|optimum\.quanto\b"


def copied(model: nn.Module) -> nn.Module:
    """A frozen float32 copy of `model`, in evaluation mode."""
    _check_supported(model)
    duplicate = copy.deepcopy(model, memo=_copies_of_derived_weights(model))
    return duplicate.float().eval().requires_grad_(False)


def named_tensors(model: nn.Module) -> Iterator[tuple[str, Tensor]]:
    """The model's parameters and then its buffers, each with its name."""
    return chain(model.named_parameters(), model.named_buffers())


class ForbidOriginal(TorchFunctionMode):
    """Inside, an operation on one of the original model's `tensors` is refused before it runs."""

    def __init__(self, tensors: Iterable[Tensor]) -> None:
        super().__init__()
        self.forbidden_ids = {id(tensor) for tensor in tensors}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        operands = tree_leaves((args, kwargs))
        if any(id(operand) in self.forbidden_ids for operand in operands):
            raise ShiftlabError(
                "A copy of this model still runs the original's layers, as it does when `forward` "
                "is patched with a closure. Override it in a subclass, or wrap the layer."
            )
        return func(*args, **(kwargs or {}))


def _check_supported(model: nn.Module) -> None:
    if not isinstance(model, nn.Module):
        raise ShiftlabError(f"The model is a {type(model).__name__}. Give a torch.nn.Module.")
    for module in model.modules():
        if isinstance(module, torch.jit.ScriptModule) and module.state_dict():
            raise ShiftlabError(
                "The model is compiled to TorchScript, which hides its layers. Build the network "
                "in Python, and load this one's state_dict() into it."
            )
    for part in chain(model.modules(), model.parameters()):
        if re.match(_QUANTISED, type(part).__module__):
            raise ShiftlabError(
                f"The model has a quantised {type(part).__name__}, which no method can read or "
                "take a gradient through. Give the float model that it was made from."
            )
    if any(parameter.device.type == "mps" for parameter in model.parameters()):
        raise ShiftlabError(
            "The model is on Apple's GPU (mps), which lacks the float64 that shiftlab needs. "
            "Move it to the CPU with model.cpu()."
        )
    guess_head(model)  # raises if the model has no classifier


def _copies_of_derived_weights(model: nn.Module) -> dict[int, Tensor]:
    """A copy of each weight that a layer derives, as under `weight_norm`, by the weight's id.

    Such a weight is no leaf of the graph, so `deepcopy` cannot copy it.
    """
    copies = {}
    for module in model.modules():
        for value in vars(module).values():
            if isinstance(value, Tensor) and not value.is_leaf:
                copies[id(value)] = value.detach().clone()
    return copies
