"""Every selected table as CSV, Markdown and LaTeX, and again beside its published numbers."""

from dataclasses import replace
from functools import cached_property

from shiftlab.papers.table import ABBREVIATIONS, Table
from shiftlab.report.markup import link, paragraphs, seen_from
from shiftlab.report.results import Results
from shiftlab.report.setup import home_link
from shiftlab.report.tables import beside, facts, latex, spreadsheet
from shiftlab.report.tables.cells import Filled, fill
from shiftlab.report.tables.sheet import sheet


class RenderedTable:
    """Its Markdown has links from the report's folder, except in `files`."""

    def __init__(self, results: Results, grid: Filled) -> None:
        self.results = results
        self.grid = grid
        self.item = grid.table
        self.name = grid.table.name
        self.page = f"tables/{self.name}.md"
        self.sheet = sheet(results, grid)
        self.title = self.sheet.title
        self.markdown = self.sheet.markdown()
        self.facts = facts.markdown(facts.facts(results.study, grid))
        # With its analyses, a whole table by corruption is too wide for a paper.
        means = grid.where(lambda cell: cell.column.label not in ABBREVIATIONS.values())
        self._means = means if 1 < len(means.columns) < len(grid.columns) else None

    @property
    def links(self) -> str:
        links = [_forms(self.name)]
        if self.grid.paired:
            links.insert(0, f"[Beside the published numbers](tables/{self.name}_published.md)")
        if self._means:
            links.append(f"[LaTeX, means alone](tables/{self.name}_means.tex)")
        return " · ".join(links)

    @cached_property
    def files(self) -> dict[str, str]:
        study = self.results.study
        files = {
            f"{self.name}.csv": spreadsheet.render(self.grid, self.sheet),
            f"{self.name}.tex": latex.render(self.sheet),
        }
        if self._means:
            short = replace(sheet(self.results, self._means), name=f"{self.name}_means")
            files[f"{short.name}.tex"] = latex.render(short)
        pages = {self.name: paragraphs(self.markdown, self.facts, self.links)}
        if self.grid.paired:
            both = beside.sheet(self.results, self.grid)
            files[f"{both.name}.csv"] = spreadsheet.render_published(study, self.grid)
            files[f"{both.name}.tex"] = latex.render(both)
            back = f"{link('Our table alone', self.page)} · {_forms(both.name)}"
            pages[both.name] = paragraphs(both.markdown(), back)
        for stem, text in pages.items():
            files[f"{stem}.md"] = seen_from(f"{text} · {home_link(study)}\n", "..")
        return files


def render_tables(results: Results) -> list[RenderedTable]:
    """The selected tables that have something to show. Nothing is written."""
    grids = (fill(results, item) for item in results.study.items if isinstance(item, Table))
    return [RenderedTable(results, grid) for grid in grids if grid.has_content]


def _forms(stem: str) -> str:
    return f"[CSV](tables/{stem}.csv) · [LaTeX](tables/{stem}.tex)"
