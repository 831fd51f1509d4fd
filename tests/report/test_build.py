"""Whole reports, written from invented run records whose errors follow a known rule."""

import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

from shiftlab.errors import ShiftlabError
from shiftlab.methods import METHODS
from shiftlab.papers import CLAIMS
from shiftlab.report.build import Written, write_report
from shiftlab.report.front import front_page
from shiftlab.report.html import write_html
from shiftlab.report.markup import write_text
from shiftlab.report.reader import Report
from shiftlab.report.results import Results
from shiftlab.report.setup import stand_ins
from shiftlab.report.verdicts import judge
from shiftlab.study.study import Study
from tests.report.made_up import ROOT, save_weights, with_predictions
from tests.report.site import broken_links, execute, faults, finish, markdown_of, page


def test_the_committed_report_has_short_captions_and_no_broken_link():
    assert faults(ROOT / "reports/real") == []


@pytest.mark.slow
def test_a_report_of_everything_has_short_captions_and_no_broken_link(tmp_path, monkeypatch):
    scale = {"see_also": {"Notes": "../../notes.md"}, "keep_results": True}
    results = with_predictions(
        tmp_path, ["cfa", "nhl", "later"], {"severities": [3, 5, 6]}, scale=scale
    )
    (tmp_path / "notes.md").touch()
    save_weights(results.study)
    report = finish(results, monkeypatch, "cfa", "nhl", "later")
    folder = results.study.layout.report
    assert len(report.tables) == 18 + 11 + 4
    assert len(report.figures) == 1 + 6 + 2 + 6
    assert faults(folder) == []
    (folder / "figures/cfa_1.png").unlink()
    assert any("cfa_1.png" in fault for fault in faults(folder))

    # A fresh clone has neither the images nor the weights, and keeps the figures that show them.
    shutil.rmtree(tmp_path / "data")
    shutil.rmtree(results.study.layout.store, ignore_errors=True)
    again = write_report(results)
    assert again.figures == report.figures


class Finished(NamedTuple):
    report: Written
    folder: Path
    results: Results


@pytest.fixture(scope="module")
def partial(tmp_path_factory):
    """A report of one table, without the sketches."""
    reasons = {"cfa_fig5": "No sketch stands in.", "cfa": "It has yet to run."}
    grid = {"skip": ["imagenet_sketch", "cifar100_c", "pl"]}
    root = tmp_path_factory.mktemp("study")
    results = with_predictions(root, ["cfa_02"], grid, scale={"left_out": reasons})
    write_text(results.study.layout.report / "tables/cfa_01.md", "from an earlier selection")
    with pytest.MonkeyPatch.context() as monkeypatch:
        report = finish(results, monkeypatch, "cfa")
    return Finished(report, results.study.layout.report, results)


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
    folder = partial.folder
    assert faults(folder) == []
    notebook = page(folder / "html/report_cfa.html")
    assert "31.5" in [cell.text for cell in notebook("td")]
    assert "CFA Figure 5. No sketch stands in." in notebook.text
    assert "CFA Table 5. It has yet to run." in notebook.text
    assert "sns.heatmap" in notebook.text
    assert notebook.find("math")
    assert not re.search(r"\\[a-z]", notebook.text)
    assert all(str(folder) not in path.read_text("utf-8") for path in folder.glob("html/*.html"))


def test_a_notebook_gets_a_table_as_a_frame_that_its_runs_give_too(partial):
    report = Report(partial.results)
    table = report.table("cfa_02").droplevel([1, 2])
    assert table.loc["CFA"].tolist() == [31.5] * 4
    means = report.runs("cfa_02").pivot_table("error", "row", "column", sort=False)
    assert means.to_numpy().tolist() == table.to_numpy().tolist()
    assert report.table("cfa_05").empty


def test_a_notebook_shows_a_table_as_its_reader_has_changed_it(partial):
    report = Report(partial.results)
    table = report.table("cfa_02")
    InteractiveShell.instance()
    with capture_output() as captured:
        report.show(table.sort_values(table.columns[0]).head(1) * 2)
    InteractiveShell.clear_instance()
    (output,) = captured.outputs
    rows = [line for line in output.data["text/markdown"].splitlines() if "63.0" in line]
    assert [row.split("|")[1].strip() for row in rows] == ["CFA"]


def test_every_method_has_its_equation_one_click_from_the_front_page(partial):
    folder = partial.folder
    assert page(folder / "html/index.html").find("a", href="methods.html")
    methods = page(folder / "html/methods.html")
    assert len(methods("h2")) == len(METHODS) <= len(methods.select("math[display=block]"))


def test_a_notebooks_links_work_from_jupyter_too(partial, monkeypatch):
    """JupyterLab and GitHub spell a heading's anchor differently, so no link has one."""
    root = partial.results.study.layout.root
    write_text(root / "notebooks/any.py", "")
    text = markdown_of(execute("cfa", partial.results, root / "notebooks", monkeypatch))
    assert not re.search(r"\]\([^)]*#", text)
    assert "(../reports/quick/tables/cfa_02_published.md)" in text
    assert list(broken_links(text, root / "notebooks")) == []


def front(results):
    findings = [judge(claim, results) for claim in CLAIMS if results.study.scale.verdicts]
    return front_page(results, tables=[], figures=[], findings=findings, undrawn={})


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
    assert faults(results.study.layout.report) == []


def test_a_selection_with_no_runs_still_gives_every_output(tmp_path):
    results = with_predictions(tmp_path, ["nhl_figs2"], {"corruptions": ["fog"]})
    report = write_report(results)
    folder = results.study.layout.report
    assert report.figures == []
    readme = (folder / "README.md").read_text("utf-8")
    assert "NHL Figure S2. This scale's grid has too few" in readme
    assert (folder / "errors.csv").read_text() == "method,top1_error\n"
    assert report.metrics["claims"]["not_run"] == len(report.findings)


def test_the_paper_scale_alone_has_no_stand_ins():
    assert stand_ins(Study.load(ROOT, "paper")) == []
    assert "ImageNet-C" in dict(stand_ins(Study.load(ROOT, "quick")))


@pytest.mark.parametrize("library", ["torch", "matplotlib"])
def test_reading_a_report_imports_no_library_for_networks_or_drawing(library):
    code = f"import sys, shiftlab.report.reader; sys.exit({library!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_html_without_a_report_names_the_cure(tmp_path):
    with pytest.raises(ShiftlabError, match="dvc repro"):
        write_html(tmp_path)
