"""notebooks/play.py runs with everything that it suggests."""

import re

import pytest
from matplotlib import pyplot as plt

from shiftlab.stages.play import Playground
from shiftlab.study.study import Study
from tests.report.made_up import ROOT


@pytest.mark.slow
def test_every_suggested_corruption_and_method_runs(monkeypatch):
    monkeypatch.setattr(plt, "show", plt.close)
    text = (ROOT / "notebooks/play.py").read_text(encoding="utf-8")
    corruptions, methods = (re.findall(r"`(\w+)`", line) for line in re.findall("# Try .*", text))
    rest = re.search(r'play\.adapt\("cfa"(.*)\)', text)
    assert "t3a" in methods and not rest[1]  # which would have to suit every method
    play = Playground(Study.load(ROOT, "quick"), "tiny_vit_b16", "mnist5k_strong")
    for corruption in corruptions:
        play.shift(corruption, 5)
    play.target = play.target.sample(128)
    play.clean = play.clean.sample(128)
    for method in methods:
        play.features(play.adapt(method))
    assert play.adapt("cfa").settings.lr == pytest.approx(0.025)
