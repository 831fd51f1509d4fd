"""Adaptation methods: one file each, on the loop in `core`. Importing this loads no torch."""

from __future__ import annotations

import hashlib
import sys
import traceback
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from shiftlab.errors import ShiftlabError, suggest
from shiftlab.schema import fold

if TYPE_CHECKING:
    from torch import nn

    from shiftlab.methods.core.method import Method
    from shiftlab.methods.core.stats import SourceStats

# name → "module:Class", with the module inside this package
METHODS: dict[str, str] = {
    "source": "source:Source",
    "t3a": "t3a:T3A",
    "tent": "tent:Tent",
    "pl": "pl:PL",
    "shot_im": "shot_im:ShotIM",
    "tfa": "tfa:TFA",
    "cfa_f": "cfa:CFAF",
    "cfa_c": "cfa:CFAC",
    "cfa": "cfa:CFA",
    "norm": "norm:Norm",
    "dua": "dua:DUA",
    "ttt": "ttt:TTT",
    "nhl": "nhl:NHL",
    "oracle": "oracle:Oracle",
    "eata": "eata:EATA",
    "sar": "sar:SAR",
    "deyo": "deyo:DeYO",
    "roid": "roid:ROID",
}


def adapt(
    model: nn.Module,
    method: str | Path | type[Method],
    *,
    stats: SourceStats | None = None,
    seed: int = 0,
    **settings: Any,
) -> Method:
    """A copy of `model` that adapts to every batch that it predicts.

    `method` is a name in `METHODS`, the path of a `.py` file that defines one method, or a
    `Method` subclass. `stats` comes from `source_stats`; methods that need none ignore it.
    """
    from shiftlab.methods.core.method import Method

    if isinstance(method, Path) or (isinstance(method, str) and method.endswith(".py")):
        method = load_file(method)
    elif isinstance(method, str):
        method = lookup(method)
    elif not (isinstance(method, type) and issubclass(method, Method)):
        raise ShiftlabError(
            f"{method!r} is not a method. Give a name such as 'cfa', the path of a .py file, "
            "or a subclass of shiftlab.Method."
        )
    return method(model, stats=stats, seed=seed, **settings)


def lookup(name: str) -> type[Method]:
    """The class of a built-in method."""
    if (key := fold(name)) not in METHODS:
        raise ShiftlabError(f"There is no method '{name}'. {suggest(key, METHODS)}")
    module, _, attribute = METHODS[key].partition(":")
    return getattr(import_module(f"{__name__}.{module}"), attribute)


def load_file(path: str | Path) -> type[Method]:
    """Run a user's Python file, and return the one method that it defines."""
    from shiftlab.methods.core.method import GradientMethod, Method

    module = _run(Path(path).expanduser())
    found = {
        value
        for value in vars(module).values()
        if isinstance(value, type)
        and issubclass(value, Method)
        and value.__module__ == module.__name__
    }
    if len(found) != 1:
        names = ", ".join(sorted(method.__name__ for method in found)) or "none"
        raise ShiftlabError(
            f"{path} must define exactly one subclass of shiftlab.GradientMethod or "
            f"shiftlab.Method, but defines {names}. Give each method a file of its own."
        )
    method = found.pop()
    if method.step is GradientMethod.step and getattr(method, "loss", None) is GradientMethod.loss:
        raise ShiftlabError(f"{path}: {method.__name__} has no loss. Add `def loss(self, batch)`.")
    return method


def _run(path: Path) -> ModuleType:
    if not path.is_file():
        raise ShiftlabError(f"There is no method file at {path}. Check the path.")
    # Named by content and compiled from source, so an edit is never hidden by a cache.
    source = path.read_bytes()
    name = f"shiftlab_method_{hashlib.sha256(bytes(path.resolve()) + source).hexdigest()[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except Exception as error:
            del sys.modules[name]
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == str(path)]
            place = f"{path}, line {lines[-1]}" if lines else path
            raise ShiftlabError(
                f"{place}: {type(error).__name__}: {error}. Mend the file and run again."
            ) from error
    return sys.modules[name]
