"""What the catalogue asks of each kind of data set."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from shiftlab.data.images import ImageSet
from shiftlab.data.specs import Derived, Local, Spec
from shiftlab.files import PACKAGE, file_digest, how_to_get

SPLITS = ("train", "test")

SpecT = TypeVar("SpecT", bound=Spec)
DerivedT = TypeVar("DerivedT", bound=Derived)
LocalT = TypeVar("LocalT", bound=Local)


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


class Room(NamedTuple):
    """The free bytes on disk that fetching a set takes."""

    certain: int  # it cannot succeed with less
    likely: int  # about how much it will fill


@dataclass(frozen=True)
class Provider(ABC, Generic[SpecT]):
    """One data set's files: where they are, what they hold and how to read them.

    An *input* is a file or folder that the set reads, under a name that is the same on every
    machine. The set's manifest has a digest of each. The defaults suit a set that fetches nothing.
    """

    name: str
    spec: SpecT
    places: Places

    @property
    def splits(self) -> list[str]:
        return [split for split in SPLITS if split in self.spec.counts]

    @abstractmethod
    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        """The images of one split. A clean set is asked for corruption "" and severity 0."""

    # Getting the files

    def problems(self) -> list[str]:
        """A message for each thing that is missing, and that only the user can supply."""
        return []

    def present(self) -> bool:
        """Whether the set opens with nothing fetched or unpacked first."""
        return not self.problems()

    def fetch(self) -> None:
        """Make the set present, and check its files against any published checksums."""
        return

    def verified(self) -> bool:
        """Whether a published checksum vouches for the files. A set that has none needs none."""
        return True

    def download_bytes(self) -> int:
        """The size of the set's downloads, whether or not they are here already."""
        return 0

    def disk_bytes(self) -> int:
        """What the set's downloads occupy once they are unpacked."""
        return 0

    def bytes_to_fetch(self) -> Room:
        """The room that `fetch` needs for what is not here yet."""
        return Room(certain=0, likely=0)

    # Its inputs

    def inputs(self) -> list[str]:
        """The name of every input."""
        return []

    def inputs_of(self, split: str, corruption: str, severity: int) -> list[str]:
        """The inputs that `open` reads when it is given these arguments."""
        return self.inputs()

    def source(self, name: str) -> Path:
        """Where the input of this name lies."""
        raise KeyError(name)

    def digest(self, name: str) -> str:
        """The digest of an input's contents."""
        return file_digest(self.source(name))

    def watched_files(self, name: str) -> Iterable[str | Path]:
        """Every file that decides an input's digest."""
        return [self.source(name)]


@dataclass(frozen=True)
class DerivedProvider(Provider[DerivedT]):
    """A set that is made from the images of its base."""

    base: Provider

    @property
    def splits(self) -> list[str]:
        return self.base.splits

    def problems(self) -> list[str]:
        return self.base.problems()

    def present(self) -> bool:
        return self.base.present()


class LocalProvider(Provider[LocalT]):
    """A set that lies where the user says. Its inputs are the keys that hold those paths."""

    @property
    def splits(self) -> list[str]:
        return [split for split in SPLITS if getattr(self.spec, split)]

    def inputs(self) -> list[str]:
        return self.splits

    def source(self, name: str) -> Path:
        return self.places.resolve(getattr(self.spec, name))

    def is_folder(self, name: str) -> bool:
        """Whether the input of this name should be a folder, and not a file."""
        return False

    def problems(self) -> list[str]:
        problems = []
        for name in self.inputs():
            path = self.source(name)
            if self.is_folder(name):
                expected = "folder"
                exists = path.is_dir()
            else:
                expected = "file"
                exists = path.is_file()
            if not exists:
                cure = how_to_get(path, "Correct the path.")
                problems.append(
                    f"datasets.{self.name}.{name}: there is no {expected} at {path}. {cure}"
                )
        return problems
