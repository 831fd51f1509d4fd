"""Inner layers: finding them by name, and pooling an output into one vector for each image."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from torch import Tensor, nn

from shiftlab.errors import ShiftlabError, suggest

_LONGEST_SUGGESTION = 300  # characters; a list of all layers may be far longer


def matching(model: nn.Module, pattern: str) -> list[str]:
    """The names of the layers that match `pattern`, in which * is any text without a dot."""
    depth = pattern.count(".")
    return [
        name
        for name in _layer_names(model)
        if name.count(".") == depth and fnmatchcase(name, pattern)
    ]


def find(model: nn.Module, patterns: Iterable[str]) -> list[str]:
    """The names of the matching layers, in the order of the patterns, of which each must match."""
    if isinstance(patterns, str):
        patterns = [patterns]
    names = []
    for pattern in patterns:
        matches = matching(model, pattern)
        if not matches:
            cure = suggest(pattern, _layer_names(model))
            if len(cure) >= _LONGEST_SUGGESTION:
                cure = "Choose a name from model.named_modules()."
            raise ShiftlabError(f"{type(model).__name__} has no layer '{pattern}'. {cure}")
        names += matches
    return list(dict.fromkeys(names))


def pooled(model: nn.Module, output: Tensor) -> Tensor:
    """A layer's class token if the model has one, and otherwise its mean over all positions."""
    if output.ndim <= 2:
        return output
    if output.ndim == 3 and getattr(model, "cls_token", None) is not None:
        return output[:, 0]
    if output.ndim == 4 and getattr(model, "output_fmt", None) != "NHWC":
        return output.mean((2, 3))
    return output.flatten(1, -2).mean(1)  # the channels come last


def _layer_names(model: nn.Module) -> list[str]:
    """The names in `named_modules()`, without the empty one of the model itself."""
    return [name for name, _ in model.named_modules() if name]
