"""Every selected table as CSV, Markdown and LaTeX, and again beside its published numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from shiftlab.papers.table import Table
from shiftlab.report.published.match import Matcher
from shiftlab.report.results import Results
from shiftlab.report.tables import beside, latex, markdown, spreadsheet
from shiftlab.report.tables.cells import Filled, fill
from shiftlab.report.tables.sheet import sheet
from shiftlab.report.text import write_text

__all__ = ["RenderedTable", "render_tables", "write_tables"]


@dataclass(frozen=True)
class RenderedTable:
    """`title` and `caption` are plain text. Each Markdown is whole: title, caption and table."""

    name: str
    title: str  # with its number, as in "CFA Table 2: Methods across six shifts"
    caption: str
    files: Mapping[str, str] = field(repr=False)  # file name → contents
    compared: int = 0  # the cells that stand beside a published one
    reproduced: int = 0  # those of them whose runs match the published setup

    @property
    def markdown(self) -> str:
        return self.files[f"{self.name}.md"]

    @property
    def published_markdown(self) -> str | None:
        return self.files.get(f"{self.name}_published.md")


def render_tables(results: Results, group: str | None = None) -> list[RenderedTable]:
    """The study's selected tables, or those of one group such as `cfa`. Nothing is written."""
    matcher = Matcher(results.study)
    tables = [item for item in results.study.items if isinstance(item, Table)]
    return [_render(results, fill(results, t), matcher) for t in tables if group in (None, t.group)]


def write_tables(results: Results, folder: Path) -> list[RenderedTable]:
    """Write `<name>.csv`, `.md` and `.tex`, and `<name>_published.*` where cells are published."""
    tables = render_tables(results)
    for table in tables:
        for name, text in table.files.items():
            write_text(folder / name, text)
    return tables


def _render(results: Results, grid: Filled, matcher: Matcher) -> RenderedTable:
    study, name = matcher.study, grid.table.name
    ours, pairs = sheet(results, grid), beside.pairs(matcher, grid)
    files = {
        f"{name}.csv": spreadsheet.render(grid, ours),
        f"{name}.md": markdown.render(ours),
        f"{name}.tex": latex.render(ours),
    }
    if pairs:
        both = beside.sheet(results, grid, pairs)
        files |= {
            f"{name}_published.csv": spreadsheet.render_pairs(study, grid, pairs),
            f"{name}_published.md": markdown.render(both),
            f"{name}_published.tex": latex.render(both),
        }
    reproduced = sum(pair.difference is not None for pair in pairs)
    return RenderedTable(name, ours.title, ours.caption, files, len(pairs), reproduced)
