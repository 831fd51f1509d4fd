"""Answers that are slow to work out, and that only some of shiftlab's own files decide.

They are kept beside Python's compiled files, under a digest of those files. So a later process
gets them at once, an edit of the files starts afresh, and deleting them is always safe.
"""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from shiftlab.files import AS_IMPORTED, PACKAGE, file_digest, file_state, value_digest

FOLDER = PACKAGE / "__pycache__"


class Memo:
    def __init__(self, name: str, sources: Iterable[Path]) -> None:
        self._name = name
        self._sources = sorted(sources)

    def answer(self, question: str, work_out: Callable[[], Any]) -> Any:
        """The kept answer, or else that of `work_out`, as JSON gives it back."""
        if question not in self._answers:
            line = json.dumps([question, work_out()])
            _, self._answers[question] = json.loads(line)
            self._keep(line)
        return self._answers[question]

    @cached_property
    def _file(self) -> Path:
        digest = value_digest([file_digest(source) for source in self._sources])
        return FOLDER / f".{self._name}-{digest[:16]}.jsonl"

    @cached_property
    def _answers(self) -> dict[str, Any]:
        answers = {}
        with suppress(OSError):
            for line in self._file.read_bytes().splitlines():
                with suppress(ValueError):  # a killed process may leave half a line
                    question, answer = json.loads(line)
                    answers[question] = answer
        return answers

    def _keep(self, line: str) -> None:
        # After an edit, the code that answered may not be the code that the digest describes.
        if any(file_state(source) != AS_IMPORTED.get(source) for source in self._sources):
            return
        with suppress(OSError):  # the package may be installed read-only
            FOLDER.mkdir(exist_ok=True)
            with self._file.open("a", encoding="utf-8") as file:
                file.write(f"{line}\n")
