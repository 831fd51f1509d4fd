"""A comparison's further columns and figures, against values worked by hand."""

import csv
import io

import numpy as np
import pytest

from shiftlab.methods import METHODS
from shiftlab.report import style
from shiftlab.report.figures import draw
from shiftlab.report.tables import render_tables
from tests.report.made_up import IMAGES, with_predictions

KEYS = {"against": ["source", "tent"], "calibration": True, "by_class": True, "costs": True}
PROTOCOLS = {"order": "continual", "rounds": 3, "forgetting": True, "deadline": 2}


def record(run):
    """Of 100 images, 20 are of class 0. Source misses 10 of each class, and Tent 10 more of class
    1 in each round. CFA and ROID miss 5 of class 1."""
    labels = np.repeat([0, 1], [20, 80])
    rounds = []
    for turn in range(3):
        predictions = labels.copy()
        if run.method in ("source", "tent"):
            predictions[:10] = 1
        misses_of_class_1 = {"source": 10, "tent": 10 + 10 * turn}.get(run.method, 5)
        predictions[20 : 20 + misses_of_class_1] = 0
        rounds.append(predictions)
    return {
        "predictions": np.concatenate(rounds),
        "labels": np.tile(labels, 3),
        "error": 100 * np.mean(rounds != labels),
        "status": "ok",
        "clean_error": 9.0,
        "forgetting": -1.5,
        "served": 50.0,
        "forwards": 2.0,
        "backwards": 1.0,
        "flops": 3e9,
    }


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    methods = ["source", "tent", "cfa", "roid"]
    mine = {"model": "vit_b16", "targets": "imagenet_c", "methods": methods} | KEYS | PROTOCOLS
    grid = {"corruptions": ["fog"], "images": IMAGES}
    return with_predictions(
        tmp_path_factory.mktemp("own"), ["own"], grid, record, comparisons={"x": mine}
    )


@pytest.fixture(scope="module")
def rows(results):
    (table,) = render_tables(results)
    return {row["Method"]: row for row in csv.DictReader(io.StringIO(table.files["own_x.csv"]))}


def panels(results, kind):
    return draw(results, results.study.catalogue[f"own_x_{kind}"]).canvas.axes


def test_classes_count_alike_whatever_their_sizes(results, rows):
    source = rows["Source"]
    errors = [float(source[name]) for name in ("fg", "Mean over classes", "Worst class")]
    assert errors == [20, (50 + 12.5) / 2, 50]
    (axes,) = panels(results, "classes")
    assert [mark.get_xdata().item() for mark in axes.lines] == [31.25, 37.5, 3.125, 3.125]


def test_each_rivals_gain_has_its_bounds_as_numbers_and_in_the_figure(results, rows):
    cfa = rows["CFA"]
    figure = panels(results, "gains")
    for rival, gain, axes in zip(["Source", "Tent"], [15, 25], figure, strict=True):
        low, mean, high = (float(cfa[f"Gain over {rival}{end}"]) for end in (" low", "", " high"))
        assert low < mean == gain < high
        whisker = axes.containers[1].lines[2][0].get_segments()[0]
        assert whisker[:, 0] == pytest.approx([low, high], abs=1e-3)


def test_a_prior_corrections_confidence_is_never_compared(results, rows):
    assert float(rows["CFA"]["ECE"]) == 20  # it is 75 % sure, and right 95 times in 100
    assert rows["ROID"]["ECE"] == ""
    assert "ECE: left out" in rows["ROID"]["notes"]
    assert "prior correction" in render_tables(results)[0].sheet.key
    (axes,) = panels(results, "calibration")
    points = {line.get_label(): np.asarray(line.get_data()).T.tolist() for line in axes.lines}
    assert points["CFA"] == [[75, 95]]
    assert "ROID" not in points


def test_rounds_forgetting_and_costs(results, rows):
    (axes,) = panels(results, "rounds")
    errors = {line.get_label(): line.get_ydata() for line in axes.lines}
    assert errors["Tent"] == pytest.approx([20, 30, 40])
    names = ["Round 3", "Forgetting", "Adapted (%)", "Forward passes", "GFLOPs"]
    assert [float(rows["Tent"][name]) for name in names] == [40, -1.5, 50, 2, 3]


def test_the_table_for_a_paper_has_the_analyses_without_the_corruptions(results):
    (table,) = render_tables(results)
    assert "& fg &" in table.files["own_x.tex"]
    means = table.files["own_x_means.tex"]
    assert "& fg &" not in means
    assert "Forgetting" in means
    assert r"\label{tab:own_x_means}" in means


def test_each_method_has_a_colour_of_its_own():
    own = ["mine", "mine_too", "ablated"]
    colours = [style.colour(name, own) for name in (*METHODS, *own)]
    assert len(set(colours)) == len(colours)
