"""Finished work, filed under a digest of everything that decided it.

An entry is one file that never changes: `KIND/ab/INPUTS-MAKER-CONTENTS`. Two machines that do the
same work write two names, so folders of entries merge by their union.
"""

import os
import shutil
import sys
import time
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from shiftlab import tensorfile
from shiftlab.errors import ShiftlabError
from shiftlab.files import atomic, value_digest, writing
from shiftlab.keys.key import Key, Kind, Maker
from shiftlab.keys.ledger import equivalents

Contents = tuple[dict[str, NDArray[Any]], dict[str, Any]]  # the arrays and the info

VERSIONS: Mapping[Kind, int] = {
    "images": 2,
    "labels": 1,
    "weights": 1,
    "score": 1,
    "moments": 3,
    "run": 2,
}
# These are not compressed. A compressed one is a card: the info of an entry too large to commit.
LARGE: tuple[Kind, ...] = ("weights", "moments")
MOST_COMMITTED = 2_000_000  # bytes in one file
ABANDONED_AFTER = 24 * 3600  # seconds


@dataclass(frozen=True)
class Entry:
    """A file in the store. Its header is read on first use, and is not checked."""

    path: Path
    kind: Kind

    @cached_property
    def key(self) -> Key | None:
        """The key under which it was computed. None if the file is damaged."""
        return Key.stamped(self.kind, self._header.get("stamp"))

    @property
    def info(self) -> dict[str, Any]:
        return self._header.get("info", {})

    @property
    def maker_digest(self) -> str:
        return self.path.name.split("-")[1]

    @property
    def is_card(self) -> bool:
        return self.kind in LARGE and self.path.suffix == ".gz"

    def read(self) -> Contents:
        cure = "Restore it, or delete it and run `dvc repro`."
        file = tensorfile.read_with_header(self.path, self.kind, VERSIONS[self.kind], cure)
        vars(self)["_header"] = file.header  # which spares decompressing the file for it again
        return file.arrays, file.header["info"]

    def is_sound(self) -> bool:
        """Whether the whole file matches its checksum."""
        try:
            tensorfile.read(self.path, self.kind, sys.maxsize, "")
        except ShiftlabError:
            return False
        return True

    def copy_to(self, folder: Path, name: str) -> None:
        with atomic(folder / self.kind / name[:2] / name) as scratch:
            shutil.copyfile(self.path, scratch)

    @cached_property
    def _header(self) -> dict[str, Any]:
        return tensorfile.peek(self.path)


@dataclass(frozen=True)
class Store:
    """Entries in several folders, which are read as one."""

    local: Path  # this machine's
    committed: Path | None = None  # the scale's own folder in git, if it keeps its results
    others: tuple[Path, ...] = ()  # those of the study's other scales, which are only read
    ledgers: tuple[Path, ...] = ()
    recompute: bool = False  # work is done again, and replaces what was stored
    runs: Path | None = None  # if given, the only folder in which runs are filed and looked for

    def folders(self, kind: Kind) -> list[Path]:
        """Where entries of this kind are looked for. Committed ones come first, so that every
        clone reads the same numbers."""
        if kind == "run" and self.runs:
            return [self.runs]
        return [folder for folder in (self.committed, *self.others, self.local) if folder]

    def find(self, key: Key, folder: Path | None = None) -> list[Entry]:
        """The entries and cards of this key, or of a maker that the key's has adopted."""
        entries = self.by_any_maker(key, folder)
        if all(entry.maker_digest == _maker_digest(key.maker) for entry in entries):
            return entries
        makers = equivalents(self.ledgers, key.maker, key.variant)
        accepted = set(map(_maker_digest, makers))
        return [entry for entry in entries if entry.maker_digest in accepted]

    def by_any_maker(self, key: Key, folder: Path | None = None) -> list[Entry]:
        """All that was made from the key's inputs, whatever the code and the libraries."""
        return self._starting_with(f"{key.inputs}-", key.kind, folder)

    def has_namesake(self, kind: Kind, name: str) -> bool:
        """Whether some entry has the inputs and the maker that a file of this name has."""
        return bool(self._starting_with(name.rpartition("-")[0], kind))

    def knows(self, key: Key) -> bool:
        """Whether the work is done, here or on a machine that committed its card."""
        return any(entry.is_sound() for entry in self.find(key))

    def entry(self, key: Key) -> Entry | None:
        """The first entry that has its arrays, undamaged."""
        whole = (entry for entry in self.find(key) if not entry.is_card)
        return next((entry for entry in whole if entry.is_sound()), None)

    def holds(self, key: Key) -> bool:
        return self.entry(key) is not None

    def whole(self, key: Key) -> Entry:
        """The key's entry with its arrays, which must be there. Reading it checks it."""
        entries = [entry for entry in self.find(key) if not entry.is_card]
        entry = entries[0] if len(entries) == 1 else self.entry(key)
        if entry is None:
            raise ShiftlabError(
                f"The store lacks the {key.kind} of '{key.name}'. Run `dvc repro` again. With Ray, "
                "every node must see the same store."
            )
        return entry

    def path(self, key: Key) -> Path:
        return self.whole(key).path

    def get(self, key: Key) -> Contents:
        return self.whole(key).read()

    def info(self, key: Key) -> dict[str, Any]:
        """The info of the key's entry or card, or nothing if there is neither."""
        for entry in self.find(key):
            # Checking weights would mean reading them all.
            if entry.key and (entry.kind in LARGE or entry.is_sound()):
                return dict(entry.info)
        return {}

    def put(
        self, key: Key, arrays: tensorfile.Arrays, info: Mapping[str, Any], commit: bool = True
    ) -> None:
        """File finished work, in place of any that this machine had under the key."""
        home = self.folders(key.kind)[-1]
        replaced = self.find(key, home)
        name = _write(home, key, arrays, info, compressed=key.kind not in LARGE)
        if self.recompute and self.committed:
            replaced += self.find(key, self.committed)
        _remove([entry for entry in replaced if entry.path.name != name])
        if commit:
            self.commit(key)

    def commit(self, key: Key, as_card: bool = False) -> None:
        """Where the scale keeps its results, make sure that its folder has this work. Weights and
        moment files leave only their card if they are too large, or `as_card`."""
        if not self.committed:
            return
        committed = self.find(key, self.committed)
        if any(entry.is_sound() for entry in committed):
            return
        # What this machine has just computed comes before another scale's copy.
        entry = next((entry for entry in reversed(self.find(key)) if entry.is_sound()), None)
        if entry is None or entry.key is None:
            return
        _remove(committed)
        if key.kind in LARGE and (as_card or entry.path.stat().st_size > MOST_COMMITTED):
            _write(self.committed, entry.key, {}, entry.info, compressed=True)
        else:
            entry.copy_to(self.committed, entry.path.name)

    def snapshot(self, key: Key) -> Path:
        """Where unfinished work is saved, to be resumed."""
        return self.local / "unfinished" / key.digest

    def entries(self, kind: Kind, folder: Path | None = None) -> Iterator[Entry]:
        for top in [folder] if folder else self.folders(kind):
            for path in sorted((top / kind).glob("*/[!.]*-*-*")):
                yield Entry(path, kind)

    def sweep(self) -> None:
        """Remove the half-written files that killed processes left behind."""
        for folder in filter(None, [self.local, self.committed]):
            for scratch in folder.rglob(".*.part"):
                try:
                    if time.time() - scratch.stat().st_mtime > ABANDONED_AFTER:
                        scratch.unlink()
                except FileNotFoundError:  # its writer has just finished
                    continue

    def _starting_with(self, prefix: str, kind: Kind, folder: Path | None = None) -> list[Entry]:
        entries = []
        for top in [folder] if folder else self.folders(kind):
            shard = f"{top}/{kind}/{prefix[:2]}"  # thousands of Path objects would take longer
            try:
                names = os.listdir(shard)  # noqa: PTH208
            except FileNotFoundError:
                continue
            names = sorted(name for name in names if name.startswith(prefix))
            entries += [Entry(Path(shard, name), kind) for name in names]
        return entries


@cache
def _maker_digest(maker: Maker) -> str:
    return value_digest(maker)[:10]


def _write(
    folder: Path, key: Key, arrays: tensorfile.Arrays, info: Mapping[str, Any], compressed: bool
) -> str:
    """Write an entry, and return the name of its file."""
    content = tensorfile.pack(key.kind, VERSIONS[key.kind], arrays, info, key.stamp)
    suffix = ".safetensors"
    if compressed:
        content = tensorfile.compress(content)
        suffix += ".gz"
    name = f"{key.inputs}-{_maker_digest(key.maker)}-{zlib.crc32(content):08x}{suffix}"
    with atomic(folder / key.kind / name[:2] / name) as scratch:
        scratch.write_bytes(content)
    return name


def _remove(entries: list[Entry]) -> None:
    for entry in entries:
        with writing(entry.path):
            entry.path.unlink(missing_ok=True)
