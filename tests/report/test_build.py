"""Whole reports, written from invented run records whose errors follow a known rule."""

import base64
import csv
import json
import subprocess
import sys
from pathlib import Path

import jupytext
import numpy as np
import pytest
from bs4 import BeautifulSoup
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from ruamel.yaml import YAML

from shiftlab.data.images import ImageSet
from shiftlab.errors import ShiftlabError
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.nets.architectures import build
from shiftlab.papers import ITEMS
from shiftlab.papers.declare import Figure
from shiftlab.report.build import write_report
from shiftlab.report.figures import DRAWINGS, write_figures
from shiftlab.report.figures.examples import one_per_class
from shiftlab.report.figures.later import curve
from shiftlab.report.headline import contests
from shiftlab.report.html import write_html
from shiftlab.report.readme import stand_ins
from shiftlab.report.results import Results
from shiftlab.store import table
from shiftlab.study.study import Study

ROOT = Path(__file__).resolve().parents[2]
ERRORS = {"source": 50.0, "cfa": 30.0, "tent": 60.0}
IMAGES = 100
FIGURES = [item for item in ITEMS if isinstance(item, Figure)]


def invent(folder, tables, grid=(), error=None, **params):
    """A study in `folder`, with a record for each of its runs."""
    values = YAML(typ="safe").load(ROOT / "params.yaml") | params
    quick = values["scales"]["quick"]
    quick["tables"] = tables
    small = {"thin": {}, "images": IMAGES, "corruptions": ["gaussian_noise", "fog"]}
    quick["grid"] |= small | {"seeds": [1, 2], "rate_factor": 25} | dict(grid)
    YAML(typ="safe").dump(values, folder / "params.yaml")
    study = Study.load(folder)
    runs = study.runs_of(study.items)
    for method in {run.method for run in runs}:
        rows = [record(run, error) for run in runs if run.method == method]
        table.write(study.layout.results(method), rows, table.RESULTS)
        table.write(study.layout.costs(method), rows, table.COSTS)
    return Results.load(study)


def record(run, error):
    stream = run.stream
    images = IMAGES * max(len(stream.corruptions), 1)
    batches = -(-images // stream.batch_size)
    missed = error(run) if error else ERRORS.get(run.method, 40.0) + run.seed
    return {
        "id": run.id,
        "model": run.model,
        "data": stream.data,
        "corruption": "+".join(stream.corruptions),
        "severity": stream.severity or 0,
        "order": stream.order,
        "rounds": stream.rounds,
        "batch_size": stream.batch_size,
        "method": run.method,
        "settings": run.settings_json,
        "seed": run.seed,
        "images": images,
        "error": missed,
        "status": "collapsed" if run.method == "tent" and run.seed == 1 else "ok",
        "diagnostics": '{"stepped": 1.0}',
        "precision": "fp32",
        "curve": [10.0 * (batch % 10) + run.seed for batch in range(batches)],
        "predictions": [7] * images,
        "labels": [0 if image % IMAGES < missed else 7 for image in range(images)],
        "first_layer": [],
        "seconds": 1.0 + len(run.method),
        "memory_mb": 5.0,
        "hardware": "a CPU",
    }


def draw(results, name):
    return DRAWINGS[name](results, results.study.catalogue[name])


def execute(group, folder, monkeypatch):
    """Run a report notebook's cells in this process, and save it with their outputs."""
    monkeypatch.chdir(folder)
    notebook, shell = (
        jupytext.read(ROOT / f"notebooks/report_{group}.py"),
        InteractiveShell.instance(),
    )
    for cell in notebook.cells:
        if cell.cell_type == "code":
            with capture_output() as captured:
                shell.run_cell(cell.source).raise_error()
            cell["outputs"] = [{"data": output.data} for output in captured.outputs]
    InteractiveShell.clear_instance()
    path = folder / f"reports/quick/notebooks/report/{group}.ipynb"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(notebook, default=lambda png: base64.b64encode(png).decode()))


def page(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


def test_a_report_has_its_metrics_verdicts_and_working_links(tmp_path, monkeypatch):
    results = invent(tmp_path, ["cfa_02", "cfa_fig5"])
    folder = results.study.layout.report
    (folder / "tables").mkdir(parents=True)
    (folder / "tables/cfa_01.md").write_text("from an earlier selection")
    report = write_report(results)
    assert not (folder / "tables/cfa_01.md").exists()

    metrics = json.loads((folder / "metrics.json").read_text())
    errors = metrics["top1_error"]["cfa_02"]
    assert (errors["source"], errors["cfa"], errors["tent"], len(errors)) == (50, 31.5, 61.5, 9)
    rows = list(csv.reader((folder / "errors.csv").read_text().splitlines()))
    assert rows[:2] == [["method", "top1_error"], ["cfa_02: source", "50.0"]]
    verdicts = {finding.claim.name: finding.verdict for finding in report.findings}
    assert verdicts["cfa_beats_tent"] == "holds"
    assert verdicts["cfa_both_terms"] == "holds"  # its runs are among Table 2's
    assert verdicts["nhl_beats_tent"] == "not run"
    assert metrics["claims"]["holds"] == list(verdicts.values()).count("holds")
    readme = " ".join((folder / "README.md").read_text(encoding="utf-8").split())
    assert "stand-ins" in readme
    assert "[CFA beats Tent](tables/cfa_02.md) | **holds** | +30.00 |" in readme
    assert "| Tent | 18 | 9 | 0 | 0 |" in readme  # (3 × 2 corruptions + 3 targets) × 2 seeds
    assert "ImageNet" not in " ".join(figure.caption for figure in report.figures)

    execute("cfa", tmp_path, monkeypatch)
    write_html(folder)
    stages = {"download", "finetune", "source_stats", "figures"}
    stages |= {f"adapt_{method}" for method in errors}
    for path in (folder / "html").glob("*.html"):
        assert not page(path).find("script")
        assert str(tmp_path) not in path.read_text(encoding="utf-8")
        for tag in page(path).select("[href], [src]"):
            target = (path.parent / (tag.get("href") or tag["src"])).resolve()
            assert target.is_file() or target.stem in stages, (path.name, str(tag))
    notebook = page(folder / "html/report_cfa.html")
    assert [image["src"] for image in notebook("img")] == ["../figures/cfa_5.png"]
    assert "31.5" in notebook.text
    assert "Not run, because this scale does not select" in notebook.text


def test_a_users_text_stays_text_in_a_tiny_study_of_their_own(tmp_path):
    nasty = r"<script>x</script> $\b{$ | *a* [b](c) & \\"
    methods = [
        "source",
        {"method": "cfa", "label": nasty},
        *({"method": "tent", "settings": {"clip": c}} for c in (1, 2)),
    ]
    mine = {"title": nasty, "model": "tiny_vit_b16", "targets": "mnist5k_c", "methods": methods}
    grid = {"seeds": [1], "corruptions": ["fog"]}
    results = invent(tmp_path, ["own"], grid, comparisons={"mine": mine})
    report = write_report(results)
    write_html(results.study.layout.report)
    assert report.metrics["top1_error"] == {
        "own_mine": {"source": 50, "cfa": 31, "tent (clip 1)": 61, "tent (clip 2)": 61}
    }
    index = page(results.study.layout.report / "html/index.html")
    assert nasty in [cell.text for cell in index("td")]
    assert not index.find("script")
    assert "stand-in" not in index.text


def test_a_selection_with_no_runs_still_gives_every_output(tmp_path):
    results = invent(tmp_path, ["nhl_figs2"], {"corruptions": ["fog"]})
    report, folder = write_report(results), results.study.layout.report
    assert [figure.caption[:8] for figure in report.figures] == ["Not run:"] * 2
    assert (folder / "errors.csv").read_text() == "method,top1_error\n"
    assert report.metrics["claims"]["not_run"] == len(report.findings)
    assert (folder / "figures/nhl_s2.pdf").is_file()


def test_equal_results_give_equal_bytes(tmp_path):
    results = invent(tmp_path, ["cfa_06"])
    for name in "ab":
        write_figures(results, tmp_path / name)
    for kind in ("png", "pdf"):
        first, second = ((tmp_path / name / f"headline.{kind}").read_bytes() for name in "ab")
        assert first == second
        assert b"CreationDate" not in first


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    results = invent(tmp_path_factory.mktemp("study"), [figure.name for figure in FIGURES])
    name = results.study.bind("resnet26")
    spec = results.study.models.spec(name)
    card = spec.model_dump(mode="json") | {"classes": 10}
    network = build(spec.architecture, 10, **spec.options)
    Classifier(network, card).save(results.study.layout.weights(name))
    return results


@pytest.mark.parametrize("name", [figure.name for figure in FIGURES])
def test_every_figure_is_drawn_and_names_what_ran(everything, name):
    drawing = draw(everything, name)
    assert any(axes.has_data() for axes in drawing.canvas.axes)
    assert "MNIST" in drawing.caption or "UCI digits" in drawing.caption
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
    (contest,) = contests(invent(tmp_path, ["nhl_m1"]))
    assert [entry.key for entry in contest.entries] == [
        "source",
        "ttt",
        "norm",
        "tent",
        "dua",
        "nhl",
        "nhl (hebbian_lr 0)",
    ]


def test_examples_take_every_class_before_any_twice():
    labels = np.array([0] * 50 + [1] * 2 + [2])
    images = ImageSet(labels, ("a", "b", "c"), None)
    assert labels[one_per_class(images, 3)].tolist() == [0, 1, 2]
    assert labels[one_per_class(images, 6)].tolist() == [0, 0, 0, 1, 1, 2]
    assert sorted(one_per_class(images, 99)) == list(range(53))


def test_the_paper_scale_alone_has_no_stand_ins():
    assert stand_ins(Study.load(ROOT, "paper")) == []
    assert "ImageNet-C" in dict(stand_ins(Study.load(ROOT, "quick")))


def test_reading_a_report_needs_no_torch():
    code = "import sys, shiftlab.report.html; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_html_without_a_report_names_the_cure(tmp_path):
    with pytest.raises(ShiftlabError, match="dvc repro"):
        write_html(tmp_path)
