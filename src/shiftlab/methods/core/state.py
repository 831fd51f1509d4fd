"""A method's state as plain values and tensors, which load without running any code."""

import io
from collections import deque
from dataclasses import is_dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from shiftlab.errors import ShiftlabError

VERSION = 1
_CONTAINERS = {"list": list, "tuple": tuple, "set": set}


def pack(value: Any, device: torch.device) -> tuple[str, Any]:
    """A kind, and the contents. What cannot be saved is noted, so that loading it is refused."""
    if value is None or type(value) in (bool, int, float, str, torch.Size, torch.dtype):
        return "plain", value
    if isinstance(value, Tensor):
        kind = "parameter" if isinstance(value, nn.Parameter) else "tensor"
        return kind, (value.detach().cpu().clone(), value.device == device, value.requires_grad)
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return "array", (torch.tensor(np.asarray(value)), isinstance(value, np.generic))
    if isinstance(value, torch.Generator):
        return "generator", value.get_state()
    if isinstance(value, np.random.Generator):
        return "numpy generator", pack(value.bit_generator.state, device)
    if isinstance(value, dict):
        return "dict", [(pack(key, device), pack(each, device)) for key, each in value.items()]
    if isinstance(value, deque):
        return "deque", (pack(list(value), device), value.maxlen)
    if type(value) in _CONTAINERS.values():
        return type(value).__name__, [pack(each, device) for each in value]
    if hasattr(value, "state_dict") and hasattr(value, "load_state_dict"):
        return "stateful", pack(value.state_dict(), device)
    if callable(value) or isinstance(value, RemovableHandle | torch.device):
        return "made by start", None
    own = is_dataclass(value) or type(value).__module__.partition(".")[0] not in ("torch", "numpy")
    return (
        ("object", pack(vars(value), device))
        if own and hasattr(value, "__dict__")
        else ("lost", None)
    )


def unpack(packed: tuple[str, Any], new: Any, device: torch.device, name: str) -> Any:
    """The saved value. `new` is what a method has in its place when it starts."""
    kind, saved = packed

    def inner(each: tuple[str, Any], its_new: Any = None) -> Any:
        return unpack(each, its_new, device, name)

    match kind:
        case "plain":
            return saved
        case "parameter" if isinstance(new, nn.Parameter) and new.shape == saved[0].shape:
            with torch.no_grad():
                return new.copy_(saved[0])  # in place, since an optimiser may hold it
        case "tensor":
            return saved[0].to(device if saved[1] else "cpu").requires_grad_(saved[2])
        case "array":
            return saved[0].numpy()[()] if saved[1] else saved[0].numpy()
        case "generator":
            return (new or torch.Generator()).set_state(saved)
        case "numpy generator":
            new = new or np.random.default_rng()
            new.bit_generator.state = inner(saved)
            return new
        case "dict":
            known = new if isinstance(new, dict) else {}
            pairs = [(key, inner(each, known.get(key))) for k, each in saved for key in [inner(k)]]
            known.clear()  # in place, since it may be a defaultdict, or a hook may hold it
            known.update(dict(pairs))
            return known
        case "deque":
            return deque(inner(saved[0]), saved[1])
        case "list" | "tuple" | "set":
            firsts = iter(new if isinstance(new, list | tuple) else ())
            values = [inner(each, next(firsts, None)) for each in saved]
            if kind == "list" and isinstance(new, list):
                new[:] = values
                return new
            return _CONTAINERS[kind](values)
        case "stateful" if hasattr(new, "load_state_dict"):
            new.load_state_dict(inner(saved))
            return new
        case "object" if hasattr(new, "__dict__"):
            inner(saved, vars(new))
            return new
        case "made by start" if new is not None:
            return new
    raise ShiftlabError(
        f"The saved method cannot go on, because its `{name}` cannot be restored. Keep state in "
        "tensors, numbers, lists and dicts, or in objects that start() creates."
    )


def to_tensor(contents: dict[str, Any]) -> Tensor:
    """Bytes in a tensor, so that a state dict holds tensors alone."""
    file = io.BytesIO()
    torch.save(contents | {"version": VERSION}, file)
    return torch.frombuffer(bytearray(file.getbuffer()), dtype=torch.uint8)


def from_tensor(saved: Tensor) -> dict[str, Any]:
    contents = torch.load(io.BytesIO(saved.cpu().numpy().tobytes()), "cpu", weights_only=True)
    if contents["version"] > VERSION:
        raise ShiftlabError(
            f"This adapting model has state format {contents['version']}, and this shiftlab reads "
            f"up to {VERSION}. Upgrade shiftlab to load it."
        )
    return contents
