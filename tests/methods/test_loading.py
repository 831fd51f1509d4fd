"""A user's method file, and the modules beside it."""

import sys

import pytest

import shiftlab
from benchmarks.timing import noise
from shiftlab import ShiftlabError
from shiftlab.methods import load_file
from tests.methods import tiny

METHOD = """\
from __future__ import annotations
import shiftlab
from shiftlab.methods.core.maths import entropy

class Mine(shiftlab.GradientMethod):
    class Settings(shiftlab.GradientMethod.Settings):
        every: int = 2

    def start(self):
        self.calls = 0

    def loss(self, batch):
        self.calls += 1
        self.tally("first", batch.logits.new_tensor([1, 0, 0, 0]).bool())
        self.count("calls")
        if self.calls % self.settings.every != 0:
            return None
        return entropy(batch.logits).mean()
"""

TITLE_FROM_A_MODULE = """
from naming import TITLE
Mine.title = TITLE
"""

INTERRUPTION = """
import os
if os.getenv("STOP"):
    raise KeyboardInterrupt
Mine.title = "whole"
"""


def write(path, text):
    """Write as a Windows editor may, with a byte-order mark and CRLF."""
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")


def test_a_users_file_runs_and_reports(tmp_path):
    path = tmp_path / "my method.py"
    write(path, METHOD)
    adapted = shiftlab.adapt(tiny.vit(), str(path), every=3)
    tiny.run(adapted, noise(3, 8, 3, 8, 8))
    assert adapted.title == "Mine"
    assert adapted.diagnostics() == {"stepped": 1 / 3, "first": 0.25, "calls": 3}

    write(path, METHOD.replace("every: int = 2", "every: int = 1"))
    assert load_file(path).Settings().every == 1


def test_no_old_copy_of_a_module_beside_a_method_is_used(tmp_path):
    for path in ("a/one.py", "a/two.py", "b/one.py"):
        write(tmp_path / path, METHOD + TITLE_FROM_A_MODULE)
    write(tmp_path / "a/naming.py", "TITLE = 'first'")
    write(tmp_path / "b/naming.py", "TITLE = 'other'")

    method = load_file(tmp_path / "a/one.py")
    assert method.title == "first"
    assert load_file(tmp_path / "a/two.py").title == "first"
    assert load_file(tmp_path / "a/one.py") is method

    write(tmp_path / "a/naming.py", "TITLE = 'edited'")
    assert load_file(tmp_path / "a/two.py").title == "edited"

    assert load_file(tmp_path / "b/one.py").title == "other"
    assert str(tmp_path / "a") not in sys.path


def test_a_file_that_was_interrupted_runs_again(tmp_path, monkeypatch):
    path = tmp_path / "mine.py"
    write(path, METHOD + INTERRUPTION)
    monkeypatch.setenv("STOP", "1")
    with pytest.raises(KeyboardInterrupt):
        load_file(path)
    monkeypatch.delenv("STOP")
    assert load_file(path).title == "whole"


def test_a_missing_file_is_explained(tmp_path):
    with pytest.raises(ShiftlabError, match="no method file"):
        load_file(tmp_path / "mine.py")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("from shiftlab.methods.tent import Tent", "defines none"),
        (METHOD + "class Other(Mine): pass", "defines Mine, Other"),
        ("def f(:", "SyntaxError"),
        ("x = 1\nimport nowhere", "line 2: ModuleNotFoundError"),
        (METHOD.replace("def loss", "def los"), "has no loss"),
    ],
    ids=["no method", "two methods", "bad syntax", "bad import", "no loss"],
)
def test_a_faulty_file_is_explained(tmp_path, text, message):
    write(tmp_path / "mine.py", text)
    with pytest.raises(ShiftlabError, match=message):
        load_file(tmp_path / "mine.py")
