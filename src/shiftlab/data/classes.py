"""The names that a model's classes go by, and which class each of a user's labels means."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from shiftlab.data.folders.listing import class_numbers, nearest_class
from shiftlab.data.images import Indices
from shiftlab.data.readers.imagenet_classes import WNIDS
from shiftlab.errors import ShiftlabError

NAMES, NUMBERS, FROM_ONE = "the model's class names", "class numbers", "class numbers from 1"
_FIRST_NAMES = (WNIDS[0], "tench")  # of ImageNet


class UnknownClass(ShiftlabError):
    def __init__(self, label: str, cure: str) -> None:
        super().__init__(label, cure)
        self.label, self.cure = label, cure


@dataclass(frozen=True)
class Classes:
    """A study and the command both match labels here, by name or by number and never by place."""

    given: tuple[str, ...]  # in the order of the outputs; their numbers, if they have no names

    @classmethod
    def of(cls, names: Sequence[str] | None, outputs: int) -> "Classes":
        """A model's. Classes that share a name are told apart by their numbers."""
        names = names or list(map(str, range(max(outputs, 2))))  # one logit tells two apart
        counts = Counter(names)
        return cls(tuple(f"{n} ({k})" if counts[n] > 1 else n for k, n in enumerate(names)))

    @property
    def named(self) -> bool:
        return self.given != _numbers(len(self.given))

    @cached_property
    def imagenet(self) -> bool:
        """A thousand classes without names are taken for ImageNet's, and so are 1,001, of which
        the first is the background."""
        last = self.given[-len(WNIDS) :]
        if len(self.given) - len(WNIDS) not in (0, 1):
            return False
        in_order = last[1].casefold().startswith((WNIDS[1], "goldfish"))
        return not self.named or (last[0].casefold().startswith(_FIRST_NAMES) and in_order)

    @cached_property
    def names(self) -> Sequence[str]:
        """For people."""
        return self.spelt("ImageNet's names") if self.imagenet else self.given

    def spellings(self) -> Iterator[tuple[str, Sequence[str]]]:
        """The ways to name every class. Where several fit, the first is meant."""
        count = len(self.given)
        if self.imagenet:
            extra = ["background"][: count - len(WNIDS)]
            yield "WordNet ids", [*extra, *WNIDS]
            yield "ImageNet's class numbers", [*extra, *_numbers(len(WNIDS))]
            yield "ImageNet's names", [*extra, *_imagenet_names()]
        if self.named:
            yield NAMES, self.given
        yield NUMBERS, _numbers(count)
        yield FROM_ONE, _numbers(count + 1)[1:]

    def spelt(self, kind: str) -> Sequence[str]:
        return next(names for each, names in self.spellings() if each == kind)

    def match(self, labels: Sequence[str]) -> tuple[str, Indices]:
        """The spelling that all the labels use, and their class numbers."""
        tried = []
        for kind, names in self.spellings():
            found = class_numbers(labels, names)
            # ImageNet's own numbers from 1 are in another order than any model's outputs.
            doubtful = kind == FROM_ONE and (self.imagenet or len(set(found)) < len(names))
            if doubtful and (found >= 0).all():
                raise UnknownClass(
                    labels[int(found.argmax())],
                    "The model numbers its classes from 0. If the labels count from 1 in the "
                    f"model's order, subtract 1, or give 1 to {len(names)} as the classes' names.",
                )
            if (found >= 0).all():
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


def refuse_shifted(labels: Indices, predictions: np.ndarray, where: object) -> None:
    """Refuse labels that fit the predictions far better once they are all moved by one."""
    from scipy.stats import binom

    right = (predictions == labels).sum()
    for shift, way in ((1, "too low"), (-1, "too high")):
        hits = predictions == labels + shift
        if hits.sum() <= 4 * right or len(set(labels[hits])) < 3:
            continue
        said, shifted = Counter(predictions.tolist()), (labels + shift).tolist()
        by_chance = sum(said[label] for label in shifted) / len(labels) ** 2
        if binom.sf(hits.sum() - 1, len(labels), by_chance) < 1e-4 and hits.mean() > 0.1:
            raise ShiftlabError(
                f"The labels of {where} seem to be one {way}: the error is "
                f"{100 - 100 * right / len(labels):.1f} % as they stand, and "
                f"{100 - 100 * hits.mean():.1f} % once they are shifted. Check whether they count "
                "from 1, and whether the list of classes has a background class or a heading."
            )


def _numbers(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


@cache
def _imagenet_names() -> list[str]:
    """ImageNet has two cranes, two maillots and two cardigans: those get their WordNet ids too."""
    from timm.data import ImageNetInfo

    describe = ImageNetInfo("imagenet-1k").label_name_to_description
    names = [describe(wnid).split(", ")[0] for wnid in WNIDS]
    counts, pairs = Counter(map(str.casefold, names)), zip(names, WNIDS, strict=True)
    return [f"{name} ({wnid})" if counts[name.casefold()] > 1 else name for name, wnid in pairs]
