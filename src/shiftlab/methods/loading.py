"""A user's method file, and the modules beside it that it imports."""

from __future__ import annotations

import importlib
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from shiftlab.errors import ShiftlabError
from shiftlab.files import installed, signature, value_digest

if TYPE_CHECKING:
    from shiftlab.methods.core.method import Method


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


class _Siblings:
    """The user's modules that method files have imported. They are forgotten as soon as one is
    edited, or a method in another folder is loaded, so that no old copy is ever used."""

    def __init__(self) -> None:
        self.folder: Path | None = None
        self.modules: dict[str, Path] = {}
        self.added: list[str] = []  # to sys.path
        self.signature = ""

    def enter(self, folder: Path) -> None:
        if (folder, signature(self.modules.values())) != (self.folder, self.signature):
            for name in self.modules:
                sys.modules.pop(name, None)
            sys.path[:] = [entry for entry in sys.path if entry not in self.added]
            self.folder, self.modules = folder, {}
            # A study's folder too. Both come last, so that a file called random.py hides nothing.
            places = [folder, folder.parent] if folder.name == "methods" else [folder]
            self.added = [place for place in map(str, places) if place not in sys.path]
            sys.path += self.added
        importlib.invalidate_caches()

    def note(self, names: set[str]) -> None:
        for name in names:
            file = vars(sys.modules[name]).get("__file__")
            ours = name.partition(".")[0] == "shiftlab"
            if file and not ours and not installed(Path(file)) and Path(file).is_file():
                self.modules[name] = Path(file)
        self.signature = signature(self.modules.values())


_siblings = _Siblings()


def _run(path: Path) -> ModuleType:
    if not path.is_file():
        raise ShiftlabError(f"There is no method file at {path}. Check the path.")
    _siblings.enter(path.resolve().parent)
    name = f"shiftlab_method_{value_digest(str(path.resolve()))[:16]}"
    if name not in sys.modules:
        known, writes = set(sys.modules), sys.dont_write_bytecode
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path.resolve())
        # Python trusts a compiled copy through any edit that keeps the size and the second.
        sys.dont_write_bytecode = True
        try:
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
        except Exception as error:
            del sys.modules[name]
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == str(path)]
            place = f"{path}, line {lines[-1]}" if lines else path
            raise ShiftlabError(
                f"{place}: {type(error).__name__}: {error}. Mend the file and run again."
            ) from error
        finally:
            sys.dont_write_bytecode = writes
            _siblings.note(set(sys.modules) - known)
    return sys.modules[name]
