"""The images in a folder, as people keep them, and the class of each."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from shiftlab.data.folders.labels import Columns, read_labels
from shiftlab.data.folders.photos import SUFFIXES, is_image
from shiftlab.data.folders.tables import clean
from shiftlab.data.images import Indices
from shiftlab.errors import ShiftlabError, suggest

_JUNK = {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir", "$recycle.bin"}


@dataclass(frozen=True)
class Listing:
    paths: list[str]  # relative to the folder, sorted, and spelt as on disk
    labels: list[str] | None
    skipped: list[str] = field(default_factory=list)  # files that are neither images nor junk


def scan(
    folder: Path | str,
    labels_csv: Path | str | None = None,
    classes: Sequence[str] | None = None,
    *,
    labelled: bool = True,
    columns: Columns | None = None,
) -> Listing:
    """List a folder's images. Labels come from the CSV, or else from the top-level subfolders.

    With `classes`, any other label is refused. `labelled=False` is for subfolders that are not
    classes.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise ShiftlabError(f"{folder} is not a folder. Name the folder that holds the images.")
    files = sorted(_walk(folder, "", frozenset()), key=lambda path: (clean(path), path))
    paths = [path for path in files if path.lower().endswith(SUFFIXES) or is_image(folder / path)]
    skipped = sorted(set(files).difference(paths))
    if not paths:
        others = f" (only other files, such as {skipped[0]})" if skipped else ""
        raise ShiftlabError(f"{folder} holds no images{others}. Add JPEG, PNG, WebP or TIFF files.")

    labels = None
    if labelled and labels_csv:
        found = read_labels(Path(labels_csv), paths, columns or Columns())
        paths, labels = list(found), list(found.values())
    elif labelled:
        labels = _subfolders(folder, paths)
    if labels is not None and classes is not None:
        numbers = class_numbers(labels, classes)
        if (numbers < 0).any():
            first = int(numbers.argmin())
            raise ShiftlabError(
                f"{folder / paths[first]} has the unknown class '{labels[first]}'. "
                f"{nearest_class(labels[first], classes)}"
            )
        labels = [classes[index] for index in numbers]
    return Listing(paths, labels, skipped)


def number(
    labels: Sequence[str], classes: Sequence[str] | None = None
) -> tuple[Indices, tuple[str, ...]]:
    """Each label's class number, and the classes.

    Without `classes`, WordNet ids get their true number among ImageNet's thousand, however few
    are present. Numbers are put in numerical order, and other labels in sorted order, as
    torchvision's `ImageFolder` has them.
    """
    if classes is None:
        from shiftlab.data.readers.imagenet_classes import WNIDS

        imagenet = (class_numbers(labels, WNIDS) >= 0).any()
        classes = WNIDS if imagenet else sorted({clean(label) for label in labels})
        if all(_loosely(name).isdecimal() for name in classes):
            classes = sorted(classes, key=lambda name: int(_loosely(name)))
    numbers = class_numbers(labels, classes)
    if (numbers < 0).any():
        label = labels[int(numbers.argmin())]
        raise ShiftlabError(f"Unknown class '{label}'. {nearest_class(label, classes)}")
    return numbers, tuple(classes)


def class_numbers(labels: Sequence[str], classes: Sequence[str]) -> Indices:
    """Each label's place among `classes`, or -1 if it has none or several."""
    exact = _places([clean(name) for name in classes])
    loose = _places([_loosely(name) for name in classes])
    found = {name: exact.get(clean(name), loose.get(_loosely(name), -1)) for name in set(labels)}
    return np.array([found[label] for label in labels], np.int64)


def nearest_class(label: str, classes: Sequence[str]) -> str:
    """The cure for an unknown class, without listing a thousand."""
    if alike := [name for name in classes if name.casefold().startswith(f"{label.casefold()} (")]:
        return f"Say which is meant: {' or '.join(map(repr, alike[:5]))}."
    cure = suggest(label, classes)
    if len(cure) > 200:
        return f"The {len(classes):,} classes begin {', '.join(classes[:3])}: use one of them."
    return cure


def _places(names: list[str]) -> dict[str, int]:
    places: dict[str, int] = {}
    for place, name in enumerate(names):
        places[name] = -1 if name in places else place
    return places


def _loosely(name: str) -> str:
    """Letter case, _ for a space, and a spreadsheet's 7.0 or 007 for 7 make no difference."""
    name = clean(name).casefold().replace("_", " ")
    whole = name.removesuffix(".0")
    return whole.lstrip("0") or "0" if whole.isdecimal() else name


def _walk(folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[str]:
    if (real := folder.resolve()) in above:  # a link back to a folder that is being read
        return
    try:
        entries = list(os.scandir(folder))
    except OSError as error:
        raise ShiftlabError(f"Cannot read {folder}: {error.strerror}. Check its access.") from None
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in _JUNK:
            continue
        if entry.is_dir():
            yield from _walk(folder / entry.name, f"{prefix}{entry.name}/", above | {real})
        else:
            yield prefix + entry.name


def _subfolders(folder: Path, paths: list[str]) -> list[str] | None:
    loose = [path for path in paths if "/" not in path]
    if len(loose) == len(paths):
        return None
    if loose:
        raise ShiftlabError(
            f"{folder / loose[0]} lies beside the class folders, so it has no class. "
            "Move it into one, or give the labels in a CSV file."
        )
    return [clean(path.partition("/")[0]) for path in paths]
