import json

import jupytext
import nbformat
import pytest

from shiftlab.errors import ShiftlabError
from shiftlab.stages import notebook
from tests.studies import REPOSITORY

CELL = '# %% tags=["parameters"]\nscale = "quick"\n\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [("# %%\nscale = 1\n", "has no parameters cell"), (CELL.replace("scale", "scael"), "'scale'")],
)
def test_a_missing_cell_or_parameter_fails_before_the_kernel_starts(tmp_path, text, message):
    (tmp_path / "page.py").write_text(text)
    with pytest.raises(ShiftlabError, match=message):
        notebook.execute(tmp_path / "page.py", tmp_path / "page.ipynb", {"scale": "paper"})
    assert not (tmp_path / "page.ipynb").exists()


def test_a_parameter_stays_text_and_a_failing_cell_is_saved(tmp_path, monkeypatch):
    """Jupyter's own `python3` kernel is of an environment that is gone, and must not matter."""
    (tmp_path / "kernels/python3").mkdir(parents=True)
    foreign = {"argv": [str(tmp_path / "gone/python")], "display_name": "old", "language": "python"}
    (tmp_path / "kernels/python3/kernel.json").write_text(json.dumps(foreign))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    (tmp_path / "page.py").write_text(CELL + "# %%\nprint(scale)\n\n# %%\n1 / 0\n")
    text = 'a"; import b \\'
    with pytest.raises(ShiftlabError, match="failed with ZeroDivisionError"):
        notebook.execute(tmp_path / "page.py", tmp_path / "page.ipynb", {"scale": text})
    cells = nbformat.read(tmp_path / "page.ipynb", 4).cells
    assert [out.text for c in cells for out in c.get("outputs", []) if "text" in out] == [
        text + "\n"
    ]


@pytest.mark.parametrize("path", sorted(REPOSITORY.glob("notebooks/*.py")), ids=lambda p: p.stem)
def test_every_notebook_opens_with_words_and_takes_the_scale(path):
    cells = jupytext.read(path).cells
    assert cells[0].cell_type == "markdown"
    (parameters,) = (cell for cell in cells if "parameters" in cell.metadata.get("tags", ()))
    assert "scale =" in parameters.source
