"""A study's tables, figures and verdicts, for a notebook. It computes no run."""

import os
from pathlib import Path

import pandas as pd
import PIL.Image
from IPython.display import Image, Markdown, display

from shiftlab.errors import ShiftlabError
from shiftlab.papers import CLAIMS
from shiftlab.papers.table import Table
from shiftlab.report import claims, front, setup
from shiftlab.report.figures import HEADLINE
from shiftlab.report.frame import labelled_runs, table_named
from shiftlab.report.html import width
from shiftlab.report.labels import account, heading, number
from shiftlab.report.markup import escape, link, paragraphs, seen_from, table
from shiftlab.report.results import Results
from shiftlab.report.tables import RenderedTable, legend
from shiftlab.report.tables.cells import fill
from shiftlab.report.verdicts import judge
from shiftlab.study.study import Study


class Report:
    """`kept_in` is the folder of the notebook's executed copy, within the written report."""

    def __init__(self, results: Results, kept_in: str = "notebooks/report") -> None:
        self.results = results
        self.study = results.study
        self.folder = self.study.layout.report
        # DVC runs a notebook in the study's folder, and Jupyter in the notebook's own.
        here = self.folder / kept_in if Path.cwd() == self.study.layout.root else Path.cwd()
        self._root = Path(os.path.relpath(self.folder, here)).as_posix()
        self._shown: set[str] = set()

    @classmethod
    def load(cls, scale: str | None = None) -> "Report":
        results = Results.load(Study.load(scale=scale))
        if results.pending and results.frame.empty:
            raise ShiftlabError(
                f"No run of the {results.study.name} scale is done. Set `scale` to one that has "
                "run, or run `dvc repro`."
            )
        return cls(results)

    def table(self, name: str) -> pd.DataFrame:
        """Each cell's mean, by the labels of its row and column. A pending cell is NaN, and a
        table that this scale lacks is empty."""
        rendered = self._rendered(name)
        frame = pd.DataFrame()
        if rendered:
            sheet = rendered.sheet
            labels = pd.DataFrame([line.labels for line in sheet.lines], columns=sheet.headings)
            values = [[cell.text or cell.mean for cell in cells] for _, cells in rendered.grid.rows]
            frame = pd.DataFrame(values, pd.MultiIndex.from_frame(labels), sheet.columns)
        frame.attrs["table"] = name
        return frame

    def runs(self, name: str) -> pd.DataFrame:
        """The runs behind a table, each with the `row` and `column` of a cell that it is in."""
        return labelled_runs(self.study, table_named(self.study, name), self.results.frame)

    def show(self, frame: pd.DataFrame) -> None:
        """A frame from `table`, however it was changed, between its caption and its facts."""
        name = frame.attrs["table"]
        self._shown.add(name)
        rendered = self._rendered(name)
        if rendered is None:
            self._say_absent(name)
            return
        self._say(
            f"**{escape(rendered.title)}**", escape(legend.subject(self.results, rendered.grid))
        )
        _display(frame, rendered.item.decimals)
        self._say(legend.abbreviations(rendered.grid.cells), rendered.facts)
        self._say(f"{link('With its marks and notes', rendered.page)} · {rendered.links}")

    def unshown(self, *groups: str) -> list[str]:
        """The selected tables of these papers that the notebook has yet to show."""
        tables = (
            item for item in self.study.items if item.group in groups and isinstance(item, Table)
        )
        return [item.name for item in tables if item.name not in self._shown]

    def figure(self, name: str) -> None:
        """The picture goes into the notebook, so that it shows wherever that is opened."""
        item = HEADLINE if name == HEADLINE.name else self.study.catalogue[name]
        path = self.study.layout.figure(item.stem)
        if not path.is_file():
            self._say_absent(name)
            return
        with PIL.Image.open(path) as picture:
            caption = picture.info["Description"]
        self._say(f"**{escape(heading(item))}**")
        display(Image(path.read_bytes(), width=width(path)))
        self._say(escape(caption))

    def verdicts(self, paper: str) -> None:
        if not self.study.scale.verdicts:
            self._say("*This scale is too small to test a claim, so it gives no verdicts.*")
            return
        findings = [judge(claim, self.results) for claim in CLAIMS if claim.group == paper]
        self._say(claims.overview(self.results, findings), claims.HOW)

    def methods(self, *names: str) -> None:
        self._say(*(account(self.study, name) for name in names))

    def links(self) -> None:
        pages = {"Set-up": setup.PAGE, "All the methods": front.METHODS_PAGE}
        self._say(" · ".join([*map(link, pages, pages.values()), setup.home_link(self.study)]))

    def _rendered(self, name: str) -> RenderedTable | None:
        item = table_named(self.study, name)
        if item not in self.study.items:
            return None
        grid = fill(self.results, item)
        return RenderedTable(self.results, grid) if grid.has_content else None

    def _say_absent(self, name: str) -> None:
        if item := self.study.catalogue.get(name):
            why = setup.why_not(self.results, item)
            self._say(f"*{escape(f'Not here: {number(item)}. {why}')}*")

    def _say(self, *parts: str | None) -> None:
        if text := paragraphs(*parts).strip():
            display(Markdown(seen_from(text, self._root)))


def _display(frame: pd.DataFrame, decimals: int) -> None:
    """As Markdown, which Jupyter, GitHub and the HTML copy all draw."""

    def text(value: object) -> str:
        if isinstance(value, float):
            return "" if pd.isna(value) else f"{value:.{decimals}f}"
        return "" if value is None else escape(value)

    labels = frame.index.to_frame(index=False)
    rows = [
        [text(value) for value in (*names, *values)]
        for names, values in zip(labels.to_numpy(), frame.to_numpy(object), strict=True)
    ]
    sides = "l" * labels.shape[1] + "r" * frame.shape[1]
    display(Markdown(table([escape(name) for name in (*labels, *frame)], sides, rows)))
