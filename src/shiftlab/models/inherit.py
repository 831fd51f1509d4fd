"""How the keys of a model in params.yaml combine with those of the model that it builds on."""

from collections.abc import Mapping
from typing import Any

from shiftlab.models.builtin import HALF, Fields
from shiftlab.models.weights import references

_DECIDE_TRAINING = (
    *("architecture", "options", "weights", "entry"),
    *("source", "size", "mean", "std", "recipe"),
)


def inherit(parent: Fields, own: Mapping[str, Any]) -> Fields:
    """`own` over `parent`, without the inherited facts that `own` has made untrue."""
    fields, own = dict(parent), dict(own)
    weights = own.get("weights", parent.get("weights"))
    if weights != parent.get("weights"):
        _forget(fields, "checksum", "origin", "entry")
        if isinstance(weights, str) and references.kind(weights) == "timm":
            own = references.timm_record(weights) | own
    network = own.get("architecture", parent.get("architecture"))
    if str(network).partition(".")[0] != str(parent.get("architecture")).partition(".")[0]:
        _forget(fields, "options", "width", "parameters")
    if own.get("options"):
        _forget(fields, "parameters")
    if own.get("recipe"):
        _forget(fields, "origin")
    if any(own.get(key, parent.get(key)) != parent.get(key) for key in _DECIDE_TRAINING):
        _forget(fields, "trained")
    for key in ("options", "recipe"):
        if isinstance(own.get(key), Mapping):
            inherited = dict(fields.get(key) or {})
            if {"steps", "epochs"} & set(own[key]):
                _forget(inherited, "steps", "epochs")
            own[key] = inherited | dict(own[key])
    return fields | own


def complete(name: str, fields: Fields) -> Fields:
    """Add the keys that follow from the others."""
    weights, options = fields.get("weights"), fields.get("options")
    derived: Fields = {"name": name, "label": name, "origin": "trained here"}
    if isinstance(weights, str):
        # No default normalisation here: a wrong guess costs accuracy and raises no error.
        library = {"timm": "timm ", "hub": "Hugging Face "}.get(references.kind(weights), "")
        tuned = ", fine-tuned here" if fields.get("recipe") else ""
        derived["origin"] = f"{library}{references.shown(weights)}{tuned}"
        if references.kind(weights) in ("timm", "hub"):
            derived["checksum"] = references.PINNED.get(references.repository(weights))
    else:
        derived |= HALF
    fields = derived | fields
    if isinstance(options, Mapping):
        widths = options.get("widths")
        if isinstance(options.get("embed_dim"), int):
            fields["width"] = options["embed_dim"]
        elif isinstance(widths, list) and widths and isinstance(widths[-1], int):
            fields["width"] = widths[-1] * (4 if options.get("bottleneck") else 1)
    return fields


def _forget(fields: Fields, *keys: str) -> None:
    for key in keys:
        fields.pop(key, None)
