"""How a model is fed, and what its classes are, as far as its `pretrained_cfg` records them."""

import json
from typing import Any

from torch import nn

from shiftlab.errors import ShiftlabError

_KEYS = ("mean", "std", "input_size", "crop_pct", "crop_mode", "label_names")


def recorded(model: nn.Module) -> dict[str, Any]:
    config = getattr(model, "pretrained_cfg", None) or {}
    record = {key: config[key] for key in _KEYS if config.get(key) is not None}
    # As a file gives it back, and without the digits that float32 would not keep.
    return json.loads(json.dumps(record, default=float), parse_float=lambda x: round(float(x), 6))


def check(then: dict[str, Any], model: nn.Module, what: str, cure: str) -> None:
    """Refuse `what`, made under the record `then`, if the model's record contradicts it."""
    now = recorded(model)
    places = {name: place for place, name in enumerate(then.get("label_names", ()))}
    for place, name in enumerate(now.get("label_names", ())):
        if name in places and then["label_names"][place : place + 1] != [name]:
            raise ShiftlabError(
                f"{what} made with another order of classes: '{name}' was class {places[name]}, "
                f"and is now class {place}. Give the classes in that order, or {cure}."
            )
    for key in _KEYS[:-1]:
        if key in then and key in now and then[key] != now[key]:
            raise ShiftlabError(
                f"{what} made with other preprocessing: {key} was {then[key]}, and is now "
                f"{now[key]} (in Python, that is model.pretrained_cfg). Use the same, or {cure}."
            )
