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
class Sources:
    """Files that decide a result, with one digest over them and the numerical libraries."""

    files: tuple[Path, ...]
    digest: str
    since: int

    @classmethod
    def of(cls, *places: str | Path) -> "Sources":
        """`places` are absolute, or relative to the package."""
        files = files_in(*(PACKAGE / place for place in places))
        contents = [(file.name, file_digest(file)) for file in files]
        return cls(tuple(files), value_digest([contents, library_versions()]), STARTED)

    def check(self, *inputs: Path) -> None:
        """Call before storing a result: what ran must be what the digest describes."""
        refuse_changes([*self.files, *inputs], self.since)
