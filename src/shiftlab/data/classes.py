"""The names that a model's classes go by, and which class each of a user's labels means."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from shiftlab.data.folders.listing import class_numbers, nearest_class
from shiftlab.data.images import Indices
from shiftlab.data.readers.imagenet_classes import WNIDS
from shiftlab.errors import ShiftlabError

NAMES, NUMBERS = "the model's class names", "class numbers"


class UnknownClass(ShiftlabError):
    def __init__(self, label: str, cure: str) -> None:
        super().__init__(label, cure)
        self.label, self.cure = label, cure


@dataclass(frozen=True)
class Classes:
    """A study and the command both match labels here, by name or by number and never by place."""

    given: tuple[str, ...]  # in the order of the outputs; their numbers, if they have no names

    @classmethod
    def numbered(cls, count: int) -> "Classes":
        return cls(tuple(map(str, range(count))))

    @property
    def named(self) -> bool:
        return self != self.numbered(len(self.given))

    @property
    def imagenet(self) -> bool:
        """A thousand classes without names are taken for ImageNet's."""
        return len(self.given) == len(WNIDS) and (not self.named or self.given == tuple(WNIDS))

    @property
    def names(self) -> Sequence[str]:
        """For people."""
        return _imagenet_names() if self.imagenet else self.given

    def spellings(self) -> Iterator[tuple[str, Sequence[str]]]:
        """The ways to name every class. Where several fit, the first is meant."""
        numbers = self.numbered(len(self.given)).given
        if self.imagenet:
            yield from (("WordNet ids", WNIDS), ("ImageNet's class numbers", numbers))
            yield "ImageNet's names", _imagenet_names()
        else:
            yield from ((NAMES, self.given), (NUMBERS, numbers))[not self.named :]

    def spelt(self, kind: str) -> Sequence[str]:
        return next(names for each, names in self.spellings() if each == kind)

    def match(self, labels: Sequence[str]) -> tuple[str, Indices]:
        """The spelling that all the labels use, and their class numbers."""
        tried = []
        for kind, names in self.spellings():
            if ((found := class_numbers(labels, names)) >= 0).all():
                return kind, found
            tried.append((found, names))
            if kind == NAMES and (found >= 0).any():  # names that are numbers are still names
                break
        found, names = max(tried, key=lambda pair: (pair[0] >= 0).sum())
        label = labels[int(np.argmin(found))]
        raise UnknownClass(label, nearest_class(label, names))

    def subset(self, labels: Sequence[str], place: object) -> tuple[int, ...]:
        """The classes that a model may predict among."""
        try:
            numbers = tuple(np.unique(self.match(labels)[1]).tolist())
        except UnknownClass as unknown:
            raise ShiftlabError(
                f"{place}: the model has no class '{unknown.label}'. {unknown.cure}"
            ) from None
        if len(numbers) < 2:
            raise ShiftlabError(
                f"{place}: there is nothing to choose among. Name two classes or more."
            )
        return numbers


@cache
def _imagenet_names() -> list[str]:
    """ImageNet has two cranes, two maillots and two cardigans: those get their WordNet ids too."""
    from timm.data import ImageNetInfo

    describe = ImageNetInfo("imagenet-1k").label_name_to_description
    names = [describe(wnid).split(", ")[0] for wnid in WNIDS]
    folded = [name.casefold() for name in names]
    return [
        f"{name} ({wnid})" if folded.count(name.casefold()) > 1 else name
        for name, wnid in zip(names, WNIDS, strict=True)
    ]
