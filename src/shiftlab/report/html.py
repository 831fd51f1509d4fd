"""An HTML copy of a report, which opens offline: it has no scripts and fetches nothing.

Every page that the front page leads to lies in `html/`. Pictures and data stay where they are.
"""

import base64
import json
import posixpath
import re
import shutil
import textwrap
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import PIL.Image
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.anchors import anchors_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin

from shiftlab.errors import ShiftlabError
from shiftlab.files import atomic, writing
from shiftlab.papers import PAPERS
from shiftlab.report.markup import anchor, template, write_text

_MENU = {
    "README.md": "Overview",
    **{f"notebooks/report/{name}.ipynb": paper.short.rstrip(",") for name, paper in PAPERS.items()},
    "tables/methods.md": "Methods",
    "tables/setup.md": "Set-up",
}
_SHRINK = 0.65  # from a PNG's pixels to the screen's
_PREFIXES = {
    "tables": "",
    "figures": "figure_",
    "notebooks": "stage_",
    "notebooks/report": "report_",
}


def write_html(report_folder: Path) -> None:
    if not (report_folder / "README.md").is_file():
        raise ShiftlabError(f"There is no report in {report_folder}. Run `dvc repro`.")
    site, folder = _Site(report_folder), report_folder / "html"
    with writing(folder):
        if folder.exists():
            shutil.rmtree(folder)
    write_text(folder / "style.css", template("style.css"))
    for source in site.sources:  # the list grows, as `render` meets links to further pages
        write_text(folder / site.address(source), site.render(source))


def width(png: Path) -> int:
    """The width at which a figure's text is about as large as the page's."""
    with PIL.Image.open(png) as image:
        return round(image.width * _SHRINK)


class _Site:
    def __init__(self, folder: Path) -> None:
        self.folder, self.sources = folder, ["README.md"]
        self._pictures = {p.read_bytes(): f"figures/{p.name}" for p in folder.glob("figures/*.png")}
        self._markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
        self._markdown.use(anchors_plugin, max_level=3, slug_func=anchor)
        self._markdown.use(dollarmath_plugin, double_inline=True, renderer=_mathml)

    def address(self, source: str) -> str:
        """From `html/`, for a path from the report's folder. Empty for a page with no copy."""
        parent, path = posixpath.dirname(source), self.folder / source
        if source == "README.md":
            return "index.html"
        if path.suffix not in (".md", ".ipynb"):
            return f"../{source}"
        if parent in _PREFIXES and path.is_file():
            if source not in self.sources:
                self.sources.append(source)
            return f"{_PREFIXES[parent]}{path.stem}.html"
        return f"../{parent}/html/index.html" if (path.parent / "html").is_dir() else ""

    def render(self, source: str) -> str:
        text = (self.folder / source).read_text(encoding="utf-8")
        if source.endswith(".ipynb"):
            text = "\n\n".join(self._notebook(json.loads(text), source))
        tokens = self._markdown.parse(text)
        lines = [token.children for token in tokens if token.children]
        for line in lines:
            self._relink(line, posixpath.dirname(source))
        title = "".join(token.content for token in lines[0]) if lines else source
        menu = f"<b>shiftlab, {escape(self.folder.name)} scale</b>" + "".join(
            f'<a href="{page}">{name}</a>'
            for to, name in _MENU.items()
            if (page := self.address(to))
        )
        body = self._markdown.renderer.render(tokens, self._markdown.options, {})
        body = re.sub(r'<img src="([^"]*)"[^>]*>', r'<a href="\1">\g<0></a>', body)
        body = body.replace(" %", "\u00a0%").replace("\u00a0±", " ±")  # so wide tables can fold
        return template("page.html").format(title=escape(title), menu=menu, body=body)

    def _relink(self, line: list[Token], folder: str) -> None:
        """A link to a page that has no HTML copy becomes its text and the page's path."""
        for place, token in enumerate(line):
            key = {"link_open": "href", "image": "src"}.get(token.type)
            if not key or (url := urlsplit(str(token.attrs[key]))).scheme or not url.path:
                continue
            path = posixpath.normpath(posixpath.join(folder, unquote(url.path)))
            if address := self.address(path):
                token.attrs[key] = quote(address) + (f"#{url.fragment}" if url.fragment else "")
                if key == "src" and path.startswith("figures/") and (self.folder / path).is_file():
                    token.attrs["width"] = width(self.folder / path)
            else:
                end = next(each for each in line[place:] if each.type == "link_close")
                token.type = end.type = "text"
                end.content = f" ({path.removeprefix('../../')})"

    def _notebook(self, notebook: dict[str, Any], source: str) -> Iterator[str]:
        """Its prose and its outputs as Markdown, and only the code that is tagged `example`."""
        for cell in notebook["cells"]:
            if cell["cell_type"] == "markdown":
                yield "".join(cell["source"])
            elif "example" in cell["metadata"].get("tags", ()):
                yield f"```\n{''.join(cell['source'])}\n```"
            for output in cell.get("outputs", ()):
                data = output.get("data", {"text/plain": output.get("text", "")})
                data = {kind: "".join(value) for kind, value in data.items()}
                if "text/markdown" in data:
                    yield data["text/markdown"]
                elif png := base64.b64decode(data.get("image/png", "")):
                    yield f"![Figure]({'../' * source.count('/')}{self._picture(png)})"
                else:
                    yield textwrap.indent(data.get("text/plain", ""), "    ")

    def _picture(self, png: bytes) -> str:
        """Its path in the report. One that only a notebook holds gets a file of its own."""
        if png not in self._pictures:
            self._pictures[png] = f"html/picture_{len(self._pictures)}.png"
            with atomic(self.folder / self._pictures[png]) as scratch:
                scratch.write_bytes(png)
        return self._pictures[png]


def _mathml(tex: str, options: dict[str, Any]) -> str:
    """The converter passes signs of HTML through, and has an exception for each kind of bad TeX."""
    safe = tex.replace("<", r"\lt ").replace(">", r"\gt ").replace('"', "")
    try:
        mathml = convert(safe, display="block" if options["display_mode"] else "inline")
        return mathml.replace(r"\arg", "arg").replace("<mo>&#x02016;", '<mo stretchy="false">‖')
    except Exception:
        return f"<code>{escape(tex)}</code>"
