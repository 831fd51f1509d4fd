"""The digests of a set's files, remembered until a file is touched.

A file is compared with its own earlier state and never with a clock, which may differ from the
file server's. That state includes the change time, which no program can set back.
"""

import time
from pathlib import Path

from shiftlab.data.provider import Provider
from shiftlab.files import read_json, signature, value_digest, write_json


def digests(provider: Provider, entries: list[str], memory: Path | None) -> dict[str, str]:
    if memory is None:
        return {entry: provider.digest(entry) for entry in entries}
    found, stale = {}, {}
    for entry in entries:
        note = memory / f"{value_digest([provider.name, entry, str(provider.places)])}.json"
        state = signature(provider.watched(entry))
        found[entry] = read_json(note).get(state, "")
        if not found[entry]:
            stale[entry] = note, state
    # An edit within the same tick as the last one keeps the state, so that tick must end first.
    time.sleep(max((_tick(provider.source(entry)) for entry in stale), default=0))
    for entry, (note, state) in stale.items():
        found[entry] = provider.digest(entry)
        write_json(note, {state: found[entry]})
    return found


def _tick(path: Path) -> float:
    """The longest step of the file system's times. Lustre, for one, keeps whole seconds."""
    return 0.02 if path.stat().st_ctime_ns % 10**9 else 2
