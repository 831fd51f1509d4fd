"""The tensors in other people's checkpoints, read without running any of their code."""

import re
import zipfile
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open

from shiftlab import tensorfile
from shiftlab.errors import ShiftlabError
from shiftlab.models.weights.card import CURE, KIND, VERSION
from shiftlab.models.weights.layouts import State, from_transformers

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
_WRAPPERS = ("state_dict", "model_state_dict", "model", "net", "network", "model_state")
_SIZES = ("model_input_shape", "input_size", "img_size")
_CONSTANTS = {
    "mean": re.compile(r"(module\.|model\.)*(mu|normalize\.mean|normalizer\.new_mean)"),
    "std": re.compile(r"(module\.|model\.)*(sigma|normalize\.std|normalizer\.new_std)"),
}
_ATTACKER = re.compile(r"(module\.)?attacker\.")  # the robustness library's copy of the model
_OTHER_FORMATS = {  # by their first bytes
    b"\x89HDF": "it is an HDF5 file, as Keras writes them",
    b"\x08": "it seems to be an ONNX file",
    b"version h": "it is a Git LFS pointer, and `git lfs pull` gets the weights",
    b"<": "it is a web page",
}


def read_state(path: Path, entry: str | None = None) -> tuple[State, dict[str, Any]]:
    """The network's tensors in a file, and what the file records of it.

    The record is our card, or else any of `mean`, `std` and `size`. Its `entries` name the sets
    of weights to choose from, if there are several. `entry` chooses one.
    """
    try:
        content, ours = _read(path)
    except ShiftlabError:
        raise
    except Exception as error:  # torch's restricted unpickler can fail in almost any way
        raise _unreadable(path, _cause(path)) from error
    if ours:
        arrays, card = tensorfile.read(path, KIND, VERSION, CURE)
        return {key: torch.from_numpy(array) for key, array in arrays.items()}, card
    if not (sets := dict(_sets(content))):
        raise ShiftlabError(f"{path} holds no named tensors. Save the model's state_dict().")
    record = _recorded_size(content)
    if entry:
        named = {name + key: v for name, state in sets.items() for key, v in state.items()}
        prefix = f"{entry}."
        state = {key.removeprefix(prefix): v for key, v in named.items() if key.startswith(prefix)}
        if not state:
            known = ", ".join(dict.fromkeys(key.partition(".")[0] for key in named))
            raise ShiftlabError(f"{path} has no entry '{entry}'. Choose from: {known}.")
    else:
        usual = [name for name in sets if name and name.split(".")[-2] in _WRAPPERS]
        state = sets[chosen := max(usual or sets, key=lambda name: len(sets[name]))]
        record["entries"] = [chosen, *(name for name in sets if _is_twin(sets[name], state))]
    state = {key: value for key, value in state.items() if not _ATTACKER.match(key)}
    for constant, pattern in _CONSTANTS.items():
        for key in [key for key in state if pattern.fullmatch(key) and state[key].numel() == 3]:
            record[constant] = state.pop(key).flatten().tolist()
    hugging_face = any(key.endswith("vit.layernorm.weight") for key in state)
    return from_transformers(state) if hugging_face else state, record


def _sets(content: Any, name: str = "") -> Iterator[tuple[str, State]]:
    """Every mapping that holds tensors, under its dotted name."""
    items = content.items() if isinstance(content, Mapping) else ()
    if state := {str(key): value for key, value in items if torch.is_tensor(value)}:
        yield name, state
    for key, value in items:
        yield from _sets(value, f"{name}{key}.")


def _is_twin(other: State, state: State) -> bool:
    """Other weights for the same network, such as a moving average or a teacher."""
    ours, theirs = ([v for v in each.values() if v.ndim > 1] for each in (state, other))
    alike = [v.shape for v in ours] == [v.shape for v in theirs]
    return alike and not all(map(torch.equal, ours, theirs))


def _recorded_size(content: Mapping[str, Any]) -> dict[str, Any]:
    """The input size, where a training script saved it beside the weights or in its arguments."""
    arguments: Any = content.get("args")
    for place in (content, vars(arguments) if isinstance(arguments, Namespace) else arguments):
        for key in _SIZES if isinstance(place, Mapping) else ():
            size = place.get(key)
            size = size[-1] if isinstance(size, list | tuple) and size else size
            if isinstance(size, int) and 8 <= size <= 1024:
                return {"size": size}
    return {}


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
            names = archive.namelist()
        if any(name.endswith("/constants.pkl") for name in names):
            raise _unreadable(path, "it is a TorchScript program, which shiftlab never runs")
        if all(name.endswith(".npy") for name in names):
            with np.load(path, allow_pickle=False) as arrays:
                return {key: torch.from_numpy(arrays[key]) for key in arrays}, False
    with torch.serialization.safe_globals(_PLAIN_VALUES), path.open("rb") as file:
        return torch.load(file, map_location="cpu", weights_only=True), False


def _cause(path: Path) -> str:
    """Why a file could not be read."""
    never = "and shiftlab never runs pickled code"
    with suppress(Exception), torch.serialization.safe_globals(_PLAIN_VALUES):
        if found := sorted(torch.serialization.get_unsafe_globals_in_checkpoint(path)):
            return f"it holds Python objects, such as {found[0]}, {never}"
    try:
        with path.open("rb") as file:
            start = file.read(9)
    except OSError as error:
        return str(error.strerror).lower()
    if start.startswith(b"\x80"):
        return f"it is a pickle of more than torch's tensors, {never}"
    known = (cause for magic, cause in _OTHER_FORMATS.items() if start.startswith(magic))
    return next(known, f"it is damaged, or holds more than tensors, {never}")


def _unreadable(path: Path, cause: str) -> ShiftlabError:
    return ShiftlabError(
        f"Cannot read weights from {path}: {cause}. Save the model's state_dict() alone, with "
        "torch.save or safetensors, or get the file again."
    )
