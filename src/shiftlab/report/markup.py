"""Markdown, in which a user's text stays text."""

import re
from collections.abc import Iterable, Sequence
from importlib.resources import files
from pathlib import Path

from tabulate import tabulate

from shiftlab.files import atomic
from shiftlab.papers.table import Formula

_ESCAPES = str.maketrans(
    {**{sign: f"\\{sign}" for sign in "\\`*_[]|~$#"}, "&": "&amp;", "<": "&lt;", ">": "&gt;"}
)
_SIGNS = str.maketrans(
    {"|": r"\vert ", "<": r"\lt ", ">": r"\gt ", "[": r"\lbrack ", "]": r"\rbrack "}
)


def escape(text: object) -> str:
    """On one line, with nothing that Markdown or the HTML made from it would act on."""
    if isinstance(text, Formula):
        return Formula(
            (t.translate(_SIGNS) if maths else t, maths) for t, maths in text.parts
        ).render(escape)
    return " ".join(str(text).split()).translate(_ESCAPES)


def table(headings: Sequence[str], alignment: str, rows: Iterable[Sequence[str]]) -> str:
    """Of cells that are Markdown already. `alignment` has l or r for each column."""
    rows = list(rows)
    sides = ["left" if side == "l" else "right" for side in alignment] if rows else None
    return tabulate(rows, headings, "pipe", colalign=sides, disable_numparse=True)


def link(text: object, address: str) -> str:
    return f"[{escape(text)}]({address})"


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


def anchor(heading: str) -> str:
    """As GitHub and the HTML copy make it."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def seen_from(markdown: str, root: str) -> str:
    """Links are written from the report's folder. `root` leads there from where the text stands."""
    return re.sub(r"\\.|(\]\()(?!\w+:|#)", lambda m: f"]({root}/" if m[1] else m[0], markdown)


def template(name: str) -> str:
    return (files("shiftlab.report") / "templates" / name).read_text("utf-8")


def write_text(path: Path, text: str) -> None:
    """Whole or not at all, with the same bytes on every system."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")
