"""Whole reports, written from invented run records whose errors follow a known rule."""

import base64
import csv
import json
import re
import shutil
import subprocess
import sys
from urllib.parse import unquote, urlsplit

import jupytext
import numpy as np
import pytest
from bs4 import BeautifulSoup
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from matplotlib import pyplot as plt

from shiftlab.data.images import ImageSet
from shiftlab.errors import ShiftlabError
from shiftlab.methods import METHODS
from shiftlab.papers import CLAIMS, ITEMS
from shiftlab.papers.declare import Figure
from shiftlab.report.build import write_report
from shiftlab.report.figures import DRAWINGS, write_figures
from shiftlab.report.figures.examples import one_per_class
from shiftlab.report.figures.lines import curve
from shiftlab.report.front import front_page
from shiftlab.report.headline import contests
from shiftlab.report.html import write_html
from shiftlab.report.markup import write_text
from shiftlab.report.reader import Report
from shiftlab.report.setup import stand_ins
from shiftlab.report.tables import render_tables
from shiftlab.report.verdicts import judge
from shiftlab.study.study import Study
from tests.report.made_up import IMAGES, ROOT, save_weights, with_predictions

FIGURES = [item for item in ITEMS if isinstance(item, Figure)]
LONGEST_CAPTION = 60  # words


def draw(results, name):
    figure = results.study.catalogue[name]
    return DRAWINGS[figure.drawing or name](results, figure)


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
    """The report, with the notebooks and the HTML copy that the pipeline leaves beside it."""
    report, layout = write_report(results), results.study.layout
    stages = ["download", "finetune", "source_stats", *("adapt_" + results.frame["method"])]
    for stage in set(stages):
        write_text(layout.report / f"notebooks/{stage}.ipynb", '{"cells": []}')
    for group in groups:
        notebook = execute(group, results, layout.root, monkeypatch)
        write_text(layout.report / f"notebooks/report/{group}.ipynb", notebook)
    write_html(layout.report)
    return report


def page(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


def markdown_of(text, notebook):
    if not notebook:
        return text
    cells = json.loads(text)["cells"]
    parts = [cell["source"] for cell in cells if cell["cell_type"] == "markdown"]
    outputs = (output for cell in cells for output in cell.get("outputs", ()))
    parts += [output.get("data", {}).get("text/markdown", "") for output in outputs]
    return "\n\n".join(map("".join, parts))


def broken_links(markdown, folder):
    for address in re.findall(r"(?<!\\)\]\((?!\w+:)([^)#]+)", markdown):
        if not (folder / unquote(address)).is_file():
            yield address


def faults(folder):
    """Every caption that is too long, and every link or image that leads nowhere."""
    for path in (*folder.rglob("*.md"), *folder.rglob("*.ipynb")):
        text = markdown_of(path.read_text(encoding="utf-8"), path.suffix == ".ipynb")
        yield from (f"{path.name}: {address}" for address in broken_links(text, path.parent))
        for caption in re.findall(r"^.*\[Set-up\]\(.*", text, re.M):
            if len(caption.split()) > LONGEST_CAPTION:
                yield f"{path.name}: {caption}"
    pages = {path: page(path) for path in folder.glob("html/*.html")}
    for path, soup in pages.items():
        for tag in soup.select("[href], [src], script"):
            url = urlsplit(tag.get("href") or tag.get("src") or "script:")
            target = (path.parent / unquote(url.path or path.name)).resolve()
            if url.scheme:
                sound = tag.name == "a"  # nothing else is fetched
            else:
                sound = target.is_file() and target.suffix not in (".md", ".ipynb")
                sound = sound and (not url.fragment or pages[target].find(id=unquote(url.fragment)))
            if not sound:
                yield f"{path.name}: {tag}"


def test_the_committed_report_has_short_captions_and_no_broken_link():
    assert list(faults(ROOT / "reports/real")) == []


@pytest.mark.slow
def test_a_report_of_everything_has_short_captions_and_no_broken_link(tmp_path, monkeypatch):
    scale = {"see_also": {"Notes": "../../notes.md"}, "keep_results": True}
    results = with_predictions(
        tmp_path, ["cfa", "nhl", "later"], {"severities": [3, 5, 6]}, scale=scale
    )
    (tmp_path / "notes.md").touch()
    save_weights(results.study)
    report, folder = (
        finish(results, monkeypatch, "cfa", "nhl", "later"),
        results.study.layout.report,
    )
    assert (len(report.tables), len(report.figures)) == (18 + 11 + 4, 1 + 6 + 2 + 6)
    assert list(faults(folder)) == []
    (folder / "figures/cfa_1.png").unlink()
    assert any("cfa_1.png" in fault for fault in faults(folder))

    # A fresh clone has neither the images nor the weights, and keeps the figures that show them.
    shutil.rmtree(tmp_path / "data")
    again = write_report(results)
    assert again.figures == report.figures


@pytest.fixture(scope="module")
def partial(tmp_path_factory):
    """A report of one table, without the sketches."""
    reasons = {"cfa_fig5": "No sketch stands in.", "cfa": "It has yet to run."}
    grid = {"skip": ["imagenet_sketch", "cifar100_c", "pl"]}
    root = tmp_path_factory.mktemp("study")
    results = with_predictions(root, ["cfa_02"], grid, scale={"left_out": reasons})
    write_text(results.study.layout.report / "tables/cfa_01.md", "from an earlier selection")
    with pytest.MonkeyPatch.context() as monkeypatch:
        return finish(results, monkeypatch, "cfa"), results.study.layout.report, results


def test_a_report_has_its_metrics_and_verdicts(partial):
    report, folder, _ = partial
    assert not (folder / "tables/cfa_01.md").exists()
    metrics = json.loads((folder / "metrics.json").read_text())
    errors = metrics["top1_error"]["cfa_02"]
    assert (errors["source"], errors["cfa"], errors["tent"], len(errors)) == (50, 31.5, 61.5, 8)
    rows = list(csv.reader((folder / "errors.csv").read_text().splitlines()))
    assert rows[:2] == [["method", "top1_error"], ["cfa_02: source", "50.0"]]
    verdicts = {finding.claim.name: finding.verdict for finding in report.findings}
    assert verdicts["cfa_beats_tent"] == "holds"
    assert verdicts["cfa_both_terms"] == "holds"  # its runs are among Table 2's
    assert verdicts["cfa_styles"] == "holds"  # on the digits, without the sketches
    assert verdicts["cfa_backbones"] == "not run"  # one backbone is not every backbone
    assert verdicts["nhl_beats_tent"] == "not run"
    assert metrics["claims"]["holds"] == list(verdicts.values()).count("holds")
    readme = " ".join((folder / "README.md").read_text(encoding="utf-8").split())
    assert "stand-ins" in readme
    assert "| 2 of 2 |" in readme  # of the three benchmarks
    assert "[CFA beats Tent](tables/cfa_02.md) | **holds** | +30.00 |" in readme
    assert "| Tent | 12 | 6 | 0 | 0 |" in readme  # (2 × 2 corruptions + 2 targets) × 2 seeds


def test_the_site_tells_the_paper_and_gives_what_is_absent_one_line(partial):
    _, folder, _ = partial
    assert list(faults(folder)) == []
    notebook = page(folder / "html/report_cfa.html")
    assert "31.5" in [cell.text for cell in notebook("td")]
    assert "CFA Figure 5. No sketch stands in." in notebook.text
    assert "CFA Table 5. It has yet to run." in notebook.text
    assert "sns.heatmap" in notebook.text
    assert notebook.find("math")
    assert not re.search(r"\\[a-z]", notebook.text)
    assert all(str(folder) not in path.read_text("utf-8") for path in folder.glob("html/*.html"))


def test_a_notebook_gets_a_table_as_a_frame_that_its_runs_give_too(partial):
    report = Report(partial[2])
    table = report.table("cfa_02").droplevel([1, 2])
    assert table.loc["CFA"].tolist() == [31.5] * 4
    means = report.runs("cfa_02").pivot_table("error", "row", "column", sort=False)
    assert means.to_numpy().tolist() == table.to_numpy().tolist()
    assert report.table("cfa_05").empty


def test_every_method_has_its_equation_one_click_from_the_front_page(partial):
    _, folder, _ = partial
    assert page(folder / "html/index.html").find("a", href="methods.html")
    methods = page(folder / "html/methods.html")
    assert len(methods("h2")) == len(METHODS) <= len(methods.select("math[display=block]"))


def test_a_notebooks_links_work_from_jupyter_too(partial, monkeypatch):
    """JupyterLab and GitHub spell a heading's anchor differently, so no link has one."""
    root = partial[1].parents[1]
    write_text(root / "notebooks/any.py", "")
    text = markdown_of(execute("cfa", partial[2], root / "notebooks", monkeypatch), True)
    assert not re.search(r"\]\([^)]*#", text)
    assert "(../reports/quick/tables/cfa_02_published.md)" in text
    assert list(broken_links(text, root / "notebooks")) == []


def front(results):
    found = [judge(claim, results) for claim in CLAIMS if results.study.scale.verdicts]
    return front_page(results, found, [], [], {})


def test_a_scale_without_verdicts_points_to_one_that_has_them(tmp_path):
    write_text(tmp_path / "reports/real/README.md", "")
    text = front(with_predictions(tmp_path, ["cfa_05"], scale={"verdicts": False}))
    assert "(../real/README.md)" in text
    assert "holds" not in text


def test_a_verdict_links_to_the_table_with_its_rival(tmp_path):
    grid = {"seeds": [1], "thin": {"cfa_02": {"skip": ["tfa"]}}}
    text = front(with_predictions(tmp_path, ["cfa_02", "cfa_06"], grid))
    assert "[CFA beats Tent](tables/cfa_02.md)" in text
    assert "[CFA beats TFA(-)](tables/cfa_06.md)" in text


@pytest.mark.slow
def test_a_users_text_stays_text_in_a_tiny_study_of_their_own(tmp_path, monkeypatch):
    nasty = r"<script>x</script> $\b{$ | *a* [b](c) & \\"
    methods = [
        "source",
        {"method": "cfa", "label": nasty},
        *({"method": "tent", "settings": {"clip": c}} for c in (1, 2)),
    ]
    mine = {"title": nasty, "model": "tiny_vit_b16", "targets": "mnist5k_c", "methods": methods}
    grid = {"seeds": [1], "corruptions": ["fog"]}
    results = with_predictions(tmp_path, ["own"], grid, comparisons={"mine": mine})
    assert finish(results, monkeypatch).metrics["top1_error"] == {
        "own_mine": {"source": 50, "cfa": 31, "tent (clip 1)": 61, "tent (clip 2)": 61}
    }
    index = page(results.study.layout.report / "html/index.html")
    assert nasty in [cell.text for cell in index("td")]
    assert "stand-in" not in index.text
    assert list(faults(results.study.layout.report)) == []


def test_a_selection_with_no_runs_still_gives_every_output(tmp_path):
    results = with_predictions(tmp_path, ["nhl_figs2"], {"corruptions": ["fog"]})
    report, folder = write_report(results), results.study.layout.report
    assert report.figures == []
    assert "NHL Figure S2. This scale's grid has too few" in (folder / "README.md").read_text(
        "utf-8"
    )
    assert (folder / "errors.csv").read_text() == "method,top1_error\n"
    assert report.metrics["claims"]["not_run"] == len(report.findings)


def test_equal_results_give_equal_bytes(tmp_path):
    results = with_predictions(tmp_path, ["nhl_m4"], {"skip": ["usps", "mnist"]})
    for name in "ab":
        write_figures(results, contests(results, render_tables(results)), tmp_path / name)
    for kind in ("png", "pdf"):
        first, second = ((tmp_path / name / f"headline.{kind}").read_bytes() for name in "ab")
        assert first == second
        assert b"CreationDate" not in first


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    names = [figure.name for figure in FIGURES]
    results = with_predictions(tmp_path_factory.mktemp("study"), names, {"rate_factor": 25})
    save_weights(results.study)
    return results


@pytest.mark.slow
@pytest.mark.parametrize("name", [figure.name for figure in FIGURES])
def test_every_figure_is_drawn_and_names_what_ran(everything, name):
    drawing = draw(everything, name)
    assert any(axes.has_data() for axes in drawing.canvas.axes)
    assert len(drawing.caption.split()) < LONGEST_CAPTION
    assert (
        "MNIST" in drawing.caption
        or "data sets" in drawing.caption
        or "UCI digits" in drawing.caption
    )
    assert not {"ImageNet", "CIFAR", "SVHN"} & set(drawing.caption.replace("-", " ").split())
    if everything.study.catalogue[name].series:
        assert f"{IMAGES} images" in drawing.caption


def test_figure_1_shows_the_rates_that_ran(everything):
    rates = draw(everything, "cfa_fig1").canvas.axes[0]
    assert [tick.get_text() for tick in rates.get_xticklabels()] == ["0.0025", "0.025", "0.25"]
    assert [list(bars.lines[0].get_ydata()) for bars in rates.containers] == [
        [61.5] * 3,
        [31.5] * 3,
    ]


def test_figure_s1_marks_only_the_right_predictions(everything):
    panel = draw(everything, "nhl_figs1").canvas.axes[0]
    outlined = [box.get_facecolor() == (1, 1, 1, 1) for box in panel.patches]
    assert outlined == [digit == 7 for digit in range(10)] * 3  # every prediction is 7


def test_a_curve_averages_seeds_and_places_the_short_last_batch(everything):
    need = everything.study.catalogue["later_fig5"].series["continual", "cfa"]
    seen, errors = curve(everything, need)
    assert seen.tolist() == [32, 96, 160, 196]
    assert errors.tolist() == [1.5, 11.5, 21.5, 31.5]


def test_the_headline_keeps_ttt_beside_the_model_that_it_twins(tmp_path):
    results = with_predictions(tmp_path, ["nhl_m1"])
    (contest,) = contests(results, render_tables(results))
    assert [entry.key for entry in contest.entries] == [
        "source",
        "ttt",
        "norm",
        "tent",
        "dua",
        "nhl",
        "nhl (hebbian_lr 0)",
    ]


@pytest.mark.parametrize(("narrow", "main"), [("nhl_s4", "nhl_m1"), ("nhl_m1", "nhl_s4")])
def test_the_headline_is_the_table_with_the_most_corruptions(tmp_path, narrow, main):
    grid = {"severities": [4, 5], "thin": {narrow: {"corruptions": ["fog"]}}}
    results = with_predictions(tmp_path, ["nhl_m1", "nhl_s4"], grid)
    assert [each.name for each in contests(results, render_tables(results))] == [main]


def test_examples_take_every_class_before_any_twice():
    labels = np.array([0] * 50 + [1] * 2 + [2])
    images = ImageSet(labels, ("a", "b", "c"), None)
    assert labels[one_per_class(images, 3)].tolist() == [0, 1, 2]
    assert labels[one_per_class(images, 6)].tolist() == [0, 0, 0, 1, 1, 2]
    assert sorted(one_per_class(images, 99)) == list(range(53))


def test_the_paper_scale_alone_has_no_stand_ins():
    assert stand_ins(Study.load(ROOT, "paper")) == []
    assert "ImageNet-C" in dict(stand_ins(Study.load(ROOT, "quick")))


def test_reading_a_report_imports_no_network_library():
    code = "import sys, shiftlab.report.reader; sys.exit('torchvision' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_html_without_a_report_names_the_cure(tmp_path):
    with pytest.raises(ShiftlabError, match="dvc repro"):
        write_html(tmp_path)
