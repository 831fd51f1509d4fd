"""An HTML copy of a report, which opens offline: it has no scripts and fetches nothing.

Every page lies in `html/`. The report's pictures and data stay where they are.
"""

import base64
import json
import posixpath
import shutil
from html import escape
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict
from mdit_py_plugins.anchors import anchors_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin

from shiftlab.errors import ShiftlabError
from shiftlab.files import atomic, value_digest, writing
from shiftlab.papers import PAPERS
from shiftlab.report.markup import render, write_text
from shiftlab.report.pictures import screen_width

# The pages of a report, and what the name of each one's copy begins with.
_PAGES = {
    "tables/*.md": "",
    "figures/*.md": "figure_",
    "notebooks/*.ipynb": "stage_",
    "notebooks/report/*.ipynb": "report_",
}


def write_html(report_folder: Path) -> None:
    if not (report_folder / "README.md").is_file():
        raise ShiftlabError(f"There is no report in {report_folder}. Run `dvc repro`.")
    folder = report_folder / "html"
    with writing(folder):
        if folder.exists():
            shutil.rmtree(folder)
    write_text(folder / "style.css", render("style.css"))
    site = _Site(report_folder)
    for page, copy in site.copies.items():
        write_text(folder / copy, site.convert(page))


class _Site:
    """Converts the pages of a report. A page is known by its path from the report's folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.copies = {"README.md": "index.html"}
        for pattern, prefix in _PAGES.items():
            for path in folder.glob(pattern):
                self.copies[path.relative_to(folder).as_posix()] = f"{prefix}{path.stem}.html"
        self._markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
        self._markdown.use(anchors_plugin, max_level=3)
        self._markdown.use(dollarmath_plugin, double_inline=True, renderer=_mathml)
        self._markdown.add_render_rule("image", _image_that_opens)

    def convert(self, page: str) -> str:
        text = (self.folder / page).read_text(encoding="utf-8")
        if page.endswith(".ipynb"):
            cells = json.loads(text)["cells"]
            text = render("notebook.md", cells=cells, save=self._save, root="../" * page.count("/"))
        tokens = self._markdown.parse(text)
        lines = [token.children for token in tokens if token.children]
        for line in lines:
            self._relink(line, posixpath.dirname(page))
        title = "".join(token.content for token in lines[0]) if lines else page
        body = self._markdown.renderer.render(tokens, self._markdown.options, {})
        body = body.replace(" %", "\u00a0%").replace("\u00a0±", " ±")  # so wide tables can fold
        return render("page.html", site=self, papers=PAPERS.values(), title=title, body=body)

    def _relink(self, line: list[Token], folder: str) -> None:
        """A link to a page that has no HTML copy becomes its text and the page's path."""
        for place, token in enumerate(line):
            attribute = {"link_open": "href", "image": "src"}.get(token.type, "")
            url = urlsplit(str(token.attrs.get(attribute, "")))
            if url.scheme or not url.path:
                continue
            path = posixpath.normpath(posixpath.join(folder, unquote(url.path)))
            if address := self._address(path):
                token.attrs[attribute] = url._replace(path=quote(address)).geturl()
            else:
                end = next(each for each in line[place:] if each.type == "link_close")
                token.type = "text"
                end.type = "text"
                end.content = f" ({path.removeprefix('../../')})"
            if token.type == "image" and (self.folder / path).is_file():
                token.attrs["width"] = screen_width(self.folder / path)

    def _address(self, path: str) -> str | None:
        """Where a file of the report is, as seen from `html/`."""
        if not path.endswith((".md", ".ipynb")):
            return f"../{path}"
        other_site = posixpath.join(posixpath.dirname(path), "html")
        if path not in self.copies and (self.folder / other_site).is_dir():
            return f"../{other_site}/index.html"
        return self.copies.get(path)

    def _save(self, png_in_base64: str) -> str:
        """Give a notebook's picture a file, and return its path."""
        path = f"html/picture_{value_digest(png_in_base64)[:12]}.png"
        with atomic(self.folder / path) as scratch:
            scratch.write_bytes(base64.b64decode(png_in_base64))
        return path


def _image_that_opens(
    renderer: RendererHTML, tokens: list[Token], place: int, options: OptionsDict, env: EnvType
) -> str:
    """An image is a link to itself at full size."""
    address = escape(str(tokens[place].attrs["src"]))
    return f'<a href="{address}">{RendererHTML.image(renderer, tokens, place, options, env)}</a>'


def _mathml(tex: str, options: dict[str, object]) -> str:
    """The converter passes signs of HTML through, and has an exception for each kind of bad TeX."""
    safe = tex.replace("<", r"\lt ").replace(">", r"\gt ").replace('"', "")
    try:
        mathml = convert(safe, display="block" if options["display_mode"] else "inline")
    except Exception:
        return f"<code>{escape(tex)}</code>"
    return mathml.replace(r"\arg", "arg").replace("<mo>&#x02016;", '<mo stretchy="false">‖')
