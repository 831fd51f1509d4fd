"""Finding a network's tensors, and the record of its input, among all that a checkpoint holds."""

import re
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast

import torch

from shiftlab import tensorfile
from shiftlab.errors import ShiftlabError
from shiftlab.models.spec import MAX_SIZE, MIN_SIZE
from shiftlab.models.weights import formats
from shiftlab.models.weights.card import CURE, KIND, VERSION, Card
from shiftlab.models.weights.layouts import State, from_transformers

_USUAL_ENTRIES = ("state_dict", "model_state_dict", "model", "net", "network", "model_state")
_SIZE_KEYS = ("model_input_shape", "input_size", "img_size")
_NORMALISATION_KEYS: dict[Literal["mean", "std"], re.Pattern[str]] = {
    "mean": re.compile(r"(module\.|model\.)*(mu|normalize\.mean|normalizer\.new_mean)"),
    "std": re.compile(r"(module\.|model\.)*(sigma|normalize\.std|normalizer\.new_std)"),
}
_ATTACKER = re.compile(r"(module\.)?attacker\.")  # the robustness library's copy of the model


class Checkpoint(NamedTuple):
    state: State
    recorded: Card  # our own file's whole card, or else any of `size`, `mean` and `std`
    entries: Sequence[str] = ()  # if there are several, the user must choose among them


def read_state(path: Path, entry: str | None = None) -> Checkpoint:
    """Read a weights file of any kind. `entry` chooses one of several sets of weights."""
    if formats.is_ours(path):
        arrays, card = tensorfile.read(path, KIND, VERSION, CURE)
        state = {key: torch.from_numpy(array) for key, array in arrays.items()}
        return Checkpoint(state, cast(Card, card))

    content = formats.read(path)
    states = dict(_nested_states(content))
    if not states:
        raise ShiftlabError(f"{path} holds no named tensors. Save the model's state_dict().")
    if entry:
        state = _state_under(entry, states, path)
        entries = [entry]
    else:
        likeliest = _likeliest_entry(states)
        state = states[likeliest]
        others = [name for name in states if _is_alternative(states[name], state)]
        entries = [likeliest, *others]

    state = {key: value for key, value in state.items() if not _ATTACKER.match(key)}
    recorded = _pop_normalisation(state)
    if size := _recorded_size(content):
        recorded["size"] = size
    if any(key.endswith("vit.layernorm.weight") for key in state):
        state = from_transformers(state)
    return Checkpoint(state, recorded, entries)


def _nested_states(content: object, prefix: str = "") -> Iterator[tuple[str, State]]:
    """Every mapping that holds tensors, under the keys that lead to it, as in `model.ema.`."""
    if not isinstance(content, Mapping):
        return
    if state := {str(key): value for key, value in content.items() if torch.is_tensor(value)}:
        yield prefix, state
    for key, value in content.items():
        yield from _nested_states(value, f"{prefix}{key}.")


def _state_under(entry: str, states: Mapping[str, State], path: Path) -> State:
    """The tensors under `entry`, be that a nested mapping or the start of their keys."""
    flat: State = {}
    for prefix, state in states.items():
        flat |= {prefix + key: value for key, value in state.items()}
    start = f"{entry}."
    chosen = {key.removeprefix(start): flat[key] for key in flat if key.startswith(start)}
    if not chosen:
        entries = dict.fromkeys(key.partition(".")[0] for key in flat)
        raise ShiftlabError(f"{path} has no entry '{entry}'. Choose from: {', '.join(entries)}.")
    return chosen


def _likeliest_entry(states: Mapping[str, State]) -> str:
    """The largest state that has one of the usual names, or else the largest of all."""

    def last_key(prefix: str) -> str:
        return prefix.removesuffix(".").rpartition(".")[2]

    usual = [prefix for prefix in states if last_key(prefix) in _USUAL_ENTRIES]
    return max(usual or states, key=lambda prefix: len(states[prefix]))


def _is_alternative(other: State, state: State) -> bool:
    """Whether `other` has different weights for the same network, as a moving average does."""
    matrices = [value for value in state.values() if value.ndim > 1]
    others = [value for value in other.values() if value.ndim > 1]
    same_shapes = [value.shape for value in matrices] == [value.shape for value in others]
    return same_shapes and not all(map(torch.equal, matrices, others))


def _pop_normalisation(state: State) -> Card:
    """Take out of `state` the mean and deviation that some networks keep as buffers."""
    recorded = Card()
    for name, pattern in _NORMALISATION_KEYS.items():
        for key in list(state):
            if pattern.fullmatch(key) and state[key].numel() == 3:
                recorded[name] = state.pop(key).flatten().tolist()
    return recorded


def _recorded_size(content: Mapping[str, Any]) -> int | None:
    """The input size, where a training script saved it beside the weights or in its arguments."""
    arguments = content.get("args")
    if isinstance(arguments, Namespace):
        arguments = vars(arguments)
    for place in (content, arguments):
        if not isinstance(place, Mapping):
            continue
        for key in _SIZE_KEYS:
            size = place.get(key)
            if isinstance(size, list | tuple) and size:  # a shape, which ends in the width
                size = size[-1]
            if isinstance(size, int) and MIN_SIZE <= size <= MAX_SIZE:
                return size
    return None
