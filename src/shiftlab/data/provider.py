"""What the catalogue asks of each kind of data set."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from shiftlab.data.images import ImageSet
from shiftlab.data.specs import Derived, Local, Spec
from shiftlab.files import PACKAGE, file_digest, how_to_get

S = TypeVar("S", bound=Spec)
D = TypeVar("D", bound=Derived)
U = TypeVar("U", bound=Local)


@dataclass(frozen=True)
class Places:
    """The two folders against which a user's paths are read."""

    root: Path  # SHIFTLAB_DATA
    study: Path

    def resolve(self, text: str) -> Path:
        first, _, rest = text.partition("/")
        if first in {"$SHIFTLAB_DATA", "${SHIFTLAB_DATA}"}:
            return self.root / rest
        if first == "$SHIFTLAB_PACKAGE":
            return PACKAGE / rest
        return self.study / Path(text).expanduser()


@dataclass(frozen=True)
class Provider(ABC, Generic[S]):
    """One data set's files: where they are, what they hold and how to read them."""

    name: str
    spec: S
    places: Places

    @property
    def splits(self) -> list[str]:
        return [split for split in ("train", "test") if split in self.spec.counts]

    def problems(self) -> list[str]:
        """What only the user can supply."""
        return []

    def present(self) -> bool:
        """Whether the set opens with nothing fetched or unpacked first."""
        return not self.problems()

    def fetch(self) -> None:
        """Make the set present, and check its files against any published sums."""
        return

    def verified(self) -> bool:
        """Whether a published sum vouches for the files. A set that has none needs none."""
        return True

    def bytes_to_fetch(self) -> tuple[int, int]:
        """The room that `fetch` certainly needs, and about how much it will fill."""
        return 0, 0

    def entries(self) -> list[str]:
        """A name for each file or folder that is read, which is the same on every machine."""
        return []

    def source(self, entry: str) -> Path:
        """Where that file or folder lies."""
        raise KeyError(entry)

    def digest(self, entry: str) -> str:
        return file_digest(self.source(entry))

    def watched(self, entry: str) -> Iterable[str | Path]:
        """Every file that decides the entry's digest."""
        return [self.source(entry)]

    def reads(self, split: str, corruption: str, severity: int) -> list[str]:
        """The entries that `open` depends on."""
        return self.entries()

    @abstractmethod
    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        """The images of one split. A clean set is asked for corruption "" and severity 0."""


@dataclass(frozen=True)
class DerivedProvider(Provider[D]):
    """A set that has no files but those of its base."""

    base: Provider

    @property
    def splits(self) -> list[str]:
        return self.base.splits

    def problems(self) -> list[str]:
        return self.base.problems()

    def present(self) -> bool:
        return self.base.present()


class LocalProvider(Provider[U]):
    """A set whose splits lie where the user says."""

    @property
    def splits(self) -> list[str]:
        return [split for split in ("train", "test") if getattr(self.spec, split)]

    def entries(self) -> list[str]:
        keys = (key for split in self.splits for key in (split, f"{split}_labels"))
        return [key for key in keys if getattr(self.spec, key, None)]

    def source(self, entry: str) -> Path:
        return self.places.resolve(getattr(self.spec, entry))

    def problems(self) -> list[str]:
        folders = self.splits if self.spec.kind == "folder" else []
        return [
            f"datasets.{self.name}.{key}: there is no {'folder' if key in folders else 'file'} at "
            f"{self.source(key)}. {how_to_get(self.source(key), 'Correct the path.')}"
            for key in self.entries()
            if not (Path.is_dir if key in folders else Path.is_file)(self.source(key))
        ]
