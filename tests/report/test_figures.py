"""Figures of invented runs: what they show, and when they are drawn again."""

import numpy as np
import pytest

from shiftlab.data.images import ImageSet
from shiftlab.papers import ITEMS
from shiftlab.papers.declare import Figure
from shiftlab.report import figures
from shiftlab.report.figures.examples import one_per_class
from shiftlab.report.figures.lines import along_the_stream
from shiftlab.report.headline import contests
from shiftlab.report.pictures import write_figures
from shiftlab.report.tables import render_tables
from tests.report.made_up import IMAGES, save_weights, with_predictions
from tests.report.site import LONGEST_CAPTION

FIGURES = [item.name for item in ITEMS if isinstance(item, Figure)]


def draw(results, name):
    return figures.draw(results, results.study.catalogue[name])


def main_contests(results):
    return contests(results.study, [table.filled for table in render_tables(results)])


def write(results):
    """Write the figures, and return the bytes of each file by its name."""
    folder = results.study.layout.report / "figures"
    write_figures(results, main_contests(results), folder)
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    results = with_predictions(tmp_path_factory.mktemp("study"), FIGURES, {"rate_factor": 25})
    save_weights(results.study)
    return results


def test_equal_results_give_equal_bytes(tmp_path):
    grid = {"skip": ["usps", "mnist"]}
    first, second = (write(with_predictions(tmp_path / name, ["nhl_m4"], grid)) for name in "ab")
    assert first.keys() == {"headline.png", "headline.pdf"}
    assert first == second
    assert not any(b"CreationDate" in content for content in first.values())


def test_only_a_figure_whose_runs_have_changed_is_drawn_again(tmp_path, monkeypatch):
    drawn = []

    def draw_and_note(results, figure, contests, draw=figures.draw):
        drawn.append(figure.name)
        return draw(results, figure, contests)

    def write_with(error_at_batch_32):
        def change(run):
            return {"error": error_at_batch_32} if run.stream.batch_size == 32 else {}

        drawn.clear()
        return write(with_predictions(tmp_path, ["cfa_05", "cfa_fig1"], change=change))

    monkeypatch.setattr(figures, "draw", draw_and_note)
    before = write_with(10)
    assert drawn == ["headline", "cfa_fig1"]
    after = write_with(20)
    assert drawn == ["cfa_fig1"]
    assert {name for name in after if after[name] != before[name]} == {"cfa_1.png", "cfa_1.pdf"}
    assert write_with(10) == before
    assert drawn == []


@pytest.mark.slow
@pytest.mark.parametrize("name", FIGURES)
def test_every_figure_is_drawn_and_names_what_ran(everything, name):
    canvas, caption = draw(everything, name)
    assert any(axes.has_data() for axes in canvas.axes)
    assert len(caption.split()) < LONGEST_CAPTION
    assert any(data in caption for data in ("MNIST", "data sets", "UCI digits"))
    assert not {"ImageNet", "CIFAR", "SVHN"} & set(caption.replace("-", " ").split())
    if everything.study.catalogue[name].series:
        assert f"{IMAGES} images" in caption


def test_figure_1_shows_the_rates_that_ran(everything):
    rates = draw(everything, "cfa_fig1").canvas.axes[0]
    ticks = {tick.get_position()[0]: tick.get_text() for tick in rates.get_xticklabels()}
    assert [ticks[place] for place in sorted(ticks)] == ["0.0025", "0.025", "0.25"]
    tent, cfa = rates.lines
    assert list(tent.get_ydata()) == [61.5] * 3
    assert list(cfa.get_ydata()) == [31.5] * 3


def test_figure_s1_marks_only_the_right_predictions(everything):
    panel = draw(everything, "nhl_figs1").canvas.axes[0]
    outlined = [box.get_facecolor() == (1, 1, 1, 1) for box in panel.patches]
    assert outlined == [digit == 7 for digit in range(10)] * 3  # every prediction is 7


def test_a_curve_averages_seeds_and_places_the_short_last_batch(everything):
    need = everything.study.catalogue["later_fig5"].series["continual", "cfa"]
    curve = along_the_stream(everything, need)
    assert curve.x == [32, 96, 160, 196]
    # The seeds miss the first 31 and 32 images of each pass of 100, and a batch has 64.
    misses = [31.5, 28, 3.5, 0]
    assert curve.y == pytest.approx([100 * count / 64 for count in misses])


def test_the_headline_keeps_ttt_beside_the_model_that_it_twins(tmp_path):
    (contest,) = main_contests(with_predictions(tmp_path, ["nhl_m1"]))
    methods = [each.key for each in contest.contestants]
    assert methods == ["source", "ttt", "norm", "tent", "dua", "nhl", "nhl (hebbian_lr 0)"]


@pytest.mark.parametrize(("narrow", "main"), [("nhl_s4", "nhl_m1"), ("nhl_m1", "nhl_s4")])
def test_the_headline_is_the_table_with_the_most_corruptions(tmp_path, narrow, main):
    grid = {"severities": [4, 5], "thin": {narrow: {"corruptions": ["fog"]}}}
    results = with_predictions(tmp_path, ["nhl_m1", "nhl_s4"], grid)
    assert [contest.name for contest in main_contests(results)] == [main]


def test_examples_take_every_class_before_any_twice():
    labels = np.array([0] * 50 + [1] * 2 + [2])
    images = ImageSet(labels, ("a", "b", "c"), None)
    assert labels[one_per_class(images, 3)].tolist() == [0, 1, 2]
    assert labels[one_per_class(images, 6)].tolist() == [0, 0, 0, 1, 1, 2]
    assert sorted(one_per_class(images, 99)) == list(range(53))
