"""A sheet as LaTeX: one file that pdflatex compiles alone, and that a paper can `\\input`."""

import re
import textwrap
from collections.abc import Iterator
from functools import cache
from itertools import groupby

from pylatexenc.latexencode import (
    RULE_DICT,
    UnicodeToLatexConversionRule,
    UnicodeToLatexEncoder,
    get_builtin_uni2latex_dict,
)

from shiftlab.papers.table import Formula
from shiftlab.report.markup import template
from shiftlab.report.tables.sheet import Entry, Line, Sheet

# The library's commands for these characters need no package, and no font beyond TeX's own.
_PLAIN = re.compile(r"[!-~¡-ªÀ-ÏÑ-Ýß-ïñ-ýÿ-žΑ-Ωα-ω°-¹–—‘’“”†-•…⁰-₉→−∞≈≠≤≥]")
_NEEDS_MORE = re.compile(r"\\(k\{|DJ|dj|NG|ng|nument)")
_COMMANDS = {
    code: command
    for code, command in get_builtin_uni2latex_dict().items()
    if _PLAIN.fullmatch(chr(code)) and not _NEEDS_MORE.match(command)
}
# A line break and the rules would take these as options, and TeX's own font lacks a bar.
_COMMANDS |= {ord(sign): f"{{{sign}}}" for sign in "[]*`"} | {ord("|"): r"\textbar"}
_ENCODER = UnicodeToLatexEncoder(
    conversion_rules=[UnicodeToLatexConversionRule(RULE_DICT, _COMMANDS)],
    replacement_latex_protection="braces-after-macro",
    unknown_char_policy=lambda sign: f"{{[}}U+{ord(sign):04X}{{]}}",
    unknown_char_warning=False,
)
_HEADING_WIDTH = 12  # characters


def escape(text: str) -> str:
    return text.render(_escape) if isinstance(text, Formula) else _escape(text)


@cache
def _escape(text: str) -> str:
    """Text that stays text. A character that TeX's standard fonts lack becomes its code point."""
    words = " ".join(text.replace("\x7f", " ").split())  # the library takes DEL for a letter
    return _ENCODER.unicode_to_latex(words).replace("--", "-{}-")


def render(sheet: Sheet) -> str:
    title = rf"\textbf{{{escape(sheet.title)}}}"
    short = rf"\caption[{{{escape(sheet.title)}}}]"
    first = rf"{short}{{{title}. {escape(sheet.caption)}}}\label{{tab:{sheet.name}}}"
    pages = list(_pages(sheet))
    floats = [
        _float(sheet, page, f"{short}{{{title} (continued)}}" if i else first, page is pages[-1])
        for i, page in enumerate(pages)
    ]
    orientation = "landscape" if _is_wide(sheet) else "portrait"
    opening = template("opening.tex").replace("ORIENTATION", orientation)
    return opening + "\\clearpage\n".join(floats) + "\\shiftlabend\n"


def _is_wide(sheet: Sheet) -> bool:
    return len(sheet.columns) > 10


def _pages(sheet: Sheet) -> Iterator[list[list[Line]]]:
    """Blocks of lines, a page at a time."""
    room = 30 if _is_wide(sheet) else 42
    page: list[list[Line]] = []
    for _, group in groupby(sheet.sparse(), lambda line: line.block):
        lines = list(group)
        for start in range(0, len(lines), room):
            block = lines[start : start + room]
            if sum(map(len, page)) + len(block) > room:
                yield page
                page = []
            page.append(block)
    yield page


def _float(sheet: Sheet, blocks: list[list[Line]], caption: str, last: bool) -> str:
    body = [caption]
    if blocks:
        gap = 3 if _is_wide(sheet) else 6
        body += [
            rf"\medskip\centering\small\setlength{{\tabcolsep}}{{{gap}pt}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{'l' * len(sheet.headings)}{'r' * len(sheet.columns)}}}",
            r"\toprule",
            _row([*map(escape, sheet.headings), *map(_heading, sheet.columns)]),
        ]
        columns = zip(*(line.entries for line in sheet.lines), strict=True)
        widths = [max(len(entry.spread) for entry in column) for column in columns]
        for block in blocks:
            body.append(r"\midrule")
            body += [_row([*map(escape, x.labels), *map(_entry, x.entries, widths)]) for x in block]
        body += [r"\bottomrule", r"\end{tabular}}"]
    if last and sheet.key:
        body.append(rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {escape(sheet.key)}}}")
    kind = "table*" if len(sheet.columns) > 4 else "table"  # the star spans a page of two columns
    return "\n".join([rf"\begin{{{kind}}}[!htbp]", *body, rf"\end{{{kind}}}", ""])


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _heading(text: str) -> str:
    lines = textwrap.wrap(text, _HEADING_WIDTH, break_long_words=False, break_on_hyphens=False)
    if len(lines) < 2:
        return escape(text)
    stack = r" \\ ".join(map(escape, lines))
    return rf"\begin{{tabular}}[b]{{@{{}}r@{{}}}}{stack}\end{{tabular}}"


def _entry(entry: Entry, width: int) -> str:
    """`width` is that of the column's longest spread. Padding to it lines up the decimal points."""
    text = rf"\textbf{{{escape(entry.text)}}}" if entry.bold else escape(entry.text)
    if not width:
        return escape(entry.marks) + text
    shown = rf"\,$\pm$\,{entry.spread}" if entry.spread else ""
    hidden = "0" * (width - len(entry.spread))
    if not entry.spread:  # as wide as a whole spread, with its sign and its point
        hidden = r"\,$\pm$\," + hidden.replace("00", "0.", 1)
    padding = rf"\hphantom{{{hidden}}}" if hidden else ""
    return rf"{escape(entry.marks)}{text}{{\scriptsize{shown}{padding}}}"
