"""How a model is fed, and what its classes are, as far as its `pretrained_cfg` records them."""

import json
from typing import Any

from torch import nn

from shiftlab.errors import ShiftlabError

_PREPROCESSING = ("mean", "std", "input_size", "crop_pct", "crop_mode")


def recorded(model: nn.Module) -> dict[str, Any]:
    """The model's preprocessing and class names, in the form that a saved file gives back."""
    config = getattr(model, "pretrained_cfg", None) or {}
    keys = (*_PREPROCESSING, "label_names")
    record = {key: config[key] for key in keys if config.get(key) is not None}
    return json.loads(json.dumps(record, default=float), parse_float=_to_float32_digits)


def check(earlier: dict[str, Any], model: nn.Module, *, subject: str, cure: str) -> None:
    """Refuse something that was made under an `earlier` record, if the model's contradicts it.

    `subject` begins the message, as in "This state was", and `cure` ends it.
    """
    current = recorded(model)
    earlier_names = earlier.get("label_names", [])
    earlier_numbers = {name: number for number, name in enumerate(earlier_names)}
    for number, name in enumerate(current.get("label_names", [])):
        kept_its_number = number < len(earlier_names) and earlier_names[number] == name
        if name in earlier_numbers and not kept_its_number:
            raise ShiftlabError(
                f"{subject} made with another order of classes: '{name}' was class "
                f"{earlier_numbers[name]}, and is now class {number}. Give the classes in that "
                f"order, or {cure}."
            )
    for key in _PREPROCESSING:
        if key in earlier and key in current and earlier[key] != current[key]:
            raise ShiftlabError(
                f"{subject} made with other preprocessing: {key} was {earlier[key]}, and is now "
                f"{current[key]} (in Python, that is model.pretrained_cfg). Use the same, or "
                f"{cure}."
            )


def _to_float32_digits(text: str) -> float:
    """Round off the digits in which a number and its float32 copy would differ."""
    return round(float(text), 6)
