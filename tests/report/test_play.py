"""notebooks/play.py runs with every method, and answers a slip with a message."""

import re

import pytest
from matplotlib import pyplot as plt

from shiftlab.methods import METHODS
from shiftlab.stages import play
from tests import studies


@pytest.fixture(scope="module")
def playground(tmp_path_factory):
    """Its models train for a few steps only."""
    short = {"recipe": {"steps": 3, "warmup": 1}}
    values = studies.params(scale="quick")
    values["models"] |= dict.fromkeys([play.VIT, *play.OTHER_MODELS.values()], short)
    return play.Playground(studies.load(tmp_path_factory.mktemp("play"), values))


@pytest.fixture(autouse=True)
def _no_windows(monkeypatch):
    monkeypatch.setattr(plt, "show", plt.close)


def test_every_suggested_corruption_is_shown(playground, capsys):
    text = (studies.REPOSITORY / "notebooks/play.py").read_text(encoding="utf-8")
    corruptions = re.findall(r"`(\w+)`", re.search("# Try .*", text)[0])
    assert len(corruptions) > 2
    for corruption in corruptions:
        playground.shift(corruption, 5)
    assert capsys.readouterr().err == ""


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_every_method_runs_on_a_model_that_suits_it(playground, method, monkeypatch):
    playground.shift("contrast", 5)
    for name in ("target", "clean", "train"):
        monkeypatch.setattr(playground, name, getattr(playground, name).sample(64))
    played = playground.adapt(method, batch_size=32)
    assert type(played.adapted).__name__ == METHODS[method].partition(":")[2]
    if method == "cfa":
        assert played.adapted.settings.lr == pytest.approx(0.025)
    playground.features(played)


def test_an_unknown_name_gets_a_message(playground, capsys):
    playground.shift("fgo", 5)
    playground.features(playground.adapt("tnet"))
    message = capsys.readouterr().err
    assert "'fog'" in message
    assert "'tent'" in message
