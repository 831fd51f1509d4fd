"""An adapting model's entry in its state dict: all that it needs to go on, besides its weights."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core import inputs, state

KEY = "_method"
# What a method has from its arguments, and torch's own book-keeping.
_GIVEN = {"settings", "stats", "network", "source", "trained", "device", "_inner", "_own_hooks"}
_GIVEN |= set(vars(nn.Module()))


def save(method: Any) -> Tensor:
    values = {name: value for name, value in _attributes(method).items() if name not in _GIVEN}
    weights = method.model.state_dict()
    changed = {k: v for k, v in method.source.items() if k in weights and not v.equal(weights[k])}
    return state.to_tensor(
        {
            "made with": _arguments(method),
            "fed": inputs.recorded(method.model),
            "seed": method.seed,
            "sample": state.pack(method.network.sample, method.device),
            "source": {name: value.cpu() for name, value in changed.items()},
            "values": {name: state.pack(value, method.device) for name, value in values.items()},
        }
    )


def load(method: Any, state_dict: dict[str, Tensor], prefix: str) -> None:
    """Take this entry out of `state_dict`, and apply it. torch then loads the weights."""
    if prefix + KEY not in state_dict:
        if any(key.startswith(prefix) for key in state_dict):
            warnings.warn(
                f"This state dict has weights alone, so {method.title} keeps its present optimiser "
                "and state. Save it again with today's shiftlab to go on exactly.",
                stacklevel=2,
            )
        return
    saved, device = state.from_tensor(state_dict.pop(prefix + KEY)), method.device
    then, now = saved["made with"], _arguments(method)
    if odd := next((name for name in then | now if then.get(name) != now.get(name)), None):
        raise ShiftlabError(
            f"This state was saved with {odd} = {then.get(odd)}, and is loaded with "
            f"{now.get(odd)}. Adapt with the same, or load the weights alone into `adapted.model`."
        )
    inputs.check(saved.get("fed", {}), method.model, "This state was", "adapt afresh")
    source = {name: state_dict.get(f"{prefix}model.{name}", v) for name, v in method.source.items()}
    source |= saved["source"]
    if {k: v.shape for k, v in source.items()} != {k: v.shape for k, v in method.source.items()}:
        raise ShiftlabError(
            "This state is of another network. Adapt the one that it was saved from."
        )
    with torch.no_grad():
        for name, value in source.items():
            method.source[name].copy_(value)
    method.seed = saved["seed"]
    method.reset()
    if (sample := state.unpack(saved["sample"], None, device, "sample")) is not None:
        method._probe(sample)
    new = _attributes(method)
    for name, packed in saved["values"].items():
        setattr(method, name, state.unpack(packed, new.get(name), device, name))


def _attributes(method: nn.Module) -> dict[str, Any]:
    """Its submodules aside, which torch saves."""
    return vars(method) | method._parameters | method._buffers


def _arguments(method: Any) -> dict[str, Any]:
    digest = method.stats.fingerprint() if method.needs_stats else None
    given = {
        "method": method.title,
        "source statistics": digest,
        "among": list(method.network.among),
    }
    return given | method.settings.model_dump(mode="json", exclude={"precision"})
