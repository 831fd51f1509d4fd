"""An adapting model's entry in its state dict: all that it needs to go on, besides its weights.

Every `method` here is a `Method`. That class imports this module, so it cannot be named.
"""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core import inputs, state

KEY = "_method"

# These attributes follow from a method's arguments, or are torch's own book-keeping.
_NOT_SAVED = {
    "settings",
    "stats",
    "network",
    "source",
    "trained",
    "device",
    "_inner_names",
    "_own_hooks",
    *vars(nn.Module()),
}


def save(method: Any) -> Tensor:
    """The entry that goes into the state dict under `KEY`."""
    attributes = {
        name: state.pack(value, method.device)
        for name, value in _attributes(method).items()
        if name not in _NOT_SAVED
    }
    return state.to_tensor(
        {
            "made with": _arguments(method),
            "fed": inputs.recorded(method.model),
            "seed": method.seed,
            "sample": state.pack(method.network.sample, method.device),
            "source": _source_where_adapted(method),
            "values": attributes,
        }
    )


def load(method: Any, state_dict: dict[str, Tensor], prefix: str) -> None:
    """Take the method's entry out of `state_dict`, and apply it. torch then loads the weights."""
    if prefix + KEY not in state_dict:
        if any(key.startswith(prefix) for key in state_dict):
            warnings.warn(
                f"This state dict has weights alone, so {method.title} keeps its present optimiser "
                "and state. Save it again with today's shiftlab to go on exactly.",
                stacklevel=2,
            )
        return
    saved = state.from_tensor(state_dict.pop(prefix + KEY))
    _check_arguments(saved["made with"], _arguments(method))
    inputs.check(saved.get("fed", {}), method.model, subject="This state was", cure="adapt afresh")

    # The saved model's source is its weights, except where those have adapted.
    weights = {
        name: state_dict.get(f"{prefix}model.{name}", value)
        for name, value in method.source.items()
    }
    _replace_source(method, weights | saved["source"])
    method.seed = saved["seed"]
    method.reset()

    sample = state.Unpacker("sample", method.device).unpack(saved["sample"])
    if sample is not None:
        method._probe(sample)
    fresh = _attributes(method)
    for name, packed in saved["values"].items():
        value = state.Unpacker(name, method.device).unpack(packed, fresh.get(name))
        setattr(method, name, value)


def _attributes(method: nn.Module) -> dict[str, Any]:
    """The method's attributes by name, without its submodules, which torch saves."""
    return vars(method) | method._parameters | method._buffers


def _arguments(method: Any) -> dict[str, Any]:
    """What must be equal between the method that saves a state and the one that loads it."""
    return {
        "method": method.title,
        "source statistics": method.stats.fingerprint() if method.needs_stats else None,
        "among": list(method.network.among),
        **method.settings.model_dump(mode="json", exclude={"precision"}),
    }


def _check_arguments(saved: dict[str, Any], current: dict[str, Any]) -> None:
    for name in saved | current:
        if saved.get(name) != current.get(name):
            raise ShiftlabError(
                f"This state was saved with {name} = {saved.get(name)}, and is loaded with "
                f"{current.get(name)}. Adapt with the same, or load the weights alone into "
                "`adapted.model`."
            )


def _source_where_adapted(method: Any) -> dict[str, Tensor]:
    """The source's value of each weight or buffer that has changed since."""
    weights = method.model.state_dict()
    return {
        name: value.cpu()
        for name, value in method.source.items()
        if name in weights and not value.equal(weights[name])
    }


@torch.no_grad()
def _replace_source(method: Any, source: dict[str, Tensor]) -> None:
    if _shapes(source) != _shapes(method.source):
        raise ShiftlabError(
            "This state is of another network. Adapt the one that it was saved from."
        )
    for name, value in source.items():
        method.source[name].copy_(value)


def _shapes(tensors: dict[str, Tensor]) -> dict[str, torch.Size]:
    return {name: value.shape for name, value in tensors.items()}
