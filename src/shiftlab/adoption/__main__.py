"""Run probes with this copy of shiftlab: `python -m shiftlab.adoption REQUEST ANSWER`.

A later shiftlab asks an earlier one in this way, so both JSON files may gain keys but keep theirs.
"""

import json
import sys
import threading
from pathlib import Path
from types import FrameType
from typing import Any


def main(request_file: str, answer_file: str) -> None:
    request = json.loads(Path(request_file).read_text(encoding="utf-8"))
    lines: dict[str, set[int]] = {file: set() for file in request["watch"]}

    def note_line(frame: FrameType, *_: Any) -> Any:
        file = frame.f_code.co_filename
        if file not in lines:
            return None
        lines[file].add(frame.f_lineno)
        return note_line

    if lines:  # before the imports, whose lines count too
        sys.settrace(note_line)
        threading.settrace(note_line)
    from shiftlab.adoption import makers

    own = {name: Path(file) for name, file in request["own_methods"].items()}
    answer: dict[str, Any] = {"makers": makers.of_all(own), "fingerprints": []}
    if request["probes"]:
        from shiftlab.adoption import fingerprints

        answer["fingerprints"] = fingerprints.of_all(request["probes"], own)
    sys.settrace(None)
    answer["lines"] = {file: sorted(numbers) for file, numbers in lines.items()}
    Path(answer_file).write_text(json.dumps(answer), encoding="utf-8")


main(*sys.argv[1:])
