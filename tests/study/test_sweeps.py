"""A comparison fit for a paper: an honest choice, gains, calibration and LaTeX."""

import csv
import shutil
import subprocess

import numpy as np
import pytest

import shiftlab
from shiftlab import ShiftlabError
from shiftlab.report.build import write_report
from shiftlab.report.calibration import expected_calibration_error
from shiftlab.report.results import Results
from shiftlab.report.tables import render_tables
from tests import studies

LEANS = [-99.0, 0.0, 99.0]
SWEEP = {"method": "mine", "sweep": {"lean": LEANS}}
LEANING = """
import shiftlab

class Mine(shiftlab.Method):
    class Settings(shiftlab.Method.Settings):
        lean: float = 0

    def step(self, images, labels):
        return self.predict(images).logits + self.constant([self.settings.lean, 0, 0])
"""


def compare(root, **keys):
    comparison = {
        "model": "net",
        "targets": "spoilt",
        "methods": ["source", SWEEP],
        "batch_size": 4,
    }
    studies.edit(root, "comparisons", {"main": comparison | keys})
    (root / "methods/mine.py").write_text(LEANING)
    shutil.rmtree(root / "data/mini/results")  # of methods that DVC's stages would empty
    study = studies.load(root)
    studies.everything(study)
    runs = shiftlab.load_runs(root, arrays=True)
    return study, runs[runs.method != "source"]


def test_the_choice_is_the_best_on_held_out_corruptions_and_alone_is_reported(root):
    study, runs = compare(root)
    trials = runs[runs.held_out]
    reported = runs[~runs.held_out]
    assert set(trials.corruption) == {"speckle_noise", "gaussian_blur", "saturate"}
    errors = trials.groupby("setting.lean").error.mean()
    assert errors.nunique() > 1 and list(errors.index) == LEANS
    assert reported["setting.lean"].tolist() == [errors.idxmin()] * 2
    (table,) = render_tables(Results.load(study))
    assert (
        f"Mine has lean = {errors.idxmin():g}, which of 3 settings had the lowest"
        in table.sheet.key
    )
    assert "held-out corruptions" in table.sheet.key

    studies.edit(
        root,
        "comparisons.main.methods",
        ["source", SWEEP | {"sweep": {"lean": [*LEANS, 31]}}],
    )
    before = studies.entries(root)
    studies.everything(studies.load(root))
    wider = shiftlab.load_runs(root)
    assert (
        len(studies.entries(root).items() - before.items())
        == (wider["setting.lean"] == 31).sum()
        >= 3
    )


@pytest.mark.slow
def test_shuffling_the_reported_labels_leaves_the_choice_alone(root):
    files = sorted(path.relative_to(root / "field") for path in root.glob("field/*/*"))
    studies.edit(root, "datasets.field.test_labels", "labels.csv")
    chosen = set()
    oracles = set()
    for seed in range(4):
        labels = [file.parent.name for file in files]
        labels = np.random.default_rng(seed).permutation(labels) if seed else labels
        rows = (f"{file},{label}\n" for file, label in zip(files, labels, strict=True))
        (root / "labels.csv").write_text("".join(rows))
        study, runs = compare(root, targets="field", choose_on="clean", sensitivity=True)
        lines = render_tables(Results.load(study))[1].markdown.split("\n\n")[2].splitlines()[-3:]
        best = int(runs[~runs.held_out].sort_values("setting.lean").error.argmin())
        assert ["oracle" in line for line in lines] == [n == best for n in range(3)]
        chosen.add(next(n for n, line in enumerate(lines) if "choice" in line))
        oracles.add(best)
    assert len(chosen) == 1 and len(oracles) > 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"choose_on": "spoilt"}, "would tune on test labels"),
        ({"targets": "clean", "choose_on": "photos"}, "would tune on test labels"),
        ({"targets": "field", "choose_on": "twin"}, "the very images"),
        ({"targets": "field"}, "no held-out corruptions"),
        ({"against": "tent"}, "no row is 'tent'"),
        ({"methods": [{"method": "pl", "sweep": {"lrr": [1]}}]}, "Did you mean 'lr'"),
        ({"methods": [{"method": "pl", "label": {"math": r"\input{x}"}}]}, "not a plain formula"),
    ],
)
def test_a_dishonest_or_mistyped_comparison_is_refused(root, keys, message):
    studies.edit(root, "datasets.twin", {"kind": "folder", "test": "field", "crop": 32})
    with pytest.raises(ShiftlabError, match=message):
        compare(root, **keys)


@pytest.mark.slow
@pytest.mark.parametrize(("order", "passes"), [("continual", 1), ("gradual+sorted", 3)])
def test_a_joined_stream_has_columns_gains_calibration_and_figures(root, order, passes):
    label = ["Ours_1 $", {"math": r"\eta < 1"}]
    methods = [
        "source",
        {"method": "pl", "label": label, "sweep": {"lr": [0.3, 1], "clip": [1, 2]}},
    ]
    keys = {"against": "source", "calibration": True, "severities": 2, "batch_size": 5}
    study, runs = compare(root, order=order, methods=methods, **keys)
    report = write_report(Results.load(study))
    (run,) = runs[~runs.held_out].itertuples()
    (table,) = report.tables
    wrong = (run.predictions != run.labels).reshape(2, passes, 24)
    headings, source, ours = (line.split(",") for line in table.files["own_main.csv"].splitlines())
    ours = dict(zip(headings, ours, strict=False))
    source = dict(zip(headings, source, strict=False))
    assert [float(ours[c]) for c in ("snw", "fg")] == pytest.approx(
        100 * wrong.mean((1, 2)), abs=1e-3
    )
    assert float(ours["Gain"]) == pytest.approx(float(source["Mean"]) - run.error, abs=1e-3)
    ece = expected_calibration_error(run.confidences.astype(float), ~wrong.ravel())
    assert float(ours["ECE"]) == pytest.approx(ece, abs=1e-3)
    if passes > 1:
        assert float(ours["At the peak"]) == pytest.approx(100 * wrong[:, 1].mean(), abs=1e-3)
    names = {
        f"own_main_{kind}.{form}"
        for kind in ("stream", "costs", "sweep")
        for form in ("png", "pdf")
    }
    assert names <= {file.name for file in study.layout.report.glob("figures/*")}
    latex = table.files["own_main.tex"]
    assert r"\label{tab:own_main}" in latex and r"\textbf{Main}" in latex
    assert r"Ours\_1 \$ $\eta < 1$" in latex.replace("{\\_}", "\\_").replace("{\\$}", "\\$")
    if shutil.which("pdflatex"):
        command = ["pdflatex", "-halt-on-error", "own_main.tex"]
        subprocess.run(command, cwd=study.layout.report / "tables", check=True, capture_output=True)


def test_a_stream_through_sets_of_two_sizes_shows_each_set_round_and_protocol(root):
    for extra in root.glob("test/*/[67].png"):
        extra.unlink()
    pl = {"method": "pl", "settings": {"lr": 0.01}}
    keys = {"order": "continual", "rounds": 2, "deadline": 1, "forgetting": True}
    study, runs = compare(
        root, targets=["field", "clean"], methods=["source", pl], against="source", **keys
    )
    (run,) = runs.itertuples()
    (table,) = render_tables(Results.load(study))
    source, ours = csv.DictReader(table.files["own_main.csv"].splitlines())
    wrong = 100 * (run.predictions != run.labels).reshape(2, 24 + 18)
    first, second = (study.data.spec(name).label for name in ("field", "photos"))
    expected = {
        first: wrong[:, :24].mean(),
        second: wrong[:, 24:].mean(),
        "Round 2": wrong[1].mean(),
        "Forgetting": run.clean_error - float(source[second]),
    }
    assert {name: float(ours[name]) for name in expected} == pytest.approx(expected, abs=1e-3)
    assert float(ours["Adapted (%)"]) < float(source["Adapted (%)"]) == 100
    assert "18 to 24 images" in table.files["own_main.tex"]


def test_the_calibration_error_worked_by_hand():
    # One bin holds 0.95 and 0.99, one right; another holds 0.5, right.
    found = expected_calibration_error(np.array([0.95, 0.99, 0.5]), np.array([True, False, True]))
    assert found == pytest.approx(100 * (2 / 3 * (0.97 - 0.5) + 1 / 3 * 0.5))


@pytest.mark.slow
def test_one_methods_inner_layers_recompute_no_other_methods_runs(root):
    studies.edit(root, "methods.foa", {"population": 2})
    studies.edit(root, "comparisons.mini.methods", ["source", "cfa", "foa"])
    assert studies.recomputed(root) == {"moments", "foa/snow", "foa/fog", "foa/field"}
