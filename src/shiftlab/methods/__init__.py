"""Adaptation methods: one file each, on the loop in `core`. Importing this loads no torch."""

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
    from shiftlab.methods.core.stats import SourceStats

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

    `method` is "auto", which adapts only where the images show that it helps, a name in
    `METHODS`, the path of a `.py` file that defines one method, or a `Method` subclass.
    `stats` comes from `source_stats`; methods that need none ignore it.
    `among` gives the numbers of the only classes that may be predicted.

    A set-up that cannot work is refused, and a collapse or a drift raises a warning.
    """
    from shiftlab.methods.auto import Auto
    from shiftlab.methods.core.method import Method
    from shiftlab.methods.guard import Guard

    if isinstance(method, Path) or (isinstance(method, str) and method.endswith(".py")):
        method = load_file(method)
    elif isinstance(method, str):
        method = Auto if fold(method) == AUTO else lookup(method)
    elif not (isinstance(method, type) and issubclass(method, Method)):
        raise ShiftlabError(
            f"{method!r} is not a method. Give a name such as 'cfa', the path of a .py file, "
            "or a subclass of shiftlab.Method."
        )
    settings |= {} if among is None else {"among": among}
    adapted = method(model, stats=stats, seed=seed, **settings)
    Guard().watch(adapted, chose_batch_stats="batch_stats" in settings, warns=method is not Auto)
    return adapted
