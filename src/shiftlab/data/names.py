"""Names as people write them, matched to a list of classes."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from shiftlab.data.images import Indices
from shiftlab.data.readers.imagenet_classes import WNIDS
from shiftlab.errors import ShiftlabError, suggest

NO_CLASS = -1  # the number of a label that names no class, or several
_LONGEST_CURE = 200  # characters


def clean(text: str) -> str:
    """Give a name its one spelling.

    macOS stores é as two characters, spreadsheets add spaces, and web pages have no-break ones.
    """
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ").strip()


def class_numbers(labels: Sequence[str], classes: Sequence[str]) -> Indices:
    """Each label's place among `classes`, or `NO_CLASS`. An exact match goes before a loose one."""
    exact = _numbers_by_name([clean(name) for name in classes])
    loose = _numbers_by_name([_loose_spelling(name) for name in classes])

    def number_of(label: str) -> int:
        if clean(label) in exact:
            return exact[clean(label)]
        return loose.get(_loose_spelling(label), NO_CLASS)

    numbers = {label: number_of(label) for label in set(labels)}
    return np.array([numbers[label] for label in labels], np.int64)


def first_unknown(numbers: Indices) -> int | None:
    """The row of the first label that has no class, or None if all have one."""
    unknown = np.flatnonzero(numbers == NO_CLASS)
    return int(unknown[0]) if unknown.size else None


def require_class_numbers(labels: Sequence[str], classes: Sequence[str]) -> Indices:
    """Each label's place among `classes`. A label that has none is refused."""
    numbers = class_numbers(labels, classes)
    if (row := first_unknown(numbers)) is not None:
        label = labels[row]
        raise ShiftlabError(f"Unknown class '{label}'. {suggest_class(label, classes)}")
    return numbers


def infer_classes(labels: Sequence[str]) -> tuple[str, ...]:
    """The classes of a set that lists none, in the order that a model would have them.

    WordNet ids stand for ImageNet's thousand, however few are present. Numbers are put in
    numerical order, and other labels in sorted order, as torchvision's `ImageFolder` has them.
    """
    if (class_numbers(labels, WNIDS) != NO_CLASS).any():
        return WNIDS
    classes = sorted({clean(label) for label in labels})
    if all(_loose_spelling(name).isdecimal() for name in classes):
        classes.sort(key=lambda name: int(_loose_spelling(name)))
    return tuple(classes)


def suggest_class(label: str, classes: Sequence[str]) -> str:
    """The cure for an unknown class, without listing a thousand."""
    # Classes that share a name are told apart in brackets, as in "crane (134)".
    prefix = f"{label.casefold()} ("
    namesakes = [repr(name) for name in classes if name.casefold().startswith(prefix)]
    if namesakes:
        return f"Say which is meant: {' or '.join(namesakes[:5])}."
    cure = suggest(label, classes)
    if len(cure) > _LONGEST_CURE:
        return f"The {len(classes):,} classes begin {', '.join(classes[:3])}: use one of them."
    return cure


def _numbers_by_name(names: list[str]) -> dict[str, int]:
    numbers: dict[str, int] = {}
    for number, name in enumerate(names):
        is_repeated = name in numbers
        numbers[name] = NO_CLASS if is_repeated else number
    return numbers


def _loose_spelling(name: str) -> str:
    """Ignore letter case, _ for a space, and a spreadsheet's 7.0 or 007 for 7."""
    folded = clean(name).casefold().replace("_", " ")
    digits = folded.removesuffix(".0")
    if digits.isdecimal():
        return digits.lstrip("0") or "0"
    return folded
