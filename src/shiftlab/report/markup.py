"""Markdown, in which a user's text stays text."""

from collections.abc import Iterable, Sequence

from tabulate import tabulate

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
