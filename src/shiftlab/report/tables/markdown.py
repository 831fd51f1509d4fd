"""A sheet as Markdown."""

from shiftlab.report.markup import escape, table
from shiftlab.report.tables.sheet import Entry, Sheet


def render(sheet: Sheet) -> str:
    head = f"**{escape(sheet.title)}**\n\n" + f"{escape(sheet.caption)}\n\n" * bool(sheet.caption)
    if not sheet.lines:
        return head.removesuffix("\n")
    rows = ([*map(escape, line.labels), *map(_entry, line.entries)] for line in sheet.sparse())
    headings = [escape(heading) for heading in sheet.headings + sheet.columns]
    return head + table(headings, "l" * len(sheet.headings) + "r" * len(sheet.columns), rows) + "\n"


def _entry(entry: Entry) -> str:
    text = f"**{escape(entry.text)}**" if entry.bold else escape(entry.text)
    # No-break spaces keep a value on one line in a narrow column.
    return entry.marks + text + f"\u00a0±\u00a0{entry.spread}" * bool(entry.spread)
