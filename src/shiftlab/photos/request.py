"""What the user asked for, and the checks on it that need no model."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shiftlab.data.folders.columns import Columns
from shiftlab.data.folders.labels import read_names
from shiftlab.data.folders.listing import Listing, scan
from shiftlab.data.folders.photo_sets import scan_labelled
from shiftlab.errors import ShiftlabError
from shiftlab.schema import fold

PREDICTIONS = "predictions.csv"
WEIGHTS = "adapted.safetensors"
REPORT = "report.md"
PLOT = "report.png"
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
    """A folder of images, and where their labels are."""

    path: Path
    labels: Path | None = None  # a file of them, in place of the subfolders' names
    labelled: bool = True
    columns: Columns | None = None

    def scan(self) -> Listing:
        return scan(self.path, self.labels, labelled=self.labelled, columns=self.columns)

    def scan_labelled(self) -> Listing:
        """List the images, and refuse them if they have no labels."""
        return scan_labelled(self.path, self.labels, columns=self.columns)


@dataclass(frozen=True)
class Request:
    """One call of `shiftlab adapt`."""

    model: ModelOptions
    target: Folder
    methods: Sequence[str]  # names, or the paths of the user's own files
    settings: dict[str, Any]  # by `name`, or by `method.name`
    source: Folder | None
    stats: Path | None
    batch_size: int
    seed: int
    out: Path
    among: Path | None = None
    resume: Path | None = None

    def folder_of(self, method: str) -> Path:
        """Several methods each get a folder within --out."""
        return self.out / short_name(method) if len(self.methods) > 1 else self.out

    def check_out(self) -> None:
        """Refuse an --out that holds earlier outputs, or that lies among the images."""
        out_folders = {self.out, *map(self.folder_of, self.methods)}
        for out_folder in sorted(out_folders):
            check_new(out_folder / name for name in OUTPUTS)
        for folder in (self.target, self.source):
            if folder and self.out.resolve().is_relative_to(folder.path.resolve()):
                raise ShiftlabError(
                    f"{self.out} lies within {folder.path}, where its plot would pass for one of "
                    "your images. Choose an --out elsewhere."
                )


def label_columns(
    path: str | None, label: str | None, only_listed: bool, classes: Path | None
) -> Columns:
    """How to read the file of --labels. The names in --classes help to find its column."""
    return Columns(path, label, only_listed, read_names(classes) if classes else ())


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
