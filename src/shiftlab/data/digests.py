"""The digests of a set's files, remembered until a file is touched.

A file is compared with its own earlier state and never with a clock, which may differ from the
file server's. That state includes the change time, which no program can set back.
"""

import time
from pathlib import Path

from shiftlab.data.provider import Provider
from shiftlab.files import read_json, signature, value_digest, write_json

# The longest steps, in seconds, of the times that a file system keeps.
_FINE_TICK = 0.02
_COARSE_TICK = 2  # Lustre, for one, keeps whole seconds


def input_digests(provider: Provider, inputs: list[str], memory: Path | None) -> dict[str, str]:
    """The digest of each input. One that `memory` knows in its present state is not read again."""
    if memory is None:
        return {name: provider.digest(name) for name in inputs}

    notes = {name: _note_path(provider, name, memory) for name in inputs}
    signatures = {name: signature(provider.watched_files(name)) for name in inputs}
    digests = {name: read_json(notes[name]).get(signatures[name], "") for name in inputs}
    unknown = [name for name in inputs if not digests[name]]
    if unknown:
        # An edit in the same tick as the last one keeps the signature, so that tick must end first.
        time.sleep(max(_tick(provider.source(name)) for name in unknown))
    for name in unknown:
        digests[name] = provider.digest(name)
        write_json(notes[name], {signatures[name]: digests[name]})
    return digests


def _note_path(provider: Provider, name: str, memory: Path) -> Path:
    """The file that maps the last signature of an input to its digest."""
    stem = value_digest([provider.name, name, str(provider.places)])
    return memory / f"{stem}.json"


def _tick(path: Path) -> float:
    keeps_fractions = path.stat().st_ctime_ns % 10**9 != 0
    return _FINE_TICK if keeps_fractions else _COARSE_TICK
