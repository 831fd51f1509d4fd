"""Finish a report as the pipeline does, and look for faults in its pages."""

import base64
import json
import re
from urllib.parse import unquote, urlsplit

import jupytext
from bs4 import BeautifulSoup
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from matplotlib import pyplot as plt

from shiftlab.report.build import write_report
from shiftlab.report.html import write_html
from shiftlab.report.markup import write_text
from shiftlab.report.reader import Report
from tests.report.made_up import ROOT

LONGEST_CAPTION = 60  # words


def execute(group, results, cwd, monkeypatch):
    """Run a report notebook's cells in this process, on these results."""
    monkeypatch.setattr(Report, "load", lambda scale: Report(results))
    monkeypatch.chdir(cwd)
    monkeypatch.setattr(plt, "show", plt.close)
    notebook = jupytext.read(ROOT / f"notebooks/report_{group}.py")
    shell = InteractiveShell.instance()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            with capture_output() as captured, plt.rc_context():
                shell.run_cell(cell.source).raise_error()
            cell["outputs"] = [{"data": output.data} for output in captured.outputs]
    InteractiveShell.clear_instance()
    plt.close("all")
    return json.dumps(notebook, default=lambda png: base64.b64encode(png).decode())


def finish(results, monkeypatch, *groups):
    """Write the report, with the notebooks and the HTML copy that the pipeline leaves beside it."""
    report = write_report(results)
    layout = results.study.layout
    adapting = {f"adapt_{record.run.method}" for record in results.done}
    for stage in {"download", "finetune", "source_stats", *adapting}:
        write_text(layout.report / f"notebooks/{stage}.ipynb", '{"cells": []}')
    for group in groups:
        notebook = execute(group, results, layout.root, monkeypatch)
        write_text(layout.report / f"notebooks/report/{group}.ipynb", notebook)
    write_html(layout.report)
    return report


def page(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


def markdown_of(notebook):
    """Join the Markdown of a notebook's cells and of their outputs."""
    parts = []
    for cell in json.loads(notebook)["cells"]:
        if cell["cell_type"] == "markdown":
            parts.append(cell["source"])
        for output in cell.get("outputs", ()):
            parts.append(output.get("data", {}).get("text/markdown", ""))
    return "\n\n".join(map("".join, parts))


def broken_links(markdown, folder):
    for address in re.findall(r"(?<!\\)\]\((?!\w+:)([^)#]+)", markdown):
        if not (folder / unquote(address)).is_file():
            yield address


def faults(folder):
    """List every caption that is too long, and every link or image that leads nowhere."""
    return [*_faults_of_the_markdown(folder), *_faults_of_the_html(folder)]


def _faults_of_the_markdown(folder):
    for path in (*folder.rglob("*.md"), *folder.rglob("*.ipynb")):
        text = path.read_text(encoding="utf-8")
        if path.suffix == ".ipynb":
            text = markdown_of(text)
        for address in broken_links(text, path.parent):
            yield f"{path.name}: {address}"
        for caption in re.findall(r"^.*\[Set-up\]\(.*", text, re.M):
            if len(caption.split()) > LONGEST_CAPTION:
                yield f"{path.name}: {caption}"


def _faults_of_the_html(folder):
    pages = {path: page(path) for path in folder.glob("html/*.html")}
    for path, soup in pages.items():
        for tag in soup.select("[href], [src], script"):
            if not _works_offline(tag, path, pages):
                yield f"{path.name}: {tag}"


def _works_offline(tag, path, pages):
    if tag.name == "script":
        return False
    url = urlsplit(tag.get("href") or tag["src"])
    if url.scheme:
        return tag.name == "a"  # nothing is fetched
    target = (path.parent / unquote(url.path or path.name)).resolve()
    if not target.is_file() or target.suffix in (".md", ".ipynb"):
        return False
    return not url.fragment or pages[target].find(id=unquote(url.fragment))
