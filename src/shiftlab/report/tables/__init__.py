"""Every selected table as CSV, Markdown and LaTeX, and again beside its published numbers."""

from dataclasses import replace

from shiftlab.papers.table import ABBREVIATIONS, Table
from shiftlab.report.markup import link, paragraphs, seen_from
from shiftlab.report.results import Results
from shiftlab.report.setup import home_link, setup_link
from shiftlab.report.tables import beside, latex, spreadsheet
from shiftlab.report.tables.cells import Filled, fill
from shiftlab.report.tables.reading import read
from shiftlab.report.tables.sheet import sheet


class RenderedTable:
    """Its Markdown has links from the report's folder, except in `files`."""

    def __init__(self, results: Results, grid: Filled) -> None:
        study, name, setup = results.study, grid.table.name, setup_link(grid.table)
        self.name, self.group, self.page = name, grid.table.group, f"tables/{name}.md"
        self.grid, self.sheet, self.reading = grid, sheet(results, grid), read(results, grid)
        self.markdown = self.means = self.sheet.markdown(setup)
        self.links = _forms(name)
        self.files = {
            f"{name}.csv": spreadsheet.render(grid, self.sheet),
            f"{name}.tex": latex.render(self.sheet),
        }
        means = grid.where(lambda cell: cell.column.label not in ABBREVIATIONS.values())
        if means.columns != grid.columns:
            short = replace(sheet(results, means), name=f"{name}_means")
            self.means = short.markdown(setup)
            if len(means.columns) > 1:  # with its analyses, the whole table is too wide for a paper
                self.files[f"{short.name}.tex"] = latex.render(short)
                self.links += f" · [LaTeX, means alone](tables/{short.name}.tex)"
        pages = {}
        if grid.paired:
            both = beside.sheet(results, grid)
            self.files[f"{both.name}.csv"] = spreadsheet.render_published(study, grid)
            self.files[f"{both.name}.tex"] = latex.render(both)
            back = f"{link('Our table alone', self.page)} · {_forms(both.name)}"
            pages[both.name] = paragraphs(both.markdown(setup), back)
            self.links = f"[Beside the published numbers](tables/{both.name}.md) · {self.links}"
        pages[name] = paragraphs(self.markdown, self.reading, self.links)
        for stem, text in pages.items():
            self.files[f"{stem}.md"] = seen_from(f"{text} · {home_link(study)}\n", "..")

    @property
    def told(self) -> str:
        """For a report notebook: the title, what was found, and then the means."""
        title, rest = self.means.split("\n\n", 1)
        return paragraphs(title, self.reading, rest, self.links)


def render_tables(results: Results) -> list[RenderedTable]:
    """The selected tables that have something to show. Nothing is written."""
    grids = (fill(results, item) for item in results.study.items if isinstance(item, Table))
    shown = (grid for grid in grids if any(cell.runs for cell in grid.cells) or not grid.columns)
    return [RenderedTable(results, grid) for grid in shown if grid.rows]


def _forms(stem: str) -> str:
    return f"[CSV](tables/{stem}.csv) · [LaTeX](tables/{stem}.tex)"
