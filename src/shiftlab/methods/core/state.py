"""A method's state as plain values and tensors, which load without running any code."""

import io
from collections import deque
from dataclasses import dataclass, is_dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from shiftlab.errors import ShiftlabError

VERSION = 1
# A kind, and the contents. It is a bare tuple, since `torch.load` would refuse a class of ours.
Packed = tuple[str, Any]

_PLAIN_TYPES = (type(None), bool, int, float, str, torch.Size, torch.dtype)


def pack(value: Any, device: torch.device) -> Packed:
    """`value` in a form that can be saved. `device` is the method's.

    A value that cannot be saved is packed as "lost", so that loading it is refused.
    """
    if type(value) in _PLAIN_TYPES:
        return "plain", value
    if isinstance(value, Tensor):
        kind = "parameter" if isinstance(value, nn.Parameter) else "tensor"
        on_device = value.device == device
        return kind, (value.detach().cpu().clone(), on_device, value.requires_grad)
    if _is_numeric_array(value):
        is_scalar = isinstance(value, np.generic)
        return "array", (torch.tensor(np.asarray(value)), is_scalar)
    if isinstance(value, torch.Generator):
        return "generator", value.get_state()
    if isinstance(value, np.random.Generator):
        return "numpy generator", pack(value.bit_generator.state, device)
    if isinstance(value, dict):
        return "dict", [(pack(key, device), pack(item, device)) for key, item in value.items()]
    if isinstance(value, deque):
        return "deque", (pack(list(value), device), value.maxlen)
    if type(value) in (list, tuple, set):
        return type(value).__name__, [pack(item, device) for item in value]
    if hasattr(value, "state_dict") and hasattr(value, "load_state_dict"):
        return "stateful", pack(value.state_dict(), device)
    if callable(value) or isinstance(value, RemovableHandle | torch.device):
        return "made by start", None
    if _is_ordinary_object(value):
        return "object", pack(vars(value), device)
    return "lost", None


def _is_numeric_array(value: Any) -> bool:
    """Whether `value` is a NumPy array or scalar of booleans, integers or floats."""
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf"


def _is_ordinary_object(value: Any) -> bool:
    """Whether all of the object's state is in its attributes. torch and NumPy hide some in C."""
    if not hasattr(value, "__dict__"):
        return False
    library = type(value).__module__.partition(".")[0]
    return is_dataclass(value) or library not in ("torch", "numpy")


@dataclass(frozen=True)
class Unpacker:
    """Restores one attribute of a method.

    `fresh` is always the value that a newly started method has in the same place. It is filled in
    place where it can be, since an optimiser or a hook may hold it.
    """

    attribute: str
    device: torch.device

    def unpack(self, packed: Packed, fresh: Any = None) -> Any:
        kind, contents = packed
        match kind:
            case "plain":
                return contents
            case "parameter" if isinstance(fresh, nn.Parameter):
                tensor, _, _ = contents
                if tensor.shape == fresh.shape:
                    with torch.no_grad():
                        return fresh.copy_(tensor)
            case "tensor":
                tensor, on_device, requires_grad = contents
                return tensor.to(self.device if on_device else "cpu").requires_grad_(requires_grad)
            case "array":
                tensor, is_scalar = contents
                array = tensor.numpy()
                return array[()] if is_scalar else array
            case "generator":
                generator = fresh or torch.Generator()
                return generator.set_state(contents)
            case "numpy generator":
                generator = fresh or np.random.default_rng()
                generator.bit_generator.state = self.unpack(contents)
                return generator
            case "dict":
                return self._fill_dict(contents, fresh if isinstance(fresh, dict) else {})
            case "deque":
                items, maxlen = contents
                return deque(self.unpack(items), maxlen)
            case "list":
                items = self._items(contents, fresh)
                if not isinstance(fresh, list):
                    return items
                fresh[:] = items
                return fresh
            case "tuple":
                return tuple(self._items(contents, fresh))
            case "set":
                return set(self._items(contents, fresh))
            case "stateful" if hasattr(fresh, "load_state_dict"):
                fresh.load_state_dict(self.unpack(contents))
                return fresh
            case "object" if hasattr(fresh, "__dict__"):
                self.unpack(contents, vars(fresh))
                return fresh
            case "made by start" if fresh is not None:
                return fresh
        raise ShiftlabError(
            f"The saved method cannot go on, because its `{self.attribute}` cannot be restored. "
            "Keep state in tensors, numbers, lists and dicts, or in objects that start() creates."
        )

    def _fill_dict(
        self, pairs: list[tuple[Packed, Packed]], fresh: dict[Any, Any]
    ) -> dict[Any, Any]:
        restored = {}
        for packed_key, packed_item in pairs:
            key = self.unpack(packed_key)
            restored[key] = self.unpack(packed_item, fresh.get(key))
        fresh.clear()
        fresh.update(restored)
        return fresh

    def _items(self, packed_items: list[Packed], fresh: Any) -> list[Any]:
        fresh_items = iter(fresh if isinstance(fresh, list | tuple) else ())
        return [self.unpack(packed, next(fresh_items, None)) for packed in packed_items]


def to_tensor(contents: dict[str, Any]) -> Tensor:
    """`contents` as a tensor of bytes, so that a state dict holds tensors alone."""
    file = io.BytesIO()
    torch.save(contents | {"version": VERSION}, file)
    return torch.frombuffer(bytearray(file.getbuffer()), dtype=torch.uint8)


def from_tensor(saved: Tensor) -> dict[str, Any]:
    """The contents that `to_tensor` was given."""
    file = io.BytesIO(saved.cpu().numpy().tobytes())
    contents = torch.load(file, map_location="cpu", weights_only=True)
    if contents["version"] > VERSION:
        raise ShiftlabError(
            f"This adapting model has state format {contents['version']}, and this shiftlab reads "
            f"up to {VERSION}. Upgrade shiftlab to load it."
        )
    return contents
