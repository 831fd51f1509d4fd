"""What the user asked for, and the checks on it that need no model."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shiftlab.data.folders.labels import Columns
from shiftlab.data.folders.listing import Listing, scan
from shiftlab.data.folders.photo_sets import scan_labelled
from shiftlab.errors import ShiftlabError
from shiftlab.schema import fold

PREDICTIONS, WEIGHTS = "predictions.csv", "adapted.safetensors"
REPORT, PLOT = "report.md", "report.png"
STATE = "state.safetensors"
OUTPUTS = (PREDICTIONS, WEIGHTS, STATE, REPORT, PLOT)


@dataclass(frozen=True)
class ModelOptions:
    """The model, and how images and labels reach it."""

    model: str
    architecture: str | None = None
    classes: Path | None = None
    resize: int | None = None
    mean: str | None = None
    std: str | None = None
    size: int | None = None
    entry: str | None = None


@dataclass(frozen=True)
class Folder:
    path: Path
    labels: Path | None = None
    labelled: bool = True
    columns: Columns | None = None

    def scan(self) -> Listing:
        return scan(self.path, self.labels, labelled=self.labelled, columns=self.columns)

    def scan_labelled(self) -> Listing:
        return scan_labelled(self.path, self.labels, columns=self.columns)


@dataclass(frozen=True)
class Request:
    model: ModelOptions
    target: Folder
    methods: Sequence[str]
    settings: dict[str, Any]
    source: Folder | None
    stats: Path | None
    batch_size: int
    seed: int
    out: Path
    among: Path | None = None
    resume: Path | None = None

    def folder_of(self, method: str) -> Path:
        """Several methods each get a folder within --out."""
        return self.out / short_name(method) if self.methods[1:] else self.out

    def check_out(self) -> None:
        folders = {self.out, *map(self.folder_of, self.methods)}
        check_new(folder / name for folder in sorted(folders) for name in OUTPUTS)
        for folder in filter(None, [self.target, self.source]):
            if self.out.resolve().is_relative_to(folder.path.resolve()):
                raise ShiftlabError(
                    f"{self.out} lies within {folder.path}, where its plot would pass for one of "
                    "your images. Choose an --out elsewhere."
                )


def short_name(method: str) -> str:
    """A method's name, or the stem of its file."""
    return fold(Path(method).stem)


def check_new(paths: Iterable[Path]) -> None:
    """Refuse, before any work, to replace a file or to write where nothing can be written."""
    for path in paths:
        if os.path.lexists(path):
            raise ShiftlabError(f"{path} exists, and is never overwritten. Choose another --out.")
        parent = next(folder for folder in path.absolute().parents if os.path.lexists(folder))
        if not parent.is_dir() or not os.access(parent, os.W_OK | os.X_OK):
            raise ShiftlabError(
                f"{parent} is not a folder that you can write to. Choose another --out."
            )
