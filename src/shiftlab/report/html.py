"""An HTML copy of a report, which opens offline: it has no scripts and fetches nothing.

Pages lie side by side in `html/`. Pictures and data files are linked where they are, not copied.
"""

import base64
import json
import posixpath
import shutil
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from markdown_it import MarkdownIt

from shiftlab.errors import ShiftlabError
from shiftlab.files import writing
from shiftlab.papers import PAPERS
from shiftlab.report.reader import width
from shiftlab.report.text import write_text

_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")
_CSS = """\
body { font: 16px/1.5 system-ui, sans-serif; color: #1f2328; background: #fff;
  max-width: 76rem; margin: 0 auto; padding: 1rem 1.5rem 4rem }
nav { display: flex; flex-wrap: wrap; gap: 1.5rem; padding-bottom: .6rem;
  border-bottom: 1px solid #d1d9e0 }
h1, h2, h3 { line-height: 1.25; margin: 1.8em 0 .5em }
h1 { margin-top: .9em }
p, li, blockquote { max-width: 56rem; overflow-wrap: anywhere }
a { color: #0062a0; text-decoration: none }
a:hover { text-decoration: underline }
blockquote { margin: 1rem 0; padding: .1rem 1rem; border-left: 4px solid #e69f00;
  background: #fdf6e7 }
p:has(+ table), p:has(> img) + p { font-size: .85rem; color: #4b535d }
img { max-width: 100%; height: auto }
code, pre { font-size: .9em; background: #f3f4f6; padding: .1em .3em; overflow-x: auto }
table { display: block; width: fit-content; max-width: 100%; overflow-x: auto;
  margin: 1rem 0 1.5rem; border-collapse: collapse;
  font-size: .85rem; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .6rem; vertical-align: top }
th { border-top: 2px solid; border-bottom: 1px solid; vertical-align: bottom }
tbody tr:last-child td { border-bottom: 2px solid }
tbody tr:nth-child(even) { background: #f6f8fa }
table:has(th:nth-child(12)) { font-size: .75rem }
table:has(th:nth-child(12)) :is(th, td) { padding: .2rem .3rem }
"""
_PAGE = """\
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<link rel="stylesheet" href="style.css">
</head>
<body>
<nav>{menu}</nav>
<main>
{body}</main>
</body>
</html>
"""
_MENU = {"index.html": "Overview"} | {
    f"report_{name}.html": paper.short.rstrip(",") for name, paper in PAPERS.items()
}


def write_html(report_folder: Path) -> None:
    """A page for the README, for each table and figure, and for each executed report notebook."""
    if not (report_folder / "README.md").is_file():
        raise ShiftlabError(f"There is no report in {report_folder}. Run `dvc repro`.")
    site, folder = _Site(report_folder), report_folder / "html"
    with writing(folder):
        if folder.exists():
            shutil.rmtree(folder)
    write_text(folder / "style.css", _CSS)
    for source, name in site.pages.items():
        write_text(folder / name, site.render(source))


class _Site:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.pages = {"README.md": "index.html"}  # a source's path in the report → its page
        for pattern, prefix in [
            ("tables/*.md", ""),
            ("figures/*.md", "figure_"),
            ("notebooks/report/*.ipynb", "report_"),
        ]:
            for path in sorted(folder.glob(pattern)):
                self.pages[path.relative_to(folder).as_posix()] = f"{prefix}{path.stem}.html"
        self._pictures = {path.read_bytes(): path.name for path in folder.glob("figures/*.png")}

    def render(self, source: str) -> str:
        text = (self.folder / source).read_text(encoding="utf-8")
        if source.endswith(".ipynb"):
            text = "\n\n".join(self._notebook(json.loads(text)))
        tokens = _MARKDOWN.parse(text)
        lines = [token.children for token in tokens if token.children]
        for token in (token for line in lines for token in line):
            key = {"link_open": "href", "image": "src"}.get(token.type)
            if key and not urlsplit(address := str(token.attrs[key])).scheme and address[:1] != "#":
                path = posixpath.normpath(posixpath.join(posixpath.dirname(source), address))
                token.attrs[key] = self.pages.get(path, f"../{path}")
                if key == "src" and (self.folder / path).is_file():
                    token.attrs["width"] = width(self.folder / path)
        title = "".join(token.content for token in lines[0]) if lines else source
        menu = "".join(
            f'<a href="{page}">{name}</a>'
            for page, name in _MENU.items()
            if page in self.pages.values()
        )
        body = _MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {})
        body = body.replace("\u00a0±", " ±")  # a wide table can then fold to fit the page
        return _PAGE.format(title=escape(title), menu=menu, body=body)

    def _notebook(self, notebook: dict[str, Any]) -> Iterator[str]:
        """Its prose and its outputs as Markdown, without the code."""
        for cell in notebook["cells"]:
            if cell["cell_type"] == "markdown":
                yield "".join(cell["source"])
            for output in cell.get("outputs", ()):
                data = output.get("data", {"text/plain": output.get("text", "")})
                data = {kind: "".join(value) for kind, value in data.items()}
                if "text/markdown" in data:
                    yield data["text/markdown"]
                elif png := "".join(data.get("image/png", "").split()):
                    name = self._pictures.get(base64.b64decode(png))
                    address = f"../../figures/{name}" if name else f"data:image/png;base64,{png}"
                    yield f"![Figure]({address})"
                else:
                    yield "".join(
                        f"    {line}\n" for line in data.get("text/plain", "").split("\n")
                    )
