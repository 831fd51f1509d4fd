"""Every selected table as CSV, Markdown and LaTeX, and again beside its published numbers."""

from functools import cached_property

from shiftlab.papers.table import ABBREVIATIONS, Table
from shiftlab.report.markup import render
from shiftlab.report.results import Results
from shiftlab.report.tables import latex, spreadsheet
from shiftlab.report.tables.cells import Filled, fill
from shiftlab.report.tables.facts import facts
from shiftlab.report.tables.sheet import our_sheet, published_sheet


class RenderedTable:
    """A table with its numbers, and the text of its files."""

    def __init__(self, results: Results, filled: Filled) -> None:
        self.results = results
        self.filled = filled
        self.item = filled.table
        self.name = filled.table.name
        self.sheet = our_sheet(results, filled)
        self.facts = facts(results.study, filled)
        # With its analyses, a whole table by corruption is too wide for a paper.
        means = filled.where(lambda cell: cell.column.label not in ABBREVIATIONS.values())
        self.means = means if 1 < len(means.columns) < len(filled.columns) else None

    @cached_property
    def markdown(self) -> str:
        return render("table.md", table=self, study=self.results.study)

    @cached_property
    def files(self) -> dict[str, str]:
        """The text of each of its files in the folder `tables`, by the file's name."""
        study = self.results.study
        files = {
            f"{self.name}.md": self.markdown,
            f"{self.name}.csv": spreadsheet.render(self.filled, self.sheet),
            f"{self.name}.tex": latex.render(self.sheet),
        }
        if self.means:
            means = our_sheet(self.results, self.means)._replace(name=f"{self.name}_means")
            files[f"{means.name}.tex"] = latex.render(means)
        if self.filled.paired:
            both = published_sheet(self.results, self.filled)
            files[f"{both.name}.md"] = render("published.md", table=self, sheet=both, study=study)
            files[f"{both.name}.csv"] = spreadsheet.render_published(study, self.filled)
            files[f"{both.name}.tex"] = latex.render(both)
        return files


def render_tables(results: Results) -> list[RenderedTable]:
    """The selected tables that have something to show. Nothing is written."""
    tables = (fill(results, item) for item in results.study.items if isinstance(item, Table))
    return [RenderedTable(results, filled) for filled in tables if filled.has_content]
