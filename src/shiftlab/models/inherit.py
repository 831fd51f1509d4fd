"""How the keys of a model in params.yaml combine with those of the model that it builds on."""

from collections.abc import Mapping
from typing import Any

from shiftlab.models.builtin import HALF, Fields
from shiftlab.models.weights import references

_DECIDE_TRAINING = (
    "architecture",
    "options",
    "weights",
    "entry",
    "source",
    "size",
    "mean",
    "std",
    "recipe",
)
_LIBRARIES = {"timm": "timm", "hub": "Hugging Face"}  # by the kind of reference
_BOTTLENECK_EXPANSION = 4


def inherit(parent: Fields, own: Fields) -> Fields:
    """Lay `own` over `parent`, without the inherited facts that `own` has made untrue."""
    if _changes(parent, own, "weights") and _is_timm_tag(own["weights"]):
        own = references.timm_fields(own["weights"]) | own
    inherited = without(parent, *_outdated_keys(parent, own))
    fields = inherited | own
    for key in ("options", "recipe"):
        if isinstance(own.get(key), Mapping):
            fields[key] = _merged(inherited.get(key) or {}, own[key])
    return fields


def complete(name: str, fields: Fields) -> Fields:
    """Add the keys that follow from the others."""
    defaults: Fields = {"name": name, "label": name}
    weights = fields.get("weights")
    if isinstance(weights, str):
        # No default normalisation here: a wrong guess costs accuracy and raises no error.
        defaults["origin"] = _origin(weights, fine_tuned=bool(fields.get("recipe")))
        if references.kind(weights) in ("timm", "hub"):
            defaults["checksum"] = references.PINNED.get(references.repository(weights))
    else:
        defaults["origin"] = "trained here"
        defaults |= HALF
    fields = defaults | fields
    if (width := _feature_width(fields.get("options"))) is not None:
        fields["width"] = width
    return fields


def without(fields: Mapping[str, Any], *keys: str) -> Fields:
    return {key: value for key, value in fields.items() if key not in keys}


def _changes(parent: Fields, own: Fields, key: str) -> bool:
    return key in own and own[key] != parent.get(key)


def _is_timm_tag(weights: object) -> bool:
    return isinstance(weights, str) and references.kind(weights) == "timm"


def _outdated_keys(parent: Fields, own: Fields) -> list[str]:
    """The keys of `parent` that no longer hold once `own` is laid over it."""
    outdated = []
    if _changes(parent, own, "weights"):
        outdated += ["checksum", "origin", "entry"]
    if _network_name(parent | own) != _network_name(parent):
        outdated += ["options", "width", "parameters"]
    if own.get("options"):
        outdated.append("parameters")
    if own.get("recipe"):
        outdated.append("origin")
    if any(_changes(parent, own, key) for key in _DECIDE_TRAINING):
        outdated.append("trained")
    return outdated


def _network_name(fields: Fields) -> str:
    """The architecture without a timm tag, which names only its weights."""
    return str(fields.get("architecture")).partition(".")[0]


def _merged(inherited: Mapping[str, Any], own: Mapping[str, Any]) -> Fields:
    """Merge options or recipes by key. A new length replaces the old one, in either unit."""
    if "steps" in own or "epochs" in own:
        inherited = without(inherited, "steps", "epochs")
    return {**inherited, **own}


def _origin(weights: str, fine_tuned: bool) -> str:
    origin = references.shown(weights)
    if library := _LIBRARIES.get(references.kind(weights)):
        origin = f"{library} {origin}"
    return f"{origin}, fine-tuned here" if fine_tuned else origin


def _feature_width(options: object) -> int | None:
    """The width of the feature that the classifier reads, if the options decide it."""
    if not isinstance(options, Mapping):
        return None
    if isinstance(options.get("embed_dim"), int):
        return options["embed_dim"]
    widths = options.get("widths")
    if not (isinstance(widths, list) and widths and isinstance(widths[-1], int)):
        return None
    return widths[-1] * _BOTTLENECK_EXPANSION if options.get("bottleneck") else widths[-1]
