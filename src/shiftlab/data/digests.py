"""The digests of a set's files, remembered until the files' sizes or times change."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shiftlab.data.provider import Provider
from shiftlab.errors import ShiftlabError
from shiftlab.files import read_json, signature, value_digest, write_json


@dataclass(frozen=True)
class Memory:
    folder: Path | None  # None remembers nothing

    def recall(
        self, provider: Provider, entries: Iterable[str] | None = None
    ) -> dict[str, str] | None:
        """The set's contents, if the files behind `entries` (or all) are untouched since."""
        note = read_json(self._note(provider)) if self.folder else {}
        try:
            for entry in note["contents"] if entries is None else entries:
                if signature(provider.watched(entry)) != note["signatures"][entry]:
                    return None
            return note["contents"]
        except (KeyError, OSError, ShiftlabError):
            return None

    def learn(self, provider: Provider) -> dict[str, str]:
        """Read the set's contents."""
        began, contents = time.time_ns(), provider.contents()
        if self.folder and contents:
            signatures = {each: signature(provider.watched(each), began) for each in contents}
            write_json(self._note(provider), {"contents": contents, "signatures": signatures})
        return contents

    def _note(self, provider: Provider) -> Path:
        assert self.folder is not None
        spec: dict[str, Any] = provider.spec.model_dump(mode="json", exclude={"label"})
        return self.folder / f"{value_digest([provider.name, spec, str(provider.places)])}.json"
