"""A user's method file, and the modules beside it that it imports."""

from __future__ import annotations

import importlib
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

from shiftlab.errors import ShiftlabError
from shiftlab.files import installed, signature, value_digest
from shiftlab.methods.opened import Opened, watch

if TYPE_CHECKING:
    from shiftlab.methods.core.method import Method

_PREFIX = "shiftlab_method_"  # of a method file's name in sys.modules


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


def opened_by(path: Path) -> Opened:
    """The files that a method's file opened as it was loaded."""
    return sys.modules[_module_name(path)].__imports__.opened


def imported_by(path: Path) -> list[Path]:
    """The user's files that a method's file was the first to import, itself among them."""
    return list(sys.modules[_module_name(path)].__imports__.files.values())


def users_files(modules: Iterable[str]) -> dict[str, Path]:
    """The file of each imported module that is not a library's or shiftlab's."""
    files = {}
    for name in modules:
        file = Path(vars(sys.modules[name]).get("__file__") or "")
        foreign = name.partition(".")[0] == "shiftlab" or installed(file)
        if file.is_file() and not foreign:
            files[name] = file
    return files


class _Imports(NamedTuple):
    """What running a method file added to this process. Its module keeps this record."""

    folder: Path
    files: dict[str, Path]  # by module: the method's, and those of the user's that it imported
    opened: Opened
    signature: str | None  # of both kinds of file; None if the method's did not run to its end
    search_path: list[str]  # the entries added to sys.path


def _forget_stale(folder: Path) -> None:
    """Method files may share modules. So all are forgotten as soon as one file is edited, or a
    method of another folder is loaded, and no old copy is ever used."""
    modules = [module for name, module in sys.modules.copy().items() if name.startswith(_PREFIX)]
    records = [module.__imports__ for module in modules if hasattr(module, "__imports__")]
    if any((r.folder, r.signature) != (folder, _signature(r.files, r.opened)) for r in records):
        for record in records:
            for name in record.files:
                sys.modules.pop(name, None)
            sys.path[:] = [entry for entry in sys.path if entry not in record.search_path]
    importlib.invalidate_caches()


def _signature(files: dict[str, Path], opened: Opened) -> str:
    data = (file for file in opened.read - opened.written if not installed(file))
    return signature([*files.values(), *sorted(data)])


def _module_name(path: Path) -> str:
    return _PREFIX + value_digest(str(path.resolve()))[:16]


def _run(path: Path) -> ModuleType:
    if not path.is_file():
        raise ShiftlabError(f"There is no method file at {path}. Check the path.")
    name = _module_name(path)
    folder = path.resolve().parent
    _forget_stale(folder)
    if name in sys.modules:
        return sys.modules[name]
    # A study's folder too. Both come last, so that a file called random.py hides nothing.
    places = [folder, folder.parent] if folder.name == "methods" else [folder]
    added = [place for place in map(str, places) if place not in sys.path]
    sys.path += added
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path.resolve())
    known, writes, ran = set(sys.modules), sys.dont_write_bytecode, False
    # Python trusts a compiled copy through any edit that keeps the size and the second.
    sys.dont_write_bytecode = True
    try:
        with watch() as opened:
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
        ran = True
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise ShiftlabError(
            f"{place}: {type(error).__name__}: {error}. Mend the file and run again."
        ) from error
    finally:
        sys.dont_write_bytecode = writes
        files = users_files(sys.modules.keys() - known)
        files[name] = path.resolve()
        state = _signature(files, opened) if ran else None
        vars(module)["__imports__"] = _Imports(folder, files, opened, state, added)
    return module
