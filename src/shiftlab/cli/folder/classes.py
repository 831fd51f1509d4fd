"""The names that a model's classes go by, and which of them a user's labels use."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from timm.data import ImageNetInfo

from shiftlab.data.folders.labels import clean, read_text
from shiftlab.data.folders.listing import Listing, class_numbers, nearest_class
from shiftlab.data.images import Indices
from shiftlab.data.readers.imagenet_classes import WNIDS
from shiftlab.errors import ShiftlabError


@dataclass(frozen=True)
class Classes:
    names: Sequence[str]  # for people
    spellings: dict[str, Sequence[str]]  # each identifies every class; the first is the default

    @classmethod
    def of(cls, outputs: int, file: Path | None) -> "Classes":
        """The classes in `file`; or ImageNet's, if there are a thousand; or else plain numbers."""
        numbers = [str(index) for index in range(outputs)]
        if file:
            names = _read_names(file, outputs)
            return cls(names, {f"the names in {file.name}": names, "class numbers": numbers})
        if outputs != len(WNIDS):
            return cls(numbers, {"class numbers": numbers})
        describe = ImageNetInfo("imagenet-1k").label_name_to_description
        synonyms = [describe(wnid).split(", ") for wnid in WNIDS]
        names = _distinct([words[0] for words in synonyms])
        return cls(
            names,
            {"WordNet ids": WNIDS, "ImageNet's class numbers": numbers, "ImageNet's names": names},
        )

    def match(self, folder: Path, listing: Listing) -> tuple[str, Indices | None]:
        """The spelling that the labels use, and their class numbers."""
        if (labels := listing.labels) is None:
            return next(iter(self.spellings)), None
        found = {kind: class_numbers(labels, names) for kind, names in self.spellings.items()}
        kind = max(found, key=lambda kind: (found[kind] >= 0).sum())
        if (found[kind] >= 0).all():
            return kind, found[kind]
        first = int(found[kind].argmin())
        raise ShiftlabError(
            f"{folder / listing.paths[first]} has the unknown class '{labels[first]}'. "
            f"{nearest_class(labels[first], self.spellings[kind])} --classes names the model's "
            "classes, and `adapt --unlabelled` reads subfolders that are not classes."
        )


def _distinct(names: list[str]) -> list[str]:
    """ImageNet has two cranes, two maillots and two cardigans: add their WordNet ids."""
    folded = [name.casefold() for name in names]
    return [
        f"{name} ({wnid})" if folded.count(name.casefold()) > 1 else name
        for name, wnid in zip(names, WNIDS, strict=True)
    ]


def _read_names(file: Path, outputs: int) -> list[str]:
    names = [name for line in read_text(file).splitlines() if (name := clean(line))]
    if len(names) != outputs:
        raise ShiftlabError(
            f"{file} names {len(names)} classes, but the model has {outputs} outputs. "
            "Give one name a line for each output, in order, with no heading."
        )
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ShiftlabError(f"{file} names '{twice}' twice. Give each class its own name.")
    return names
