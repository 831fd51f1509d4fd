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

_PREFIX = "shiftlab_method_"  # begins a method file's name in sys.modules


class _Imports(NamedTuple):
    """What running a method file added to this process. Its module keeps this as `__imports__`."""

    folder: Path
    files: dict[str, Path]  # by module: the method's file, and the user's files that it imported
    opened: Opened
    signature: str | None  # of `files` and `opened`; None if the method's file stopped early
    search_path: list[str]  # the entries added to sys.path

    def is_current(self, folder: Path) -> bool:
        """Whether the method is of `folder`, and none of its files has changed since it ran."""
        return self.folder == folder and self.signature == _signature(self.files, self.opened)


def load_file(path: str | Path) -> type[Method]:
    """Run a user's Python file, and return the one method that it defines."""
    from shiftlab.methods.core.method import GradientMethod

    module = _import(Path(path).expanduser())
    methods = _methods_defined_in(module)
    if len(methods) != 1:
        names = ", ".join(sorted(method.__name__ for method in methods)) or "none"
        raise ShiftlabError(
            f"{path} must define exactly one subclass of shiftlab.GradientMethod or "
            f"shiftlab.Method, but defines {names}. Give each method a file of its own."
        )
    (method,) = methods
    steps_on_its_loss = method.step is GradientMethod.step
    if steps_on_its_loss and getattr(method, "loss", None) is GradientMethod.loss:
        raise ShiftlabError(f"{path}: {method.__name__} has no loss. Add `def loss(self, batch)`.")
    return method


def opened_by(path: Path) -> Opened:
    """The files that a method's file opened as it was loaded."""
    return _imports_of(path).opened


def imported_by(path: Path) -> list[Path]:
    """A method's file, and the user's files that it was the first to import."""
    return list(_imports_of(path).files.values())


def users_files(modules: Iterable[str]) -> dict[str, Path]:
    """The file of each imported module that is not a library's or shiftlab's."""
    files = {}
    for name in modules:
        file_name = vars(sys.modules[name]).get("__file__")
        is_shiftlabs = name.partition(".")[0] == "shiftlab"
        if not file_name or is_shiftlabs:
            continue
        file = Path(file_name)
        if file.is_file() and not installed(file):
            files[name] = file
    return files


def _methods_defined_in(module: ModuleType) -> set[type[Method]]:
    """The module's own subclasses of `Method`, without those that it imported."""
    from shiftlab.methods.core.method import Method

    classes = [value for value in vars(module).values() if isinstance(value, type)]
    return {cls for cls in classes if issubclass(cls, Method) and cls.__module__ == module.__name__}


def _import(path: Path) -> ModuleType:
    """The module of a method file. The file runs unless a current copy of it is loaded."""
    if not path.is_file():
        raise ShiftlabError(f"There is no method file at {path}. Check the path.")
    name = _module_name(path)
    folder = path.resolve().parent
    _forget_stale(folder)
    if name in sys.modules:
        return sys.modules[name]

    search_path = _extend_search_path(folder)
    module = ModuleType(name)
    module.__file__ = str(path.resolve())
    sys.modules[name] = module
    earlier_modules = set(sys.modules)
    finished = False
    try:
        with watch() as opened:
            _run(path, module)
        finished = True
    finally:
        # A file that stopped early is recorded too, so that the next load forgets its imports.
        files = users_files(sys.modules.keys() - earlier_modules)
        files[name] = path.resolve()
        files_signature = _signature(files, opened) if finished else None
        vars(module)["__imports__"] = _Imports(folder, files, opened, files_signature, search_path)
    return module


def _run(path: Path, module: ModuleType) -> None:
    """Run the file's code in `module`. An error is reported with its line."""
    # Python would trust a compiled copy through any edit that keeps a file's size and second.
    callers_setting = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        code = compile(path.read_bytes(), path, "exec", dont_inherit=True)
        exec(code, vars(module))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise ShiftlabError(
            f"{place}: {type(error).__name__}: {error}. Mend the file and run again."
        ) from error
    finally:
        sys.dont_write_bytecode = callers_setting


def _extend_search_path(folder: Path) -> list[str]:
    """Let a method import from its folder and from its study's. Return the new entries."""
    entries = [str(folder)]
    if folder.name == "methods":
        entries.append(str(folder.parent))
    new_entries = [entry for entry in entries if entry not in sys.path]
    sys.path += new_entries  # at the end, so that a file called random.py hides nothing
    return new_entries


def _forget_stale(folder: Path) -> None:
    """Forget every method file once one is edited, or one of another folder is to be loaded.

    All go together, since method files may share modules, and no old copy must ever be used.
    """
    records: list[_Imports] = [
        module.__imports__
        for name, module in sys.modules.copy().items()
        if name.startswith(_PREFIX) and hasattr(module, "__imports__")
    ]
    if not all(record.is_current(folder) for record in records):
        for record in records:
            for name in record.files:
                sys.modules.pop(name, None)
            sys.path[:] = [entry for entry in sys.path if entry not in record.search_path]
    importlib.invalidate_caches()


def _signature(files: dict[str, Path], opened: Opened) -> str:
    """A digest that changes with the modules' files, and with the user's data that they read."""
    only_read = opened.read - opened.written
    data_files = sorted(file for file in only_read if not installed(file))
    return signature([*files.values(), *data_files])


def _imports_of(path: Path) -> _Imports:
    return sys.modules[_module_name(path)].__imports__


def _module_name(path: Path) -> str:
    return _PREFIX + value_digest(str(path.resolve()))[:16]
