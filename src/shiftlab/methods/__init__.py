"""Adaptation methods: one file each, on the loop in `core`. This module loads no torch."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shiftlab.errors import ShiftlabError
from shiftlab.methods.catalog import METHODS, lookup
from shiftlab.methods.loading import load_file
from shiftlab.schema import fold

if TYPE_CHECKING:
    from torch import nn

    from shiftlab.methods.core.method import Method
    from shiftlab.methods.core.moments import SourceStats

__all__ = ["AUTO", "METHODS", "adapt", "load_file", "lookup"]

AUTO = "auto"


def adapt(
    model: nn.Module,
    method: str | Path | type[Method],
    *,
    stats: SourceStats | None = None,
    seed: int = 0,
    among: Iterable[int] | None = None,
    **settings: Any,
) -> Method:
    """A copy of `model` that adapts to every batch that it predicts.

    `method` is a name in `METHODS`, the path of a `.py` file that defines one method, a `Method`
    subclass, or "auto", which adapts only where the images show that adapting helps.
    `stats` comes from `source_stats`; a method that needs no statistics ignores them.
    `among` gives the numbers of the only classes that may be predicted.

    A set-up that cannot work is refused, and a collapse or a drift raises a warning.
    """
    from shiftlab.methods.auto import Auto
    from shiftlab.methods.guard import Guard

    method_class = _method_class(method)
    if among is not None:  # a user's method may have an __init__ that does not take it
        settings["among"] = among
    adapted = method_class(model, stats=stats, seed=seed, **settings)
    guard = Guard(chose_batch_stats="batch_stats" in settings, warns=method_class is not Auto)
    guard.attach(adapted)
    return adapted


def _method_class(method: str | Path | type[Method]) -> type[Method]:
    from shiftlab.methods.auto import Auto
    from shiftlab.methods.core.method import Method

    if isinstance(method, Path):
        return load_file(method)
    if isinstance(method, str):
        if method.endswith(".py"):
            return load_file(method)
        return Auto if fold(method) == AUTO else lookup(method)
    if isinstance(method, type) and issubclass(method, Method):
        return method
    raise ShiftlabError(
        f"{method!r} is not a method. Give a name such as 'cfa', the path of a .py file, "
        "or a subclass of shiftlab.Method."
    )
