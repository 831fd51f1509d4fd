"""Shows a written report in a notebook. It computes nothing and imports no torch."""

import os
import re
from pathlib import Path

import PIL.Image
from IPython.display import Image, Markdown, display

from shiftlab.errors import ShiftlabError
from shiftlab.files import read_json
from shiftlab.papers import PAPERS
from shiftlab.report.markup import escape, paragraphs, seen_from
from shiftlab.report.words import absences, cited
from shiftlab.study.layout import Layout, find_root

_SHRINK = 0.65  # from a PNG's pixels to the screen's


def notebook_of(group: str) -> str:
    """A group with no report notebook of its own is told with the later methods."""
    return group if PAPERS[group].notebook else "later"


class Reader:
    """`page` names the notebook. `kept_in` is its executed copy's folder, within the report."""

    def __init__(self, scale: str, page: str = "", kept_in: str = "notebooks/report") -> None:
        root = find_root(Path()).resolve()
        self.folder, self.page = Layout(root, scale).report, page
        if not (story := self.folder / "tables/story.json").is_file():
            raise ShiftlabError(
                f"There is no report in {self.folder}. Set `scale` to one that has run, or run "
                "`dvc repro`."
            )
        self._story, self._seen = read_json(story), set[str]()
        # DVC runs a notebook in the study's folder, and Jupyter in the notebook's own.
        here = self.folder / kept_in if Path.cwd() == root else Path.cwd()
        self._root = Path(os.path.relpath(self.folder, here)).as_posix()

    def findings(self) -> None:
        home = f"This page is part of the [{escape(self.folder.name)} report](README.md)."
        self._say(self._story["opening"][self.page], home)

    def limits(self) -> None:
        self._say(self._story["trust"][self.page])

    def methods(self, *names: str) -> None:
        """Each method's own account of itself, with its equation."""
        self._say(*(self._story["methods"][name] for name in names))

    def show(self, *names: str) -> None:
        """Claims, tables and figures. Those that this scale lacks share a line for each reason."""
        story = self._story
        self._seen.update(names)
        for name in names:
            if name in story["figures"]:
                self._figure(story["figures"][name])
            self._say(story["tables"].get(name), story["claims"].get(name))
        reasons = (story["absent"][name] for name in names if name in story["absent"])
        self._say(*(f"*{escape(line)}*" for line in absences("Not here", reasons, cited)))

    def appendix(self) -> None:
        """The tables by corruption, and whatever the page has not shown."""
        papers = (paper for group, paper in PAPERS.items() if notebook_of(group) == self.page)
        names, whole = [item.name for p in papers for item in p.items], self._story["appendix"]
        self._say(*map(whole.get, names))
        self.show(*(name for name in names if name not in whole and name not in self._seen))

    def _figure(self, markdown: str) -> None:
        """The picture goes into the notebook, so that it shows wherever that is opened."""
        title, name, caption = re.split(r"!\[.*\]\((.*)\)", markdown, maxsplit=1)
        self._say(title)
        display(Image((self.folder / name).read_bytes(), width=width(self.folder / name)))
        self._say(caption)

    def _say(self, *parts: str | None) -> None:
        if text := paragraphs(*parts).strip():
            display(Markdown(seen_from(text, self._root)))


def width(png: Path) -> int:
    """The width at which a figure's text is about as large as the page's."""
    with PIL.Image.open(png) as image:
        return round(image.width * _SHRINK)
