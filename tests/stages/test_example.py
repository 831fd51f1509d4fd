"""The example notebook runs, on a shorter stream. It fetches the ViT's backbone."""

import os
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from shiftlab.stages import notebook
from tests.studies import REPOSITORY


@pytest.mark.slow
def test_the_example_draws_its_curves_and_features(shared, tmp_path, monkeypatch):
    downloads = tmp_path / "downloads"
    subprocess.run([sys.executable, shared / "data/lay_out_cifar.py", downloads], check=True)
    monkeypatch.setenv("SHIFTLAB_DATA", str(downloads))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "site cache"))
    monkeypatch.chdir(tmp_path)
    page = tmp_path / "example.ipynb"
    notebook.execute(REPOSITORY / "examples/why_it_works.py", page, {"images": 64, "seeds": [1]})
    outputs = [out for cell in nbformat.read(page, 4).cells for out in cell.get("outputs", ())]
    assert sum("image/png" in out.get("data", ()) for out in outputs) == 2
    figures = (tmp_path / "why_it_works_study/reports/small/figures").glob("*_curve.png")
    assert len(list(figures)) == 3
