"""The key under which a piece of work is filed."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypedDict

from shiftlab.files import value_digest

Kind = Literal["images", "labels", "weights", "score", "moments", "run"]


class Maker(NamedTuple):
    """The code and the releases of the libraries that a piece of work was computed with."""

    code: str
    libraries: str


class Stamp(TypedDict):
    """A key, as it is written into a file."""

    key: str
    name: str
    parts: Mapping[str, str]


@dataclass(frozen=True)
class Key:
    """What decides a piece of work, part by part, so that two keys can tell how they differ."""

    kind: Kind
    name: str  # what it was made for, such as a model's name or a run's id; no part of a digest
    parts: Mapping[str, str]

    @classmethod
    def stamped(cls, kind: Kind, stamp: Any) -> "Key | None":
        """The key that a file's stamp holds, or None if the stamp is absent or damaged."""
        try:
            key = cls(kind, stamp["name"], stamp["parts"])
            return key if key.digest == stamp["key"] else None
        except (KeyError, TypeError):
            return None

    @property
    def stamp(self) -> Stamp:
        return Stamp(key=self.digest, name=self.name, parts=self.parts)

    @cached_property
    def digest(self) -> str:
        return value_digest([self.kind, self.parts])

    @cached_property
    def inputs(self) -> str:
        """A digest of every part but the maker."""
        return self._digest_without(*Maker._fields)[:20]

    @cached_property
    def variant(self) -> str:
        """A digest of the network and the settings, which runs on other images and seeds share."""
        return self._digest_without(*Maker._fields, "images", "moments", "seed")[:10]

    @property
    def maker(self) -> Maker:
        return Maker(self.parts.get("code", ""), self.parts.get("libraries", ""))

    def made_by(self, maker: Maker) -> "Key":
        """The key of the same inputs under other code or libraries."""
        return Key(self.kind, self.name, {**self.parts, **maker._asdict()})

    def differences(self, other: "Key") -> list[str]:
        """The names of the parts in which the two keys differ."""
        names = sorted({*self.parts, *other.parts})
        return [name for name in names if self.parts.get(name) != other.parts.get(name)]

    def _digest_without(self, *names: str) -> str:
        parts = {name: part for name, part in self.parts.items() if name not in names}
        return value_digest([self.kind, parts])
