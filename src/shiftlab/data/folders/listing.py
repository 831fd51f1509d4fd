"""The images in a folder, as people keep them, and the class of each."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shiftlab.data.folders.columns import Columns
from shiftlab.data.folders.labels import read_labels
from shiftlab.data.folders.photos import has_image_content, image_suffixes
from shiftlab.data.names import class_numbers, clean, first_unknown, suggest_class
from shiftlab.errors import ShiftlabError

# What operating systems and file servers leave among a user's files.
_JUNK = {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir", "$recycle.bin"}


@dataclass(frozen=True)
class Listing:
    paths: list[str]  # relative to the folder, sorted, and spelt as on disk
    labels: list[str] | None  # one for each path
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
    unlabelled = _list_images(folder)
    if not labelled:
        return unlabelled

    paths = unlabelled.paths
    if labels_csv:
        labels_by_path = read_labels(Path(labels_csv), paths, columns or Columns())
        paths = list(labels_by_path)
        labels = list(labels_by_path.values())
    elif any("/" in path for path in paths):
        labels = _class_folders(folder, paths)
    else:
        return unlabelled

    if classes is not None:
        numbers = class_numbers(labels, classes)
        if (row := first_unknown(numbers)) is not None:
            raise ShiftlabError(
                f"{folder / paths[row]} has the unknown class '{labels[row]}'. "
                f"{suggest_class(labels[row], classes)}"
            )
        labels = [classes[number] for number in numbers]
    return Listing(paths, labels, unlabelled.skipped)


def _list_images(folder: Path) -> Listing:
    if not folder.is_dir():
        raise ShiftlabError(f"{folder} is not a folder. Name the folder that holds the images.")
    images = []
    skipped = []
    for path in _files_below(folder):
        if path.lower().endswith(image_suffixes()) or has_image_content(folder / path):
            images.append(path)
        else:
            skipped.append(path)
    images.sort(key=lambda path: (clean(path), path))  # the same order on macOS as elsewhere
    skipped.sort()
    if not images:
        others = f" (only other files, such as {skipped[0]})" if skipped else ""
        raise ShiftlabError(f"{folder} holds no images{others}. Add JPEG, PNG, WebP or TIFF files.")
    return Listing(images, None, skipped)


def _files_below(
    folder: Path, prefix: str = "", ancestors: frozenset[Path] = frozenset()
) -> Iterator[str]:
    """The relative path of every file that is neither hidden nor junk. Links are followed."""
    real_folder = folder.resolve()
    if real_folder in ancestors:  # a link back to a folder that is being read
        return
    try:
        entries = list(os.scandir(folder))
    except OSError as error:
        raise ShiftlabError(f"Cannot read {folder}: {error.strerror}. Check its access.") from None
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in _JUNK:
            continue
        path = prefix + entry.name
        if entry.is_dir():
            yield from _files_below(folder / entry.name, f"{path}/", ancestors | {real_folder})
        else:
            yield path


def _class_folders(folder: Path, paths: list[str]) -> list[str]:
    """The name of the top-level subfolder that each image lies in."""
    labels = []
    for path in paths:
        if "/" not in path:
            raise ShiftlabError(
                f"{folder / path} lies beside the class folders, so it has no class. "
                "Move it into one, or give the labels in a CSV file."
            )
        subfolder, _, _ = path.partition("/")
        labels.append(clean(subfolder))
    return labels
