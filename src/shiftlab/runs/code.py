"""Which files a piece of work depends on, and a guard against their changing under it."""

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from shiftlab.errors import ShiftlabError
from shiftlab.files import file_digest, value_digest

PACKAGE = Path(__file__).resolve().parents[1]
LIBRARIES = ("numpy", "pillow", "scipy", "timm", "torch", "torchvision")

# The notebook runner notes the time before it starts a kernel, and so before any import.
STARTED_VARIABLE = "SHIFTLAB_STARTED"
STARTED = int(os.environ.get(STARTED_VARIABLE) or time.time_ns())


def files_in(*places: Path) -> list[Path]:
    """The given files, and those below the given folders, without caches and editors' litter."""
    found = [file for place in places for file in [place, *sorted(place.rglob("*"))]]
    return [
        file
        for file in found
        if file.is_file() and file.suffix != ".pyc" and file.name[0] != "." and file.name[-1] != "~"
    ]


def refuse_changes(files: Iterable[Path], since: int) -> None:
    for file in files:
        if not file.exists() or file.stat().st_ctime_ns > since:
            raise ShiftlabError(
                f"{file} changed while the stage was running, so the stage's outputs cannot be "
                "trusted. Run `dvc repro` again: work finished before the change is kept."
            )


@cache
def library_versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}


@dataclass(frozen=True)
class File:
    """An input, as it was when its digest was taken."""

    path: Path
    digest: str
    since: int

    @classmethod
    def of(cls, path: Path) -> "File":
        if not path.is_file():
            raise ShiftlabError(f"There is no file {path}. Run `dvc repro`, which makes it.")
        # The package's own code may have been imported at any time since the start.
        since = STARTED if path.is_relative_to(PACKAGE) else time.time_ns()
        return cls(path, file_digest(path), since)

    def check(self) -> None:
        """Call before storing a result: what was read must be what the digest describes."""
        refuse_changes([self.path], self.since)


@dataclass(frozen=True)
class Sources:
    """The code that decides a result, with one digest over it and the numerical libraries."""

    files: tuple[File, ...]
    digest: str

    @classmethod
    def of(cls, *places: str | Path) -> "Sources":
        """`places` are absolute, or relative to the package."""
        paths = files_in(*((PACKAGE / place).resolve() for place in places))
        files = tuple(map(File.of, paths))
        contents = [(file.path.name, file.digest) for file in files]
        return cls(files, value_digest([contents, library_versions()]))

    def check(self, *inputs: File | None) -> None:
        for file in filter(None, [*self.files, *inputs]):
            file.check()
