"""Every selected table as CSV, Markdown and LaTeX, and again beside its published numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from shiftlab.papers.table import Table
from shiftlab.report.markup import link, paragraphs, seen_from
from shiftlab.report.published.match import Matcher
from shiftlab.report.results import Results
from shiftlab.report.setup import home_link, setup_link
from shiftlab.report.tables import beside, latex, spreadsheet
from shiftlab.report.tables.cells import Filled, fill
from shiftlab.report.tables.reading import read
from shiftlab.report.tables.sheet import Sheet, sheet


@dataclass(frozen=True)
class RenderedTable:
    """Its Markdown has links from the report's folder, except in `files`."""

    grid: Filled
    sheet: Sheet
    pairs: list[beside.Pair]  # its cells that have a published number
    reading: str
    markdown: str  # the title, the caption, the table and its key
    means: str  # the same without the columns by corruption
    links: str  # to its other forms
    files: Mapping[str, str]  # file name → contents

    @property
    def name(self) -> str:
        return self.sheet.name

    @property
    def page(self) -> str:
        return f"tables/{self.name}.md"

    @property
    def told(self) -> str:
        """For a report notebook: the title, what was found, and then the means."""
        title, rest = self.means.split("\n\n", 1)
        return paragraphs(title, self.reading, rest, self.links)


def render_tables(results: Results) -> list[RenderedTable]:
    """The selected tables that have something to show. Nothing is written."""
    matcher = Matcher(results.study)
    grids = (fill(results, item) for item in results.study.items if isinstance(item, Table))
    return [_render(results, grid, matcher) for grid in grids if grid.rows]


def _render(results: Results, grid: Filled, matcher: Matcher) -> RenderedTable:
    study, name, setup = results.study, grid.table.name, setup_link(grid.table)
    ours, pairs, reading = sheet(results, grid), beside.pairs(matcher, grid), read(results, grid)
    files = {f"{name}.csv": spreadsheet.render(grid, ours), f"{name}.tex": latex.render(ours)}
    links, pages, markdown = _forms(name), {}, ours.markdown(setup)
    means, brief = markdown, grid.without_corruptions()
    if brief.columns != grid.columns:
        short = replace(sheet(results, brief), name=f"{name}_means")
        means = short.markdown(setup)
        if brief.columns[1:]:  # with its analyses, the whole table is too wide for a paper
            files[f"{short.name}.tex"] = latex.render(short)
            links += f" · [LaTeX, means alone](tables/{short.name}.tex)"
    if pairs:
        both = beside.sheet(results, grid, pairs)
        files[f"{both.name}.csv"] = spreadsheet.render_pairs(study, grid, pairs)
        files[f"{both.name}.tex"] = latex.render(both)
        back = f"{link('Our table alone', f'tables/{name}.md')} · {_forms(both.name)}"
        pages[both.name] = paragraphs(both.markdown(setup), back)
        links = f"{link('Beside the published numbers', f'tables/{both.name}.md')} · {links}"
    pages[name] = paragraphs(markdown, reading, links)
    for stem, text in pages.items():
        files[f"{stem}.md"] = seen_from(f"{text} · {home_link(study)}\n", "..")
    return RenderedTable(grid, ours, pairs, reading, markdown, means, links, files)


def _forms(stem: str) -> str:
    return f"[CSV](tables/{stem}.csv) · [LaTeX](tables/{stem}.tex)"
