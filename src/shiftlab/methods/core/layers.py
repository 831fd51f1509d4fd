"""Inner layers: finding them by name, and one vector an image from their outputs."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from torch import Tensor, nn

from shiftlab.errors import ShiftlabError, suggest


def matching(model: nn.Module, pattern: str) -> list[str]:
    """Names as in `named_modules()`, in which * stands for any text without a dot."""
    return [
        name
        for name, _ in model.named_modules()
        if name.count(".") == pattern.count(".") and name and fnmatchcase(name, pattern)
    ]


def find(model: nn.Module, patterns: Iterable[str]) -> list[str]:
    """The names of the layers, in the order of the patterns. Each must match one at least."""
    found = []
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        if not (names := matching(model, pattern)):
            cure = suggest(pattern, (name for name, _ in model.named_modules() if name))
            cure = cure if len(cure) < 300 else "Choose a name from model.named_modules()."
            raise ShiftlabError(f"{type(model).__name__} has no layer '{pattern}'. {cure}")
        found += names
    return list(dict.fromkeys(found))


def pooled(model: nn.Module, output: Tensor) -> Tensor:
    """The class token if the model has one, and otherwise the mean over all positions."""
    if output.ndim == 3 and getattr(model, "cls_token", None) is not None:
        return output[:, 0]
    if output.ndim == 4 and getattr(model, "output_fmt", None) != "NHWC":
        return output.mean((2, 3))
    return output.flatten(1, -2).mean(1) if output.ndim > 2 else output
