"""The order of precedence of a setting, and what a sweep says of its choice."""

import subprocess
import sys

import pytest

from shiftlab.errors import ShiftlabError
from shiftlab.methods import lookup
from shiftlab.papers import later
from shiftlab.report.labels import row_labels
from shiftlab.study import plan, trainings
from tests import studies


def load(root, rows, **keys):
    values = studies.params()
    values["methods"] |= {"roid": {"lr": 0.002}}
    grid = {"rate_factor": 25, "methods": {"roid": {"flip": False}}, "thin": keys.pop("thin", {})}
    values["scales"]["mini"]["grid"] |= grid
    values["comparisons"]["mini"] |= {"methods": rows, **keys}
    study = studies.load(root, values)
    return study, study.catalogue["own_mini"]


def test_a_papers_table_takes_the_scales_adjustments(tmp_path):
    study, _ = load(tmp_path, ["roid"])
    found = study.resolved(later.need("roid", "net", momentum=0.5))
    assert found["lr"] == (0.05, "methods.roid, times 25 by rate_factor")
    assert found["flip"] == (False, "scales.mini.grid.methods.roid")
    assert found["momentum"] == (0.5, "table later_streams")
    assert found["optimizer"] == ("sgd", "default")


@pytest.mark.parametrize(
    ("keys", "rate"),
    [({}, 0.001), ({"rate_factor": 3}, 0.003), ({"thin": {"own": {"rate_factor": 2}}}, 0.002)],
)
def test_a_comparison_takes_only_its_own_factor_and_names_the_rate_that_ran(tmp_path, keys, rate):
    study, table = load(tmp_path, [{"method": "roid", "settings": {"lr": 0.001}}], **keys)
    runs = study.only([table]).all_runs()
    assert {(run.settings["lr"], run.settings["flip"]) for run in runs} == {(rate, True)}
    assert row_labels(study, table, table.rows[0]) == [f"ROID (lr = {rate})"]
    lines = [line.split() for line in plan.settings(study).splitlines()]
    assert lines[0] == ["roid:", "2", "runs", "in", "own_mini"]
    assert ["flip", "true", "default"] in lines


def test_a_method_of_ones_own_is_refused_among_the_scales_adjustments(tmp_path):
    values = studies.params(own_methods={"mine": {}})
    values["scales"]["mini"]["grid"]["methods"] = {"mine": {"lr": 1}}
    with pytest.raises(ShiftlabError, match=r"Move them to own_methods\.mine"):
        studies.load(tmp_path, values)


@pytest.mark.parametrize(
    ("errors", "choice", "doubts"),
    [
        ([30, 20, 25], 1, []),
        ([30, 20, 10], 2, ["highest tried"]),
        ([10, 20, 30], 0, ["lowest tried"]),
        ([30, 20, 20], 1, ["tied with 1"]),
        ([20, 20, 20], 0, ["tied with 2"]),
    ],
)
def test_a_tie_or_a_winner_at_the_edge_is_told(tmp_path, errors, choice, doubts):
    study, table = load(tmp_path, [{"method": "tent", "sweep": {"lr": [0.001, 0.01, 0.1]}}])
    (need,) = table.needs()
    study.sweeps.note_errors(need, errors)
    assert study.sweeps.choice(need) == choice
    for sentence, words in zip(study.sweeps.doubts(need), doubts, strict=True):
        assert words in sentence


def test_the_plan_counts_no_training_for_a_model_that_is_shipped_trained(tmp_path):
    for model, trained in (("vit_ti16_cifar100", []), ("deit_s16_cifar100", ["deit_s16_cifar100"])):
        study, _ = load(tmp_path, ["tent"], model=model, targets="clean")
        assert list(trainings.pending(study)) == trained


def test_a_continual_comparison_over_two_targets_is_one_stream(tmp_path):
    study, table = load(tmp_path, ["tent"], targets=["mnist5k_c", "clean"], order="continual")
    (run,) = study.only([table]).all_runs()
    assert run.reads == [
        ("mnist5k_c", "snow", 5),
        ("mnist5k_c", "pixelate", 5),
        ("mnist5k", None, None),
    ]


@pytest.mark.parametrize("order", ["continual", "gradual", "mixed"])
def test_a_stream_that_meets_its_corruptions_in_turn_keeps_their_order(tmp_path, order):
    listed = ["pixelate", "snow", "fog"]
    study, table = load(tmp_path, ["tent"], corruptions=listed, order=order)
    (run,) = study.only([table]).all_runs()
    if order == "mixed":  # a pool has no order, so each listing is the same run
        assert run.stream.corruptions == ("snow", "fog", "pixelate")
    else:
        assert list(run.stream.corruptions) == listed
        assert [column.within for column in table.columns[:3]] == listed


@pytest.mark.parametrize(
    ("method", "setting", "copied", "cure"),
    [
        ("eata", "margin", 2.76, "divide a threshold in nats"),
        ("sar", "margin", 2.76, "divide a threshold in nats"),
        ("deyo", "weight_margin", 2.76, "divide a threshold in nats"),
        ("eata", "similarity", 5, "less than or equal to 1"),
        ("deyo", "grid", 1, "greater than or equal to 2"),
        ("roid", "source_weight", 0.99, "write 0.01"),
        ("cmf", "hidden_weight", 0.99, "write 0.01"),
        ("cotta", "restore_rate", 0.99, "write 0.01"),
        ("rotta", "teacher_momentum", 0.001, "write 0.999"),
        ("rotta", "stats_momentum", 0.95, "write 0.05"),
        ("neo", "stats_momentum", 0.9, "write 0.1"),
    ],
)
def test_a_setting_that_was_copied_in_another_unit_is_refused(method, setting, copied, cure):
    with pytest.raises(ShiftlabError, match=f"{setting}: .*{cure}"):
        lookup(method).Settings.parse({setting: copied}, method)


def has_torch_after(call, root):
    """What a new process prints of torch, after the call. Its memo lies in the study."""
    program = f"""
import pathlib, sys
from shiftlab import memo
from shiftlab.stages import download, finetune, pages
from shiftlab.study import plan
from shiftlab.study.study import Study
memo.FOLDER = pathlib.Path("memo")
{call}
print("torch" in sys.modules)
"""
    return subprocess.check_output([sys.executable, "-c", program], cwd=root, text=True).strip()


@pytest.mark.parametrize("call", ["plan.plan", "download.write_outputs"])
def test_a_plan_and_the_first_stage_need_no_torch(tmp_path, call):
    """The first of the two calls fills the memo of what the methods declare."""
    studies.write_yaml(tmp_path / "params.yaml", studies.params())
    for _ in range(2):
        printed = has_torch_after(f"{call}(Study.load())", tmp_path)
    assert printed == "False"


def test_a_stages_page_needs_no_torch_once_a_plan_has_asked_the_methods(tmp_path):
    studies.write_yaml(tmp_path / "params.yaml", studies.params())
    assert has_torch_after("plan.plan(Study.load())", tmp_path) == "True"
    assert has_torch_after("pages.description(Study.load(), 'cfa')", tmp_path) == "False"
