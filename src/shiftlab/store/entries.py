"""Finished work, filed under a digest of everything that decided it."""

import sys
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

from numpy.typing import NDArray

from shiftlab import tensorfile
from shiftlab.errors import ShiftlabError
from shiftlab.files import value_digest

Kind = Literal["images", "weights", "score", "moments", "run"]

VERSIONS: Mapping[str, int] = dict.fromkeys(get_args(Kind), 1) | {"moments": 3}
ABANDONED_AFTER = 24 * 3600  # seconds


@dataclass(frozen=True)
class Key:
    """What decides a piece of work, part by part, so that two keys can tell how they differ."""

    kind: Kind
    name: str  # what it was made for, such as a model's name or a run's id; no part of the digest
    parts: Mapping[str, str]

    @cached_property
    def digest(self) -> str:
        return value_digest([self.kind, self.parts])

    def differences(self, other: "Key") -> list[str]:
        names = sorted({*self.parts, *other.parts})
        return [name for name in names if self.parts.get(name) != other.parts.get(name)]

    @property
    def stamp(self) -> dict[str, Any]:
        return {"key": self.digest, "name": self.name, "parts": self.parts}

    @classmethod
    def stamped(cls, kind: Kind, stamp: Any) -> "Key | None":
        """The key that a file carries, if it has a whole one."""
        try:
            key = cls(kind, stamp["name"], stamp["parts"])
            return key if key.digest == stamp["key"] else None
        except (KeyError, TypeError):
            return None


@dataclass(frozen=True)
class Entry:
    """A file in the store, as its header describes it."""

    path: Path
    key: Key | None  # None in the entries of shiftlab 0.1
    info: dict[str, Any]

    def read(self) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
        kind = self.path.parents[1].name
        return tensorfile.read(self.path, kind, VERSIONS[kind], "Delete it, and try again.")


@dataclass(frozen=True)
class Store:
    root: Path

    def path(self, key: Key) -> Path:
        return self.root / key.kind / key.digest[:2] / f"{key.digest}.safetensors"

    def put(self, key: Key, arrays: tensorfile.Arrays, info: Mapping[str, Any]) -> None:
        tensorfile.write(self.path(key), key.kind, VERSIONS[key.kind], arrays, info, key.stamp)

    def get(self, key: Key) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
        cure = "Run `dvc repro` again. With Ray, every node must see the same store."
        return tensorfile.read(self.path(key), key.kind, VERSIONS[key.kind], cure)

    def holds(self, key: Key) -> bool:
        """Whether the entry is there and whole. A damaged one is made again."""
        try:
            tensorfile.read(self.path(key), key.kind, sys.maxsize, "")
        except ShiftlabError:
            return False
        return True

    def info(self, key: Key) -> dict[str, Any]:
        """An entry's header, without reading its arrays. It is empty if the entry is absent."""
        return dict(tensorfile.peek(self.path(key)).get("info", {}))

    def export(self, key: Key, destination: Path, **news: Any) -> None:
        """Copy an entry out, with its key, and with `news` laid over its info."""
        arrays, info = self.get(key)
        tensorfile.write(destination, key.kind, VERSIONS[key.kind], arrays, info | news, key.stamp)

    def absorb(self, path: Path) -> None:
        """File an exported entry, as `dvc pull` brings them. A damaged one is passed over."""
        header = tensorfile.peek(path)
        if (kind := header.get("format", "")) in get_args(Kind):
            key = Key.stamped(kind, header.get("stamp"))
            if key and not self.holds(key):
                try:
                    contents = tensorfile.read(path, kind, VERSIONS[kind], "")
                except ShiftlabError:
                    return
                self.put(key, *contents)

    def entries(self, kind: Kind) -> Iterator[Entry]:
        """The newest first."""
        paths = (self.root / kind).glob("*/[!.]*.safetensors")
        for path in sorted(paths, key=lambda path: -path.stat().st_mtime_ns):
            if header := tensorfile.peek(path):
                yield Entry(path, Key.stamped(kind, header.get("stamp")), header.get("info", {}))

    def sweep(self) -> None:
        """Remove the half-written files that killed processes left behind."""
        for scratch in self.root.rglob(".*.part"):
            try:
                if time.time() - scratch.stat().st_mtime > ABANDONED_AFTER:
                    scratch.unlink()
            except FileNotFoundError:  # its writer has just finished
                continue
