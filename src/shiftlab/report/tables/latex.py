"""A sheet as LaTeX: one file that pdflatex compiles alone, and that a paper can `\\input`."""

import textwrap
import unicodedata
from collections.abc import Iterator
from functools import cache
from itertools import groupby

from shiftlab.report.tables.sheet import Entry, Line, Sheet

_OPENING = r"""% Compile this alone, or \input it in a document that loads booktabs and graphicx.
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\shiftlabend{}
\else
  \documentclass[a4paper]{article}
  \usepackage[T1]{fontenc}
  \usepackage[margin=15mm,ORIENTATION]{geometry}
  \usepackage{booktabs,graphicx,lmodern}
  \pagestyle{empty}
  \expandafter\def\csname @makecaption\endcsname#1#2{{\small\noindent#2\par}}
  \def\shiftlabend{\end{document}}
  \begin{document}
\fi
"""
_GREEK = {
    # Unicode's name ends in TeX's, but for one letter.
    sign: unicodedata.name(sign).split()[-1].lower().replace("lamda", "lambda")
    for sign in "αβγδεζηθικλμνξπρστυφχψω"
}
_GREEK |= {sign: _GREEK[sign.lower()].capitalize() for sign in "ΓΔΘΛΞΠΣΦΨΩ"}
_MATHS = {"±": "pm", "×": "times", "→": "rightarrow", "≤": "leq", "≥": "geq", "≈": "approx"}
_NAMED = {
    "\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum", "<": "textless",
    ">": "textgreater", "|": "textbar", "–": "textendash", "—": "textemdash", "ß": "ss",
    "ø": "o", "Ø": "O", "æ": "ae", "Æ": "AE", "œ": "oe", "Œ": "OE", "ł": "l", "Ł": "L",
    "“": "textquotedblleft", "”": "textquotedblright", "‘": "textquoteleft", "’": "textquoteright",
}  # fmt: skip
_SIGNS = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*`"},  # `\\` and the rules would take them as options
    **{sign: f"\\{name}{{}}" for sign, name in _NAMED.items()},
    **{sign: f"$\\{name}$" for sign, name in (_GREEK | _MATHS).items()},
    **{sign: f"$_{digit}$" for digit, sign in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    **{sign: f"$^{digit}$" for digit, sign in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
    **{"−": "$-$", "†": r"$^\dagger$", "‡": r"$^\ddagger$"},
}
# Each accent, on a letter that has it, and TeX's command for it.
_ACCENTS = {
    unicodedata.normalize("NFD", letter)[1]: command
    for letter, command in zip("àáâãāăżäåőčç", "`'^~=u.\"rHvc", strict=True)
}
_HEADING_WIDTH = 18  # characters


def escape(text: str) -> str:
    """Text that stays text. A character that TeX's standard fonts lack becomes its code point."""
    words = " ".join(unicodedata.normalize("NFC", text).split())
    return "".join(map(_character, words)).replace("--", "-{}-")


def render(sheet: Sheet) -> str:
    title = rf"\textbf{{{escape(sheet.title)}}}"
    floats = [
        _float(sheet, page, f"{title} (continued)" if i else rf"{title}. {escape(sheet.caption)}")
        for i, page in enumerate(_pages(sheet))
    ]
    opening = _OPENING.replace("ORIENTATION", "landscape" if _is_wide(sheet) else "portrait")
    return opening + "\\clearpage\n".join(floats) + "\\shiftlabend\n"


@cache
def _character(sign: str) -> str:
    if sign in _SIGNS:
        return _SIGNS[sign]
    if " " <= sign <= "~":
        return sign
    letter, *accents = list(unicodedata.normalize("NFD", sign))
    if letter.isascii() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{letter}}}"
    return f"{{[}}U+{ord(sign):04X}{{]}}"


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


def _float(sheet: Sheet, blocks: list[list[Line]], caption: str) -> str:
    body = [rf"\caption[{{{escape(sheet.title)}}}]{{{caption}}}"]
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
    return "\n".join([r"\begin{table}[!htbp]", *body, r"\end{table}", ""])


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
    spread, padding = rf"\,$\pm$\,{entry.spread}", "0" * (width - len(entry.spread))
    if not entry.spread:
        spread, padding = "", spread + padding.replace("00", "0.", 1)
    if padding:
        spread += rf"\hphantom{{{padding}}}"
    return escape(entry.marks) + text + rf"{{\scriptsize{spread}}}" * bool(width)
