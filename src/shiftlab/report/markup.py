"""The report's templates, and Markdown in which a user's text stays text."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2
from tabulate import tabulate

from shiftlab.files import atomic
from shiftlab.papers.table import ABBREVIATIONS, Formula, in_words
from shiftlab.report.words import counted, listing, signed, spell

if TYPE_CHECKING:
    import pandas as pd

_IN_TEXT = {sign: f"\\{sign}" for sign in "\\`*_[]|~$#"} | {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_IN_MATHS = {"|": r"\vert ", "<": r"\lt ", ">": r"\gt ", "[": r"\lbrack ", "]": r"\rbrack "}
_TEXT_ESCAPES = str.maketrans(_IN_TEXT)
_MATHS_ESCAPES = str.maketrans(_IN_MATHS)


def escape(text: object) -> str:
    """Put text on one line, with nothing that Markdown or the HTML made from it would act on."""
    if isinstance(text, Formula):
        return " ".join(
            f"${part.translate(_MATHS_ESCAPES)}$" if is_maths else escape(part)
            for part, is_maths in text.parts
        )
    return " ".join(str(text).split()).translate(_TEXT_ESCAPES)


def table(headings: Sequence[str], alignment: str, rows: Iterable[Sequence[str]]) -> str:
    """Lay out cells that are Markdown already. `alignment` has l or r for each column."""
    rows = list(rows)
    sides = ["left" if side == "l" else "right" for side in alignment]
    return tabulate(rows, headings, "pipe", colalign=sides if rows else None, disable_numparse=True)


def frame_as_table(frame: "pd.DataFrame", decimals: int = 1) -> str:
    """Lay out a data frame of any values. A missing one is left blank."""

    def as_text(value: object) -> str:
        return f"{value:z.{decimals}f}" if isinstance(value, float) else escape(value)

    if frame.empty:
        return ""
    cells = frame.map(as_text).where(frame.notna(), "")
    alignment = "".join("r" if dtype.kind in "if" else "l" for dtype in frame.dtypes)
    return table([escape(name) for name in frame.columns], alignment, cells.to_numpy().tolist())


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("shiftlab.report"),
    autoescape=jinja2.select_autoescape(["html"]),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters.update(
    counted=counted,
    frame_as_table=frame_as_table,
    in_words=in_words,
    listing=listing,
    signed=signed,
    spell=spell,
    text=escape,
)
TEMPLATES.globals["ABBREVIATIONS"] = ABBREVIATIONS


def render(template: str, **values: object) -> str:
    """Fill in a template. Those of Markdown take `root`, the way to the report's folder."""
    text = TEMPLATES.get_template(template).render(values)
    return re.sub(r"\n{3,}", "\n\n", text).strip() + "\n"


def render_line(template: str, **values: object) -> str:
    """Fill in a template of plain text, and join its lines."""
    return " ".join(render(template, **values).split())


def write_text(path: Path, text: str) -> None:
    """Write a file whole or not at all, with the same bytes on every system."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")
