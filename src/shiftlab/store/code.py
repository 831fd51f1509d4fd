"""The code and libraries behind a piece of work, and a guard against their changing under it."""

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import packages_distributions, version
from pathlib import Path

from shiftlab.errors import ShiftlabError
from shiftlab.files import PACKAGE, value_digest
from shiftlab.methods import catalog
from shiftlab.store.imports import Reach

LIBRARIES = ("numpy", "pillow", "scipy", "timm", "torch", "torchvision")
DECISIVE = ("timm", "torch")  # the others can change a number only by way of the pixels
_KNOWN_MODULES = {*LIBRARIES, "PIL", "pydantic"}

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


def package_files() -> list[Path]:
    return files_in(*sorted(set(PACKAGE.iterdir()) - {PACKAGE / "template"}))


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


def releases(names: Iterable[str]) -> str:
    """Such as "torch 2.9.0". The builds of one release, as for CPU and for CUDA, count as one."""
    return ", ".join(f"{name} {_release(name)}" for name in sorted(set(names)))


@cache
def _release(name: str) -> str:
    return version(name).partition("+")[0]


_distributions = cache(packages_distributions)


@dataclass(frozen=True)
class Input:
    """A file that work reads, with the digest of what counts in it."""

    path: Path
    digest: str
    since: int  # when it was read

    def check(self) -> None:
        """Call before storing a result: what was read must be what the digest describes."""
        refuse_changes([self.path], self.since)


@dataclass(frozen=True)
class Code:
    """All the code behind some definitions."""

    digest: str
    libraries: tuple[str, ...]  # those that the numbers depend on
    files: tuple[Path, ...]
    since: int

    @classmethod
    def of(cls, *roots: str | Path) -> "Code":
        """A root is one of our definitions, as `module:name`, or the path of a user's file."""
        since, reach = time.time_ns(), Reach()
        for root in roots:
            if isinstance(root, Path):
                reach.whole(root)
            else:
                reach.follow(tuple(root.replace(":", ".").split(".")))
        if "methods.catalog" in reach.catalogs:  # a user's method that calls ours by name
            for name in catalog.METHODS:
                reach.follow(tuple(catalog.address(name).replace(":", ".").split(".")))
        others = reach.libraries - _KNOWN_MODULES
        libraries = {name for module in others for name in _distributions().get(module, ())}
        files = tuple(sorted(reach.files))
        return cls(value_digest(sorted(reach.pieces)), (*DECISIVE, *libraries), files, since)

    def __add__(self, other: "Code") -> "Code":
        return Code(
            value_digest([self.digest, other.digest]),
            (*self.libraries, *other.libraries),
            tuple(sorted({*self.files, *other.files})),
            min(self.since, other.since),
        )

    @property
    def parts(self) -> dict[str, str]:
        """Its share of a key."""
        return {"code": self.digest, "libraries": releases(self.libraries)}

    def check(self, *inputs: Input | None) -> None:
        for file in self.files:
            # The package's own code may have been imported at any time since the start.
            refuse_changes([file], STARTED if file.is_relative_to(PACKAGE) else self.since)
        for each in filter(None, inputs):
            each.check()
