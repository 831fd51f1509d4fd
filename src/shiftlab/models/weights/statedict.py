"""Other people's checkpoints: read safely, brought to our key layout, and loaded strictly."""

import inspect
import re
import zipfile
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from torch import nn

from shiftlab import tensorfile
from shiftlab.errors import ShiftlabError
from shiftlab.models.weights.card import CURE, KIND, VERSION
from shiftlab.models.weights.layouts import State, from_transformers, rearranged

# Training scripts often store their arguments, and scores as NumPy numbers, beside the weights.
_NUMPY_NUMBER = np.float64().__reduce__()[0]
_NUMPY_ARRAY = np.empty(0).__reduce__()[0]
_PLAIN_VALUES: list[Any] = [
    Namespace,
    np.dtype,
    *{type(np.dtype(code)) for code in "?" + np.typecodes["AllInteger"] + np.typecodes["Float"]},
    *((_NUMPY_NUMBER, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")),
    np.ndarray,  # without the dtype `object`, an array holds numbers alone
    *((_NUMPY_ARRAY, f"numpy.{core}.multiarray._reconstruct") for core in ("core", "_core")),
]
_MISFIT = "The weights in {} do not fit the model's architecture"
_WRAPPERS = ("state_dict", "model_state_dict", "model", "net", "network", "model_state")
_PREFIX = re.compile(r"^(module\.|model\.|_orig_mod\.)+")
_CONSTANTS = {
    "mean": ("mu", "normalize.mean", "normalizer.new_mean"),
    "std": ("sigma", "normalize.std", "normalizer.new_std"),
}


def read_state(path: Path) -> tuple[State, dict[str, Any]]:
    """The tensors in a file, and what it records of their model: our card, or mean and std."""
    try:
        content, ours = _read(path)
    except Exception as error:  # torch's restricted unpickler can fail in almost any way
        raise ShiftlabError(
            f"Cannot read weights from {path}: it is damaged, or holds more than tensors, and "
            "shiftlab never runs pickled code. Save the model's state_dict() with torch.save or "
            "safetensors, or download the file again."
        ) from error
    if ours:
        arrays, card = tensorfile.read(path, KIND, VERSION, CURE)
        return {key: torch.from_numpy(array) for key, array in arrays.items()}, card
    while isinstance(content, Mapping) and (
        inner := [content[key] for key in _WRAPPERS if isinstance(content.get(key), Mapping)]
    ):
        content = inner[0]
    items = content.items() if isinstance(content, Mapping) else ()
    state = {_PREFIX.sub("", str(key)): value for key, value in items if torch.is_tensor(value)}
    if not state:
        raise ShiftlabError(f"{path} holds no named tensors. Save the model's state_dict().")
    # The robustness library stores a second copy of the model, for its adversary.
    state = {key: value for key, value in state.items() if not key.startswith("attacker.")}
    record = {
        constant: state.pop(key).flatten().tolist()
        for constant, keys in _CONSTANTS.items()
        for key in keys
        if key in state and state[key].numel() == 3
    }
    return from_transformers(state) if "vit.layernorm.weight" in state else state, record


def _read(path: Path) -> tuple[Any, bool]:
    """The content of a file, whatever its suffix, or else that it is one of our own."""
    with path.open("rb") as file:
        start = file.read(9)
    if start[8:] == b"{":
        with safe_open(path, framework="pt") as tensors:
            if "shiftlab" in (tensors.metadata() or {}):
                return None, True
            return {key: tensors.get_tensor(key) for key in tensors.offset_keys()}, False
    if start.startswith(b"PK"):
        with zipfile.ZipFile(path) as archive:
            is_npz = all(name.endswith(".npy") for name in archive.namelist())
        if is_npz:
            with np.load(path, allow_pickle=False) as arrays:
                return {key: torch.from_numpy(arrays[key]) for key in arrays}, False
    with torch.serialization.safe_globals(_PLAIN_VALUES), path.open("rb") as file:
        return torch.load(file, map_location="cpu", weights_only=True), False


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
