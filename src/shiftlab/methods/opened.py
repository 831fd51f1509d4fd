"""The files that a user's method opens, so that a study can tell whether its key covers them."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

_watching = threading.local()  # the images are read on another thread, which is not watched


@dataclass
class Opened:
    """Files by their absolute paths. One that was opened for both counts as read."""

    read: set[Path] = field(default_factory=set)
    written: set[Path] = field(default_factory=set)


@contextmanager
def watch() -> Iterator[Opened]:
    """Note every file that Python opens on this thread."""
    _add_hook()
    outer = getattr(_watching, "opened", None)
    _watching.opened = Opened()
    try:
        yield _watching.opened
    finally:
        _watching.opened = outer


@cache
def _add_hook() -> None:
    """Add the audit hook, once only, since Python cannot remove one."""
    sys.addaudithook(_note)


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open":
        return
    opened = getattr(_watching, "opened", None)
    file, _, flags = arguments
    is_descriptor = isinstance(file, int)
    if opened is None or is_descriptor:
        return
    path = Path(os.fsdecode(file)).absolute()
    if flags & os.O_WRONLY:
        opened.written.add(path)
    else:
        opened.read.add(path)
