"""A sheet as LaTeX: one file that pdflatex compiles alone, and that a paper can `\\input`."""

import re
import textwrap
from collections.abc import Iterable
from functools import cache

from funcy import chunks
from pylatexenc import latexencode

from shiftlab.papers.table import Formula
from shiftlab.report.markup import TEMPLATES
from shiftlab.report.tables.sheet import Sheet, Value, without_repeats

# The library's commands for these characters need no package, and no font beyond TeX's own.
_PLAIN = re.compile(r"[!-~¡-ªÀ-ÏÑ-Ýß-ïñ-ýÿ-žΑ-Ωα-ω°-¹–—‘’“”†-•…⁰-₉→−∞≈≠≤≥]")
_NEEDS_MORE = re.compile(r"\\(k\{|DJ|dj|NG|ng|nument)")
_COMMANDS = {
    code: command
    for code, command in latexencode.get_builtin_uni2latex_dict().items()
    if _PLAIN.fullmatch(chr(code)) and not _NEEDS_MORE.match(command)
}
# A line break and the rules would take these as options, and TeX's own font lacks a bar.
_COMMANDS |= {ord(sign): f"{{{sign}}}" for sign in "[]*`"} | {ord("|"): r"\textbar"}
_ENCODER = latexencode.UnicodeToLatexEncoder(
    conversion_rules=[latexencode.UnicodeToLatexConversionRule(latexencode.RULE_DICT, _COMMANDS)],
    replacement_latex_protection="braces-after-macro",
    unknown_char_policy=lambda sign: f"{{[}}U+{ord(sign):04X}{{]}}",
    unknown_char_warning=False,
)
# Jinja's usual signs are TeX's too.
_TEMPLATES = TEMPLATES.overlay("<%", "%>", "<<", ">>", "<#", "#>")


def escape(text: str) -> str:
    return text.render(_escape) if isinstance(text, Formula) else _escape(text)


@cache
def _escape(text: str) -> str:
    """Text stays text. A character that TeX's standard fonts lack becomes its code point."""
    words = " ".join(text.replace("\x7f", " ").split())  # the library takes DEL for a letter
    return _ENCODER.unicode_to_latex(words).replace("--", "-{}-")


def render(sheet: Sheet) -> str:
    is_wide = len(sheet.columns) > 10
    lines_on_a_page = 30 if is_wide else 42
    pages = chunks(lines_on_a_page, sheet.lines)
    columns = zip(*(line.values for line in sheet.lines), strict=True)
    return _TEMPLATES.get_template("table.tex").render(
        sheet=sheet,
        is_wide=is_wide,
        pages=[list(without_repeats(lines)) for lines in pages],
        widest_spreads=list(map(_widest_spread, columns)),
        tex=escape,
        wrap=textwrap.TextWrapper(12, break_long_words=False, break_on_hyphens=False).wrap,
    )


def _widest_spread(column: Iterable[Value]) -> int:
    return max(len(value.spread) for value in column)
