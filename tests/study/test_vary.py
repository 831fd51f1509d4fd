"""`vary`, its two new keys, and the handles that Python gets on a study."""

import shutil
from collections import Counter

import numpy as np
import pytest
import torch

import shiftlab
from shiftlab.data.images import ImageSet
from shiftlab.errors import ShiftlabError
from shiftlab.report.figures import DRAWINGS
from shiftlab.report.results import Results
from shiftlab.report.tables import render_tables
from tests import studies

BASE = {"model": "net", "targets": ["mnist5k_c"], "methods": ["source", "neo", "cfa"]}


def declared(tmp_path, **keys):
    values = studies.params(comparisons={"mini": {k: v for k, v in (BASE | keys).items() if v}})
    study = studies.load(tmp_path, values)
    return study, study.catalogue["own_mini"]


@pytest.mark.parametrize(
    ("vary", "others", "value_of"),
    [
        ({"batch_size": [4, 16]}, {}, lambda run: run.stream.batch_size),
        ({"severity": [1, 3]}, {}, lambda run: run.stream.severity),
        ({"images": [32, 64]}, {}, lambda run: run.stream.images),
        ({"concentration": [0.1, 1]}, {"order": "dirichlet"}, lambda run: run.stream.concentration),
        ({"model": ["net", "tiny_vit_b16"]}, {"model": None}, lambda run: run.model),
        ({"imbalance": [1, 10]}, {}, lambda run: run.stream.imbalance),
        ({"stats_images": [16, 64]}, {}, lambda run: run.stats_images),
        ({"moments": [1, 5]}, {}, lambda run: run.settings["moments"]),
    ],
)
def test_each_value_has_a_column_of_its_own_runs(tmp_path, vary, others, value_of):
    study, table = declared(tmp_path, vary=vary, **others)
    ((key, values),) = vary.items()
    _, neo, cfa = ([study.runs(table.need(row, c)) for c in table.columns] for row in table.rows)
    assert [{value_of(run) for run in runs} for runs in cfa] == [{value} for value in values]
    assert (neo[0] == neo[1]) == (key in ("stats_images", "moments"))  # which NEO does not read
    assert [item.name for item in study.items] == ["own_mini", "own_mini_curve"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"vary": {"batch_size": [4], "images": [8]}}, "takes one key"),
        ({"vary": {"batchsize": [4]}}, "Did you mean 'batch_size'"),
        ({"vary": {"batch_size": [0]}}, r"mini\.vary\.batch_size: should be greater"),
        ({"vary": {"batch_size": [4, 4]}}, "listed twice"),
        ({"vary": {"batch_size": [4]}, "batch_size": 8}, "says it twice"),
        ({"vary": {"lr": [-1]}}, r"mini\.vary\.lr: should be greater"),
        ({"vary": {"concentration": [1]}}, "set `order` to dirichlet"),
        ({"vary": {"model": ["nett"]}, "model": None}, "Did you mean 'net'"),
        ({"vary": {"images": [5000]}}, "asks for 5000"),
        ({"vary": {"severity": [1]}, "targets": ["clean"]}, "no severities"),
        ({"stats_images": 10**6}, "has 3000 training images"),
        ({"imbalance": 0.1}, "greater than or equal to 1"),
        ({"model": None}, "`model` is required"),
    ],
)
def test_a_slip_is_named(tmp_path, keys, message):
    with pytest.raises(ShiftlabError, match=message):
        declared(tmp_path, **keys)


def test_a_long_tail_has_the_ratio_that_was_asked_for():
    images = ImageSet(np.arange(300) % 3, tuple("abc"), None)
    assert sorted(Counter(images.long_tailed(25).labels).values()) == [4, 20, 100]
    with pytest.raises(ShiftlabError, match="rarest class no image"):
        images.long_tailed(1000)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = tmp_path_factory.mktemp("varied")
    shared = BASE | {"corruptions": ["snow"], "batch_size": 16}
    comparisons = {
        "mini": shared
        | {"seeds": [1, 2], "against": "source", "vary": {"stats_images": [16, 256]}},
        "tail": shared | {"imbalance": 10, "methods": ["cfa"], "deadline": 1},
    }
    studies.everything(studies.load(root, studies.params(comparisons=comparisons)))
    return root


def test_the_table_the_curve_and_the_labelled_runs_agree(finished):
    results = Results.load(studies.load(finished))
    table = render_tables(results)[0]
    assert table.sheet.columns[:3] == [
        "stats_images 16",
        "stats_images 256",
        "Gain, stats_images 16",
    ]
    cells = [[cell.mean for cell in cells] for _, cells in table.filled.rows]
    assert cells[2][0] != cells[2][1]
    assert cells[2][2:5:2] == pytest.approx([cells[0][n] - cells[2][n] for n in (0, 1)])
    errors = np.array([row[:2] for row in cells])

    runs = shiftlab.load_runs(finished, table="mini")
    pivot = runs.pivot_table("error", "row", "column", sort=False)
    assert list(pivot.index) == ["Source", "NEO", "CFA"]
    assert pivot.to_numpy() == pytest.approx(errors)

    figure = results.study.catalogue["own_mini_curve"]
    (axes,) = DRAWINGS[figure.drawing](results, figure).canvas.axes
    assert np.array([line.get_ydata() for line in axes.lines]) == pytest.approx(errors)
    assert len(axes.collections) == 3  # the bands
    with pytest.raises(ShiftlabError, match="no table 'mino'"):
        shiftlab.load_runs(finished, table="mino")


def test_a_new_value_computes_only_its_own_runs(finished, tmp_path):
    root = shutil.copytree(finished, tmp_path / "copy")
    before = studies.entries(root)
    studies.edit(root, "comparisons.mini.vary", {"stats_images": [16, 64, 256]})
    assert studies.recomputed(root) == {"moments", "cfa/snow"}
    assert len(studies.entries(root)) == len(before) + 1 + 2  # a moment file, and two seeds


def errors_of(adapted, batches):
    wrong = [adapted(images).argmax(1) != labels for images, labels in batches]
    return [100 * each.float().mean().item() for each in wrong]


def test_the_handles_give_a_runs_own_model_statistics_and_stream(finished):
    before = studies.outputs(finished)
    runs = shiftlab.load_runs(finished, arrays=True, table="mini")
    run = runs.query("method == 'cfa' and seed == 2 and stats_images == 16").iloc[0]
    study = shiftlab.open_study(finished)
    stats = study.stats("net", images=16)
    assert (stats.images, study.stats("NET").images) == (16, 256)

    by_name = study.batches("net", "mnist5k_c", "snow", seed=2, images=128, batch_size=16)
    for batches in (by_name, study.batches_of(run.name)):
        adapted = shiftlab.adapt(study.model("net"), "cfa", stats=stats, lr=run["setting.lr"])
        assert errors_of(adapted, batches) == pytest.approx(list(run.curve))
    torch.testing.assert_close(
        study.replay(run.name).model.state_dict(), adapted.model.state_dict()
    )
    assert studies.outputs(finished) == before


def test_a_replay_keeps_to_its_long_tail_and_its_deadline(finished):
    run = next(shiftlab.load_runs(finished, arrays=True, table="tail").itertuples())
    study = shiftlab.open_study(finished)
    labels = torch.cat([labels for _, labels in study.batches_of(run.Index)])
    assert sorted(labels.tolist()) == sorted(run.labels)
    assert labels.bincount().max() > 4 * labels.bincount().min()
    assert run.served < 100
    assert study.replay(run.Index)._sizes["stepped"] == round(run.served / 100 * len(run.curve))


def test_a_wrong_name_gets_a_message(finished):
    study = shiftlab.open_study(finished)
    with pytest.raises(ShiftlabError, match="Did you mean 'net'"):
        study.model("nett")
    with pytest.raises(ShiftlabError, match="Give one `corruption`"):
        study.batches("net", "mnist5k_c")
    with pytest.raises(ShiftlabError, match="index of load_runs"):
        study.replay("abc")
