"""The names that a model's classes go by, and which class each of a user's labels means."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from shiftlab.data.images import Indices
from shiftlab.data.names import NO_CLASS, class_numbers, suggest_class
from shiftlab.data.readers.imagenet_classes import WNIDS
from shiftlab.errors import ShiftlabError

# The ways to spell a model's classes, as messages name them.
WORDNET_IDS = "WordNet ids"
IMAGENET_NUMBERS = "ImageNet's class numbers"
IMAGENET_NAMES = "ImageNet's names"
MODEL_NAMES = "the model's class names"
NUMBERS = "class numbers"
NUMBERS_FROM_ONE = "class numbers from 1"


class Spelling(NamedTuple):
    """One way to name every class."""

    kind: str
    names: Sequence[str]


class Match(NamedTuple):
    """The kind of spelling that some labels use, and their class numbers."""

    kind: str
    numbers: Indices


class UnknownClass(ShiftlabError):
    """A label that names none of a model's classes. The caller knows where it came from."""

    def __init__(self, label: str, cure: str) -> None:
        super().__init__(label, cure)
        self.label = label
        self.cure = cure


@dataclass(frozen=True)
class Classes:
    """A model's classes. Labels are matched to them by name or by number, and never by place."""

    given: tuple[str, ...]  # in the order of the outputs; their numbers, if they have no names

    @classmethod
    def of(cls, names: Sequence[str] | None, outputs: int) -> "Classes":
        """The classes of a model. Those that share a name are told apart by their numbers."""
        if not names:
            return cls(_numerals(max(outputs, 2)))  # one logit tells two classes apart
        uses = Counter(names)
        distinct = [
            f"{name} ({number})" if uses[name] > 1 else name for number, name in enumerate(names)
        ]
        return cls(tuple(distinct))

    @property
    def named(self) -> bool:
        return self.given != _numerals(len(self.given))

    @cached_property
    def imagenet(self) -> bool:
        """Whether these are ImageNet's thousand classes, perhaps after a background class.

        That many classes are taken for ImageNet's if they have no names, or begin as its do.
        """
        if len(self.given) not in (len(WNIDS), len(WNIDS) + 1):
            return False
        if not self.named:
            return True
        thousand = self.given[-len(WNIDS) :]
        first_is_tench = thousand[0].casefold().startswith((WNIDS[0], "tench"))
        second_is_goldfish = thousand[1].casefold().startswith((WNIDS[1], "goldfish"))
        return first_is_tench and second_is_goldfish

    @cached_property
    def names(self) -> Sequence[str]:
        """The names to show to people."""
        return self.names_in(IMAGENET_NAMES) if self.imagenet else self.given

    def spellings(self) -> Iterator[Spelling]:
        """The ways to name every class. Where several fit, the first is meant."""
        count = len(self.given)
        if self.imagenet:
            background = ["background"] if count > len(WNIDS) else []
            yield Spelling(WORDNET_IDS, [*background, *WNIDS])
            yield Spelling(IMAGENET_NUMBERS, [*background, *_numerals(len(WNIDS))])
            yield Spelling(IMAGENET_NAMES, [*background, *_imagenet_names()])
        if self.named:
            yield Spelling(MODEL_NAMES, self.given)
        yield Spelling(NUMBERS, _numerals(count))
        yield Spelling(NUMBERS_FROM_ONE, _numerals(count, first=1))

    def names_in(self, kind: str) -> Sequence[str]:
        """The name of every class in one kind of spelling."""
        return next(spelling.names for spelling in self.spellings() if spelling.kind == kind)

    def match(self, labels: Sequence[str]) -> Match:
        """Find the spelling that all the labels use, or raise `UnknownClass`."""
        most_known = -1
        for kind, names in self.spellings():
            numbers = class_numbers(labels, names)
            is_known = numbers != NO_CLASS
            if is_known.all():
                if kind == NUMBERS_FROM_ONE:
                    self._refuse_doubtful_count_from_one(labels, numbers)
                return Match(kind, numbers)
            if is_known.sum() > most_known:  # the fault is told in the spelling that came nearest
                most_known = is_known.sum()
                nearest_names = names
                unknown_label = labels[int(is_known.argmin())]
            if kind == MODEL_NAMES and is_known.any():  # names that are numbers are still names
                break
        raise UnknownClass(unknown_label, suggest_class(unknown_label, nearest_names))

    def subset(self, labels: Sequence[str], place: object) -> tuple[int, ...]:
        """The numbers of the classes that a model may predict among. `place` is for messages."""
        try:
            numbers = np.unique(self.match(labels).numbers)
        except UnknownClass as unknown:
            raise ShiftlabError(
                f"{place}: the model has no class '{unknown.label}'. {unknown.cure}"
            ) from None
        if len(numbers) < 2:
            raise ShiftlabError(
                f"{place}: there is nothing to choose among. Name two classes or more."
            )
        return tuple(numbers.tolist())

    def _refuse_doubtful_count_from_one(self, labels: Sequence[str], numbers: Indices) -> None:
        """Labels are taken to count from 1 only if every class occurs, and never ImageNet's.

        ImageNet's own numbers from 1 are in another order than any model's outputs.
        """
        count = len(self.given)
        if self.imagenet or len(set(numbers)) < count:
            highest = labels[int(numbers.argmax())]
            raise UnknownClass(
                highest,
                "The model numbers its classes from 0. If the labels count from 1 in the "
                f"model's order, subtract 1, or give 1 to {count} as the classes' names.",
            )


def refuse_shifted(labels: Indices, predictions: np.ndarray, where: object) -> None:
    """Refuse labels that fit the predictions far better once they are all moved by one."""
    for shift, direction in ((1, "too low"), (-1, "too high")):
        shifted = labels + shift
        if _fits_far_better(shifted, labels, predictions):
            error = 100 - 100 * (predictions == labels).mean()
            shifted_error = 100 - 100 * (predictions == shifted).mean()
            raise ShiftlabError(
                f"The labels of {where} seem to be one {direction}: the error is {error:.1f} % as "
                f"they stand, and {shifted_error:.1f} % once they are shifted. Check whether they "
                "count from 1, and whether the list of classes has a background class or a heading."
            )


def _fits_far_better(shifted: Indices, labels: Indices, predictions: np.ndarray) -> bool:
    """Whether the predictions hit the `shifted` labels too often for a model that merely errs."""
    hits = predictions == shifted
    hits_unshifted = predictions == labels
    classes_hit = len(set(labels[hits]))
    if hits.sum() <= 4 * hits_unshifted.sum() or classes_hit < 3 or hits.mean() <= 0.1:
        return False

    from scipy.stats import binom  # it is slow to import, and few sets of labels get this far

    times_predicted = Counter(predictions.tolist())
    chance = sum(times_predicted[label] for label in shifted.tolist()) / len(labels) ** 2
    p_value = binom.sf(hits.sum() - 1, len(labels), chance)
    return bool(p_value < 1e-4)


def _numerals(count: int, first: int = 0) -> tuple[str, ...]:
    return tuple(str(number) for number in range(first, first + count))


@cache
def _imagenet_names() -> list[str]:
    """A short name for each class. The cranes, maillots and cardigans get their WordNet ids too."""
    from timm.data import ImageNetInfo

    describe = ImageNetInfo("imagenet-1k").label_name_to_description
    names = {wnid: describe(wnid).split(", ")[0] for wnid in WNIDS}
    uses = Counter(name.casefold() for name in names.values())
    return [
        f"{name} ({wnid})" if uses[name.casefold()] > 1 else name for wnid, name in names.items()
    ]
