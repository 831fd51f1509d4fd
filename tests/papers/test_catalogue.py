"""The declarations, against run counts worked out by hand from the two papers."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from shiftlab.papers import benchmark, cfa, later, nhl
from shiftlab.papers.table import Table
from shiftlab.study.params import Params
from shiftlab.study.study import Study
from shiftlab.study.yaml_file import read_yaml

ROOT = Path(__file__).resolve().parents[2]
NORM_RUNS = 2 * (15 + 1) * 3  # our row on two ResNets, under corruption and on sketches
CFA_RUNS = [
    1440,
    1200,
    1344 + NORM_RUNS,
    750,
    645,
    360,
    80,
    12,
    0,
    735,
    735,
    1125,
    180,
    540,
    540,
    750,
    540,
    630,
]
CFA_NEW = [1440, 1020, 1142 + NORM_RUNS, 645, 495, 315, 73, 12, 0, 0, 0, 0, 0, 0, 0, 0, 537, 0]
NHL_RUNS_A_SEED = {"s1": 0, "s2": 4, "s3": 90, "s4": 1080, "s5": 360, "s6": 420}
NHL_RUNS_A_SEED |= {"m1": 270, "m2": 90, "m3": 105, "m4": 15, "m5": 105}


def study(scale, **changes):
    return Study.of(Params.parse(read_yaml(ROOT / "params.yaml") | changes), ROOT, scale)


@pytest.fixture(scope="module")
def paper():
    return study("paper")


def test_every_table_and_figure_of_both_papers_is_declared_selected_and_in_the_manual(paper):
    printed = [f"cfa_{number:02}" for number in range(1, 19)]
    printed += [f"cfa_fig{number}" for number in range(1, 7)]
    printed += [f"nhl_s{number}" for number in range(1, 7)] + ["nhl_figs1", "nhl_figs2"]
    printed += [f"nhl_m{number}" for number in range(1, 6)]
    for scale in (paper, study("quick")):
        selected = [item.name for item in scale.items if item.group in ("cfa", "nhl")]
        assert sorted(selected) == sorted(printed)
    manual = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert [name for name in paper.catalogue if f"`{name}`" not in manual] == []


def test_each_cfa_table_has_its_runs_and_shares_the_rest(paper):
    seen = set()
    counts = []
    new = []
    for table in cfa.TABLES:
        runs = set(paper.only([table]).all_runs())
        counts.append(len(runs))
        new.append(len(runs - seen))
        seen |= runs
    assert (counts, new) == (CFA_RUNS, CFA_NEW)


def test_the_cfa_paper_takes_5679_runs_figures_included(paper):
    runs = paper.only(item for item in paper.items if item.group == "cfa").all_runs()
    assert len(runs) == 5679 + NORM_RUNS
    assert Counter(run.stream.data for run in runs) == {
        **{
            "imagenet_c": 4735 + 90,
            "imagenet_noise": 30,
            "imagenet_sketch": 102 + 6,
            "imagenet": 12,
        },
        **{"cifar10_c": 375, "cifar100_c": 375, "mnist": 25, "mnist_m": 25},
    }


def test_each_nhl_table_has_its_runs(paper):
    counts = {
        table.name.removeprefix("nhl_"): sum(
            run.seed <= 1 for run in paper.only([table]).all_runs()
        )
        for table in nhl.TABLES
    }
    assert counts == NHL_RUNS_A_SEED


def test_the_nhl_paper_takes_5357_runs_without_our_ablations(paper):
    no_step = (5 * 5 * 15 + 3) * 3  # our row: five networks at five severities, and the digits
    items = [item for item in paper.items if item.group == "nhl"]
    theirs = paper.only(item for item in items if item.name != "nhl_m5")
    assert len(theirs.all_runs()) == 5357 + no_step
    # Three new rows of 15 corruptions and 3 seeds, less one run that Figure S2 also has.
    assert len(paper.only(items).all_runs()) == 5357 + no_step + 3 * 15 * 3 - 1


def test_a_column_that_asks_for_no_runs_has_them_from_another(paper):
    for table in (item for item in paper.catalogue.values() if isinstance(item, Table)):
        asked = set(paper.only([table]).all_runs())
        for row in table.rows[:2] + table.rows[-1:]:
            for column in table.columns:
                assert set(paper.runs(table.need(row, column))) <= asked


def test_the_nhl_tables_depart_from_the_cfa_papers_tent(paper):
    run = paper.runs(nhl.need("nhl_m1", "tent"))[0]
    settings = {name: run.settings[name] for name in ("optimizer", "lr", "clip", "modulate")}
    assert settings == {"optimizer": "adam", "lr": 0.001, "clip": None, "modulate": ["norms"]}
    assert run.stream.batch_size == 128


def test_the_fair_row_differs_from_nhl_in_the_hebbian_step_alone(paper):
    for name in ("nhl_m1", "nhl_m2", "nhl_m3", "nhl_s4", "nhl_s5", "nhl_s6"):
        table = paper.catalogue[name]
        place = next(n for n, row in enumerate(table.rows) if nhl.FAIR in row.labels)
        whole, fair = (paper.settings(table.need(row)) for row in table.rows[place - 1 : place + 1])
        assert whole["hebbian_lr"] > 0
        assert fair == whole | {"hebbian_lr": 0}


def test_a_skipped_backbone_is_not_fetched_for_the_table_that_only_describes_it():
    scale = {"tables": ["cfa_09"], "roles": {}, "grid": {"skip": list(cfa.BACKBONES[1:])}}
    small = study("small", scales={"small": scale})
    assert small.used_models() == ["resnet50"]


def test_ttt_runs_on_its_own_model_with_twice_the_copies_on_imagenet(paper):
    cifar = nhl.need("nhl_m1", "ttt")
    imagenet = nhl.need("nhl_m3", "ttt", "resnet18")
    assert (cifar.model, imagenet.model) == ("resnet26_ttt", "resnet18_ttt")
    assert [paper.settings(need)["copies"] for need in (cifar, imagenet)] == [32, 64]
    quick = study("quick")
    assert quick.settings(imagenet)["copies"] == 2 * quick.settings(cifar)["copies"] < 64


@pytest.mark.parametrize(
    ("method", "model", "stream", "rate"),
    [
        ("tent", "later_vit", "mixed", 1e-3),
        ("tent", "later_vit", "batch_4", 1e-3 / 16),
        ("sar", "later_vit", "reset", 1e-3),
        ("sar", "later_vit", "batch_1", 1e-3 / 64),
        ("sar", "later_cnn", "reset", 2.5e-4),
        ("roid", "later_cnn", "batch_1", 2.5e-4),
        ("nhl", "later_cnn", "batch_1", 5e-4),
    ],
)
def test_sgd_rates_follow_the_batch_size(paper, method, model, stream, rate):
    assert paper.settings(later.need(method, model, stream))["lr"] == pytest.approx(rate)


def test_the_leaderboard_has_the_whole_continual_stream_unless_a_scale_thins_it(paper):
    for method in ("tent", "neo", "zerosiam", "come"):
        assert paper.images_of(paper.runs(benchmark.entry(method))[:1]) == 150_000


def test_roid_has_a_window_on_small_batches_alone(paper):
    windows = [paper.settings(later.need("roid", stream=s))["window"] for s in later.STREAMS]
    assert windows == [None, None, None, None, 64, 64]


@pytest.mark.parametrize(
    ("keys", "rows", "columns", "runs"),
    [
        ({"targets": "cifar10_c"}, 2, 16, 15 * 4),
        ({"targets": "cifar10_c", "severities": [1, 5]}, 4, 16, 2 * 15 * 4),
        ({"targets": "cifar10_c", "order": "mixed"}, 2, 1, 4),
        ({"targets": ["cifar10_c", "mnist"]}, 2, 2, 16 * 4),
        ({"targets": "mnist", "severities": [1, 5]}, 2, 1, 4),
    ],
)
def test_a_comparison_takes_its_shape_from_its_targets(keys, rows, columns, runs):
    comparison = {"model": "resnet26", "methods": ["source", "tent"], **keys}
    own = study("paper", comparisons={"mine": comparison})
    table = own.catalogue["own_mine"]
    assert (len(table.rows), len(table.columns)) == (rows, columns)
    assert len(own.only([table]).all_runs()) == runs


def test_the_declarations_import_nothing_heavy():
    code = "import sys, shiftlab.papers; print({'torch', 'pandas', 'matplotlib'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
