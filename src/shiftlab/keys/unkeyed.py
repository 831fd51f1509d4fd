"""A user's method may read only files that its key covers, or an edit of one would go unnoticed."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from shiftlab.errors import ShiftlabError
from shiftlab.files import PACKAGE, installed
from shiftlab.keys import syntax
from shiftlab.keys.code import Code
from shiftlab.methods import loading
from shiftlab.methods.opened import Opened, watch

# What lies here belongs to the system, or is a library's cache.
_NOT_THE_USERS = ("/dev", "/etc", "/proc", "/sys", "/usr", "~/.cache", sys.prefix, sys.base_prefix)


@contextmanager
def refused(method: Path, code: Code, settings: Mapping[str, Any]) -> Iterator[None]:
    """After the block, refuse what it computed if the method read a file outside its `code`."""
    modules = set(sys.modules)
    # A method may remember a file or a module, so what one run read counts for the later ones.
    so_far = _opened_so_far(code.digest)
    with watch() as opened:
        yield
    for each in (opened, loading.opened_by(method)):
        # Source files are opened for tracebacks too, so only those that were imported count.
        so_far.read.update(file for file in each.read if file.suffix not in (".py", ".pyc"))
        so_far.written.update(each.written)
    so_far.read.update(loading.users_files(sys.modules.keys() - modules).values())
    read = {*so_far.read, *loading.imported_by(method), *_named(method, code, settings)}
    written = {file.resolve() for file in so_far.written}
    covered = {file.resolve() for file in code.states}
    for file in sorted({file.resolve() for file in read} - written - covered):
        if _is_the_users(file, method.parents[1].resolve()):
            raise ShiftlabError(
                f"{method.name} reads {file}, and a change to that file would go unnoticed. Move "
                f"it into {method.parent}, or link to it from there. Hidden files do not count."
            )


@cache
def _opened_so_far(code_digest: str) -> Opened:
    """One record for each version of a method, which lasts as long as the process."""
    return Opened()


def _named(method: Path, code: Code, settings: Mapping[str, Any]) -> Iterator[Path]:
    """The files that its source or its settings name. Compiled libraries open theirs unseen."""
    texts = set(_texts(settings.values()))
    for file in code.states:
        if file.suffix == ".py" and not file.is_relative_to(PACKAGE):
            texts |= syntax.strings(file.read_bytes())
    for text in texts:
        path = method.parents[1] / os.path.expanduser(text)  # noqa: PTH111 (which never raises)
        if os.path.isfile(path):  # noqa: PTH113 (likewise)
            yield path


def _texts(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, str):
            yield value
        elif isinstance(value, list | dict):
            yield from _texts(value.values() if isinstance(value, dict) else value)


def _is_the_users(file: Path, study: Path) -> bool:
    if not file.is_file() or installed(file) or file.is_relative_to(PACKAGE):
        return False
    for name in _NOT_THE_USERS:
        folder = Path(name).expanduser().resolve()
        if file.is_relative_to(folder) and not study.is_relative_to(folder):
            return False
    return True
