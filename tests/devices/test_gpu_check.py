import os
import shutil
import subprocess
import sys

import pytest

from benchmarks import gpu_check
from tests.studies import REPOSITORY


def test_a_failed_step_is_recorded_and_the_others_go_on(tmp_path):
    steps = {
        "Card": ["-c", "import os; print(os.path.expanduser('~/secret'))"],
        "Library": ["-c", "import not_installed"],
        "Last": ["-c", "print(6 * 7)"],
    }
    assert not gpu_check.check(steps, tmp_path / "report")
    said = (tmp_path / "report").read_text()
    assert all(part in said for part in ["torch==", "\n~/secret", "'not_installed'", "\n42"])
    assert said.endswith("Failed: Library.\n")


@pytest.mark.slow
def test_make_uses_the_python_at_hand_and_installs_nothing(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(REPOSITORY / name, tmp_path)
    shutil.copytree(REPOSITORY / "benchmarks", tmp_path / "benchmarks")
    (tmp_path / "src").symlink_to(REPOSITORY / "src")
    command = ["make", "gpu-check", f"PYTHON={sys.executable}"]
    env = os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": ""}
    assert subprocess.run(command, cwd=tmp_path, env=env, capture_output=True).returncode
    assert "PyTorch sees no GPU" in (tmp_path / "gpu-check.txt").read_text()
    assert not (tmp_path / ".venv").exists()
