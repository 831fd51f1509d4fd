"""Finished work, filed under a digest of everything that decided it."""

import os
import shutil
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from shiftlab import tensorfile
from shiftlab.errors import ShiftlabError
from shiftlab.files import atomic, writing

Kind = Literal["run", "weights", "moments"]

ABANDONED_AFTER = 24 * 3600  # seconds


@dataclass(frozen=True)
class Store:
    root: Path

    def path(self, kind: Kind, key: str) -> Path:
        return self.root / kind / key[:2] / f"{key}.safetensors"

    def holds(self, kind: Kind, key: str) -> bool:
        """Whether the entry is there and whole. A damaged one is dropped, to be made again."""
        path = self.path(kind, key)
        if not path.exists():
            return False
        try:
            # The code that wrote the entry is part of its key, so its version is ours.
            tensorfile.read(path, kind, sys.maxsize, "Computing it again.")
        except ShiftlabError as error:
            print(error, file=sys.stderr)
            with writing(path):
                path.unlink(missing_ok=True)
            return False
        return True

    def lacks(self, kind: Kind, key: str) -> bool:
        """Whether to compute the entry. SHIFTLAB_RECOMPUTE=1 says so of every entry."""
        if os.environ.get("SHIFTLAB_RECOMPUTE") == "1":
            self.path(kind, key).unlink(missing_ok=True)
        return not self.holds(kind, key)

    def export(self, kind: Kind, key: str, destination: Path) -> None:
        with atomic(destination) as scratch:
            shutil.copyfile(self.path(kind, key), scratch)

    def sweep(self) -> None:
        """Remove the half-written files that killed processes left behind."""
        for scratch in self.root.rglob(".*.part"):
            try:
                if time.time() - scratch.stat().st_mtime > ABANDONED_AFTER:
                    scratch.unlink()
            except FileNotFoundError:  # its writer has just finished
                continue
