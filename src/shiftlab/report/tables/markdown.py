"""A sheet as Markdown."""

from shiftlab.report.tables.sheet import Entry, Sheet

_ESCAPES = str.maketrans(
    {**{sign: f"\\{sign}" for sign in "\\`*_[]|~$"}, "&": "&amp;", "<": "&lt;", ">": "&gt;"}
)


def escape(text: str) -> str:
    """Text that stays text, on one line, in Markdown and in the HTML that is made from it."""
    return " ".join(text.split()).translate(_ESCAPES)


def render(sheet: Sheet) -> str:
    head = f"**{escape(sheet.title)}**\n\n" + f"{escape(sheet.caption)}\n\n" * bool(sheet.caption)
    if not sheet.lines:
        return head.removesuffix("\n")
    rows = [
        [escape(heading) for heading in sheet.headings + sheet.columns],
        [":--"] * len(sheet.headings) + ["--:"] * len(sheet.columns),
        *([*map(escape, line.labels), *map(_entry, line.entries)] for line in sheet.sparse()),
    ]
    return head + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _entry(entry: Entry) -> str:
    text = f"**{escape(entry.text)}**" if entry.bold else escape(entry.text)
    # No-break spaces keep a value on one line in a narrow column.
    return entry.marks + text + f"\u00a0±\u00a0{entry.spread}" * bool(entry.spread)
