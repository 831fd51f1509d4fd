"""Finished work, filed under a digest of everything that decided it."""

import os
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
from shiftlab.files import value_digest, writing

Kind = Literal["images", "weights", "score", "moments", "run"]

VERSIONS: Mapping[str, int] = dict.fromkeys(get_args(Kind), 1) | {"moments": 2}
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


@dataclass(frozen=True)
class Store:
    root: Path

    def path(self, key: Key) -> Path:
        return self.place(key.kind, key.digest)

    def place(self, kind: Kind, digest: str) -> Path:
        return self.root / kind / digest[:2] / f"{digest}.safetensors"

    def put(self, key: Key, arrays: tensorfile.Arrays, info: Mapping[str, Any]) -> None:
        tensorfile.write(self.path(key), key.kind, VERSIONS[key.kind], arrays, info, key.stamp)

    def get(self, key: Key) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
        cure = "Run `dvc repro` again. With Ray, every node must see the same store."
        return tensorfile.read(self.path(key), key.kind, VERSIONS[key.kind], cure)

    def holds(self, key: Key) -> bool:
        """Whether the entry is there and whole. A damaged one is dropped, to be made again."""
        path = self.path(key)
        if not path.exists():
            return False
        try:
            tensorfile.read(path, key.kind, sys.maxsize, "Computing it again.")
        except ShiftlabError as error:
            print(error, file=sys.stderr)
            with writing(path):
                path.unlink(missing_ok=True)
            return False
        return True

    def lacks(self, key: Key) -> bool:
        """Whether to compute the entry. SHIFTLAB_RECOMPUTE=1 says so of every entry."""
        if os.environ.get("SHIFTLAB_RECOMPUTE") == "1":
            self.path(key).unlink(missing_ok=True)
        return not self.holds(key)

    def export(self, key: Key, destination: Path, **news: Any) -> None:
        """Copy an entry out, with its key, and with `news` laid over its info."""
        arrays, info = self.get(key)
        tensorfile.write(destination, key.kind, VERSIONS[key.kind], arrays, info | news, key.stamp)

    def absorb(self, path: Path) -> None:
        """File an exported entry, as `dvc pull` brings them. A damaged one is passed over."""
        header = tensorfile.peek(path)
        if (kind := header.get("format", "")) in get_args(Kind):
            key = Key.stamped(kind, header.get("stamp"))
            if key and not self.path(key).exists():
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
