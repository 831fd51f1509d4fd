"""Writing the report's text files."""

from pathlib import Path

from shiftlab.files import atomic


def write_text(path: Path, text: str) -> None:
    """Whole or not at all, with the same bytes on every system."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")
