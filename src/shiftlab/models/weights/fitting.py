"""A checkpoint's tensors against a network: what they say of it, and loading them strictly."""

import inspect
import re
from math import sqrt
from typing import Any

import torch
from torch import nn

from shiftlab.errors import ShiftlabError
from shiftlab.models.weights.layouts import State, rearranged

_MISFIT = "The weights in {} do not fit the model's architecture"
_POSITIONS = re.compile(r"pos_embed|rel_pos|relative_position|attention_biases")


def _zero_head(module: Any) -> State:
    found = module.get_classifier()
    heads = found if isinstance(found, tuple) else (found,)  # a distilled DeiT has two
    return {
        key: torch.zeros_like(value)
        for name, layer in module.named_modules()
        if layer in heads
        for key, value in layer.state_dict(prefix=f"{name}.").items()
    }


def count_classes(probe: nn.Module, marked: int, state: State, origin: str) -> int:
    """The classes of `state`, read where a `probe` built with `marked` classes has that size."""
    state = _fitted(probe, state, origin)
    for key, value in probe.state_dict().items():
        if marked in value.shape and key in state and state[key].ndim == value.ndim:
            return state[key].shape[value.shape.index(marked)]
    if extra := [key for key in state if key not in probe.state_dict()]:
        raise ShiftlabError(
            f"The weights in {origin} lack this architecture's classifier, and have layers that it "
            f"lacks, such as {extra[-1]}. Check the architecture. If its head was replaced by "
            "several layers, build the model in Python and give it to shiftlab.adapt."
        )
    raise ShiftlabError(f"The weights in {origin} have no classifier. Choose trained ones.")


def trained_size(module: nn.Module, size: int, state: State, origin: str) -> int:
    """The input size that the position embeddings of `state` were made for. `module` takes `size`.

    timm would resample them to any size without a word.
    """
    state = rearranged(state, module, origin)
    for key, ours in module.state_dict().items():
        if _POSITIONS.search(key) and key in state and state[key].numel() != ours.numel():
            patch = getattr(getattr(module, "patch_embed", None), "patch_size", (32,))[0]
            found = patch * round(size * sqrt(state[key].numel() / ours.numel()) / patch)
            if found == size or state[key].shape[-1] != ours.shape[-1]:
                raise ShiftlabError(
                    f"{_MISFIT.format(origin)} at {size} px: {key} is {tuple(state[key].shape)}, "
                    f"not {tuple(ours.shape)}. Name the architecture that they were trained with."
                )
            return found
    return size


def _fitted(module: nn.Module, state: State, origin: str) -> State:
    state = rearranged(state, module, origin)
    # timm's own step for old checkpoints, which also resamples position embeddings to a new size.
    if update := getattr(inspect.getmodule(module), "checkpoint_filter_fn", None):
        try:
            state = update(state, module)
        except (RuntimeError, ValueError, AssertionError, AttributeError, KeyError) as error:
            raise ShiftlabError(
                f"{_MISFIT.format(origin)}: {error}. Check `architecture`."
            ) from error
    return state


def load_state(module: nn.Module, state: State, origin: str, new_head: bool = False) -> None:
    """Fill every tensor of `module` from `state`, or refuse. `new_head` zeroes the classifier."""
    state, misfit = _fitted(module, state, origin), _MISFIT.format(origin)
    if new_head:
        state = state | _zero_head(module)
    wanted = module.state_dict()
    for key, value in wanted.items():  # TensorFlow's ImageNet models put a background class first
        if key in state and (state[key].shape[:1], value.shape[:1]) == ((1001,), (1000,)):
            state[key] = state[key][1:]
    state = {key: value for key, value in wanted.items() if "num_batches_tracked" in key} | state
    faults = [
        *(f"{key} is missing" for key in wanted if key not in state),
        *(f"{key} has no place" for key in state if key not in wanted),
        *(
            f"{key} is {tuple(state[key].shape)}, not {tuple(value.shape)}"
            for key, value in wanted.items()
            if key in state and state[key].shape != value.shape
        ),
    ]
    if faults:
        more = f", and {len(faults) - 3} more" if len(faults) > 3 else ""
        raise ShiftlabError(
            f"{misfit}: {'; '.join(faults[:3])}{more}. Check `architecture` and `options`. "
            "If only the number of classes differs, add a `recipe` to train a new head."
        )
    if spoilt := [key for key, value in state.items() if not value.isfinite().all()]:
        raise ShiftlabError(f"{origin} has NaN or infinity in {spoilt[0]}. Use another checkpoint.")
    module.load_state_dict(state)
