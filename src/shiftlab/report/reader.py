"""A study's tables, figures and verdicts, for a notebook. It computes no run, and draws nothing."""

import os
from functools import cache
from pathlib import Path

import pandas as pd
from funcy import distinct, mapcat
from IPython.display import Image, Markdown, display

from shiftlab.errors import ShiftlabError
from shiftlab.papers import CLAIMS
from shiftlab.papers.table import Table
from shiftlab.report.absences import why_absent
from shiftlab.report.frame import labelled_runs, table_named
from shiftlab.report.front import render_claims
from shiftlab.report.headline import HEADLINE
from shiftlab.report.labels import citation
from shiftlab.report.markup import escape, frame_as_table, render
from shiftlab.report.pictures import read_picture, screen_width
from shiftlab.report.results import Results, as_frame
from shiftlab.report.tables import RenderedTable
from shiftlab.report.tables.cells import fill
from shiftlab.report.verdicts import judge
from shiftlab.study.study import Study


class Report:
    """What a notebook shows of a study. Its executed copy is `kept_in` a folder of the report."""

    def __init__(self, results: Results, kept_in: str = "notebooks/report") -> None:
        self.results = results
        self.study = results.study
        folder = self.study.layout.report
        # DVC runs a notebook in the study's folder, and Jupyter in the notebook's own.
        here = folder / kept_in if Path.cwd() == self.study.layout.root else Path.cwd()
        self._root = Path(os.path.relpath(folder, here)).as_posix() + "/"
        self._shown: set[str | None] = set()
        self._rendered = cache(self._render)

    @classmethod
    def load(cls, scale: str | None = None) -> "Report":
        results = Results.load(Study.load(scale=scale))
        if results.all_pending:
            raise ShiftlabError(
                f"No run of the {results.study.name} scale is done. Set `scale` to one that has "
                "run, or run `dvc repro`."
            )
        return cls(results)

    def table(self, name: str) -> pd.DataFrame:
        """Each cell's mean, by the labels of its row and column. A pending cell is NaN, and a
        table that this scale lacks is empty."""
        frame = pd.DataFrame()
        if table := self._rendered(name):
            sheet = table.sheet
            labels = pd.DataFrame([line.labels for line in sheet.lines], columns=sheet.headings)
            values = [[cell.text or cell.mean for cell in cells] for _, cells in table.filled.rows]
            frame = pd.DataFrame(values, pd.MultiIndex.from_frame(labels), sheet.columns)
        frame.attrs["table"] = name
        return frame

    def runs(self, name: str) -> pd.DataFrame:
        """The runs behind a table, each with the `row` and `column` of a cell that it is in."""
        table = table_named(self.study, name)
        records = distinct(mapcat(self.results.records, table.needs()))
        return labelled_runs(self.study, table, as_frame(records))

    def show(self, frame: pd.DataFrame) -> None:
        """Show any frame. One from `table`, however it was changed, gets its caption and facts."""
        name = frame.attrs.get("table")
        with_labels = frame.reset_index(allow_duplicates=True)
        if name is None:
            display(Markdown(frame_as_table(with_labels)))
        elif table := self._rendered(name):
            display(Markdown(render("frame.md", frame=with_labels, table=table, root=self._root)))
        else:
            self._show_absence(table_named(self.study, name).name)
        self._shown.add(name)

    def unshown(self, *groups: str) -> list[str]:
        """The selected tables of these papers that the notebook has yet to show."""
        items = [item for item in self.study.items if item.group in groups]
        names = [item.name for item in items if isinstance(item, Table)]
        return [name for name in names if name not in self._shown]

    def figure(self, name: str) -> None:
        """The picture goes into the notebook, so that it shows wherever that is opened."""
        item = HEADLINE if name == HEADLINE.name else self.study.catalogue[name]
        png = self.study.layout.figure(item.stem)
        if not png.is_file():
            self._show_absence(name)
            return
        picture = read_picture(item, png)
        display(Markdown(f"**{escape(picture.title)}**"))
        display(Image(png.read_bytes(), width=screen_width(png)))
        display(Markdown(escape(picture.caption)))

    def everything_of(self, group: str) -> None:
        """Show each selected table and figure of a paper, or say that there is none."""
        items = [item for item in self.study.items if item.group == group]
        if not items:
            display(Markdown(f"*This scale does not select `{group}`.*"))
        for item in items:
            if isinstance(item, Table):
                self.show(self.table(item.name))
            else:
                self.figure(item.name)

    def verdicts(self, paper: str) -> None:
        claims = [claim for claim in CLAIMS if claim.group == paper and self.study.scale.verdicts]
        findings = [judge(claim, self.results) for claim in claims]
        display(Markdown(render_claims("verdicts.md", self.results, findings, root=self._root)))

    def methods(self, *names: str) -> None:
        display(Markdown("\n\n".join(self.study.method(name).doc for name in names)))

    def links(self) -> None:
        display(Markdown(render("links.md", study=self.study, root=self._root)))

    def _render(self, name: str) -> RenderedTable | None:
        table = table_named(self.study, name)
        if table not in self.study.items:
            return None
        filled = fill(self.results, table)
        return RenderedTable(self.results, filled) if filled.has_content else None

    def _show_absence(self, name: str) -> None:
        if item := self.study.catalogue.get(name):
            reason = why_absent(self.results, item)
            display(Markdown(f"*Not here: {escape(citation(item))}. {escape(reason)}*"))
