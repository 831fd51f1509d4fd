"""A checkpoint's tensors against a network: what they say of it, and loading them strictly.

Throughout, `origin` names the checkpoint in messages.
"""

import inspect
import re
from math import sqrt

import torch
from torch import nn

from shiftlab.errors import ShiftlabError
from shiftlab.models.weights.layouts import State, rearranged

PROBE_CLASSES = 1009  # no other size in a network equals it, so it marks the classifier
FAULTS_SHOWN = 3

_POSITION_EMBEDDINGS = re.compile(r"pos_embed|rel_pos|relative_position|attention_biases")
_USUAL_STRIDE = 32  # pixels to a position, in a network without patches


def count_classes(probe: nn.Module, state: State, origin: str) -> int:
    """The number of classes in `state`. `probe` is its network, built with PROBE_CLASSES."""
    state = _converted(state, probe, origin)
    wanted = probe.state_dict()
    for key, value in wanted.items():
        if PROBE_CLASSES in value.shape and key in state and state[key].ndim == value.ndim:
            class_axis = value.shape.index(PROBE_CLASSES)
            return state[key].shape[class_axis]
    if extra := [key for key in state if key not in wanted]:
        raise ShiftlabError(
            f"The weights in {origin} lack this architecture's classifier, and have layers that it "
            f"lacks, such as {extra[-1]}. Check the architecture. If its head was replaced by "
            "several layers, build the model in Python and give it to shiftlab.adapt."
        )
    raise ShiftlabError(f"The weights in {origin} have no classifier. Choose trained ones.")


def is_grey(module: nn.Module, state: State, origin: str) -> bool:
    """Whether `state` has one input channel where the first convolution of `module` has three."""
    state = rearranged(state, module, origin)
    for key, value in module.state_dict().items():
        if value.ndim == 4 and value.shape[1] == 3:
            return key in state and state[key].shape[1:2] == (1,)
    return False


def trained_size(module: nn.Module, size: int, state: State, origin: str) -> int:
    """The input size that the position embeddings of `state` were made for. `module` takes `size`.

    timm would resample them to any size without a word.
    """
    state = rearranged(state, module, origin)
    for key, wanted in module.state_dict().items():
        if not _POSITION_EMBEDDINGS.search(key) or key not in state:
            continue
        stored = state[key]
        if stored.numel() == wanted.numel():
            continue
        patch = _patch_size(module)
        scale = sqrt(stored.numel() / wanted.numel())
        stored_size = patch * round(size * scale / patch)
        if stored_size == size or stored.shape[-1] != wanted.shape[-1]:
            raise ShiftlabError(
                f"{_misfit(origin)} at {size} px: {key} is {tuple(stored.shape)}, "
                f"not {tuple(wanted.shape)}. Name the architecture that they were trained with."
            )
        return stored_size
    return size


def load_state(module: nn.Module, state: State, origin: str, new_head: bool = False) -> None:
    """Fill every tensor of `module` from `state`, or refuse. `new_head` zeroes the classifier."""
    state = _converted(state, module, origin)
    if new_head:
        state = state | _zeroed_head(module)
    wanted = module.state_dict()
    _drop_background_class(state, wanted)
    counters = {key: value for key, value in wanted.items() if "num_batches_tracked" in key}
    state = counters | state  # old checkpoints lack BatchNorm's counters
    _refuse_mismatches(state, wanted, origin)
    for key, value in state.items():
        if not value.isfinite().all():
            raise ShiftlabError(f"{origin} has NaN or infinity in {key}. Use another checkpoint.")
    module.load_state_dict(state)


def _converted(state: State, module: nn.Module, origin: str) -> State:
    """`state` in the layout of `module`, after timm's own step for old checkpoints.

    That step also resamples position embeddings to a new size.
    """
    state = rearranged(state, module, origin)
    convert = getattr(inspect.getmodule(module), "checkpoint_filter_fn", None)
    if convert is None:
        return state
    try:
        return convert(state, module)
    except (RuntimeError, ValueError, AssertionError, AttributeError, KeyError) as error:
        raise ShiftlabError(f"{_misfit(origin)}: {error}. Check `architecture`.") from error


def _patch_size(module: nn.Module) -> int:
    embedding = getattr(module, "patch_embed", None)
    return getattr(embedding, "patch_size", [_USUAL_STRIDE])[0]


def _zeroed_head(module: nn.Module) -> State:
    heads = module.get_classifier()  # type: ignore[operator]
    if not isinstance(heads, tuple):  # a distilled DeiT has two
        heads = (heads,)
    zeros = {}
    for name, layer in module.named_modules():
        if layer in heads:
            for key, value in layer.state_dict().items():
                zeros[f"{name}.{key}"] = torch.zeros_like(value)
    return zeros


def _drop_background_class(state: State, wanted: State) -> None:
    """TensorFlow's ImageNet models put a background class before the 1,000."""
    for key, value in wanted.items():
        if key in state and state[key].shape[:1] == (1001,) and value.shape[:1] == (1000,):
            state[key] = state[key][1:]


def _refuse_mismatches(state: State, wanted: State, origin: str) -> None:
    faults = [f"{key} is missing" for key in wanted if key not in state]
    faults += [f"{key} has no place" for key in state if key not in wanted]
    for key, value in wanted.items():
        if key in state and state[key].shape != value.shape:
            faults.append(f"{key} is {tuple(state[key].shape)}, not {tuple(value.shape)}")
    if not faults:
        return
    listed = "; ".join(faults[:FAULTS_SHOWN])
    if len(faults) > FAULTS_SHOWN:
        listed += f", and {len(faults) - FAULTS_SHOWN} more"
    raise ShiftlabError(
        f"{_misfit(origin)}: {listed}. Check `architecture` and `options`. "
        "If only the number of classes differs, add a `recipe` to train a new head."
    )


def _misfit(origin: str) -> str:
    return f"The weights in {origin} do not fit the model's architecture"
