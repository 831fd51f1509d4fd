"""The built-in methods: their names, their settings, and how they relate to one another."""

import subprocess
import sys
from pathlib import Path

import pytest
from torch import nn
from torch.testing import assert_close

import shiftlab
from benchmarks.timing import noise
from shiftlab import ShiftlabError
from shiftlab.methods import METHODS, lookup
from tests.methods import tiny

DOCS = Path(__file__).parents[2] / "docs"


def logits_of(method, **settings):
    adapted = shiftlab.adapt(tiny.cnn_with_two_norms(), method, **settings)
    return tiny.run(adapted, noise(4, 8, 3, 8, 8))


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("tnet", {}, "Did you mean 'tent'"),
        (nn.Linear, {}, "not a method"),
        ("cfa", {}, "needs source statistics"),
        ("cfa", {"moments": 6}, "moments"),
        ("tent", {"lrr": 1}, "Did you mean 'lr'"),
        ("tent", {"lr": -1}, "lr"),
        ("tent", {"clip": 0}, "clip"),
        ("tent", {"seed": 0.5}, "whole number"),
        ("tent", {"modulate": "bn"}, "two meanings"),
        ("tent", {"modulate": "norm"}, "Did you mean 'norms'"),
        ("tent", {"modulate": []}, "give a name"),
        ("tent", {"modulate": "cls"}, "no class token"),
    ],
)
def test_bad_arguments_name_their_cure(method, arguments, message):
    with pytest.raises(ShiftlabError, match=message):
        shiftlab.adapt(tiny.cnn(), method, **arguments)


@pytest.mark.parametrize(
    ("one_spelling", "another"),
    [
        ({"modulate": "LN"}, {"modulate": ["main_norms", "norms", "none"]}),
        ({"modulate": "stage1+norms"}, {"modulate": ["norms", "stage1", "norms"]}),
        ({"optimizer": "Adam", "lr": "1e-2"}, {"optimizer": "adam", "lr": 0.01}),
        ({"clip": "off", "precision": "BF16"}, {"clip": None, "precision": "bf16"}),
    ],
)
def test_equal_settings_dump_equally(one_spelling, another):
    parse = lookup("SHOT-IM").Settings.parse
    settings = parse(one_spelling)
    assert settings.model_dump_json() == parse(another).model_dump_json()
    assert parse(settings.model_dump(mode="json")) == parse(another)


def test_the_settings_that_were_added_later_stay_out_of_a_runs_record():
    recorded = lookup("tent").Settings().model_dump()
    released = {"batch_stats", "precision", "modulate", "optimizer", "lr", "momentum", "clip"}
    assert recorded.keys() == released


def test_cotta_with_a_teacher_that_never_moves_is_norm():
    assert_close(logits_of("cotta", teacher_momentum=1, confidence=0), logits_of("norm"))


def test_rdumb_with_a_reset_after_every_batch_is_norm():
    with pytest.warns(UserWarning, match="every update"):
        rdumb = logits_of("rdumb", reset_every=1, margin=1)
    assert_close(rdumb, logits_of("norm"))


def test_cmf_without_process_noise_is_roid():
    cmf = logits_of("cmf", lr=0.1, process_noise=0, hidden_weight=0.3)
    roid = logits_of("roid", lr=0.1, source_weight=0.3)
    assert_close(cmf, roid)


def test_every_method_shows_a_formula():
    without_formula = [name for name in METHODS if "$$" not in lookup(name).__doc__]
    assert without_formula == []


def test_the_docs_say_whose_cmfs_defaults_are():
    lines = (DOCS / "later_methods.md").read_text("utf-8").splitlines()
    (row,) = [line for line in lines if line.startswith("| CMF |")]
    defaults = lookup("cmf").Settings()
    assert f"`lr={defaults.lr}`" in row
    assert f"`process_noise={defaults.process_noise}`" in row


def test_the_list_of_methods_and_their_shared_settings_need_no_torch():
    program = """
import sys
import shiftlab.methods
import shiftlab.methods.catalog
import shiftlab.methods.core.settings
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
