"""Many workers give what one gives, and survive losing one."""

import shutil

import pytest

from shiftlab.errors import ShiftlabError
from shiftlab.stages import adapt
from shiftlab.store import table
from tests import studies

# Tent, except that a process dies on reaching seed 9 for as long as a `fuse` is left.
FRAGILE = """
import os, pathlib, signal
from shiftlab.methods.tent import Tent

class Fragile(Tent):
    def start(self):
        here = pathlib.Path(__file__).parents[1]
        (here / f"worker-{os.getpid()}-{os.environ.get('RAY_RAYLET_PID')}").touch()
        for fuse in here.glob("fuse*") if self.seed == 9 else ():
            fuse.unlink(missing_ok=True)
            os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    root = tmp_path_factory.mktemp("serial")
    values = studies.params(own_methods={"fragile": {}})
    values["scales"]["mini"]["grid"]["seeds"] = list(range(36))
    values["comparisons"]["mini"]["methods"] = ["fragile"]
    (root / "methods").mkdir()
    (root / "methods/fragile.py").write_text(FRAGILE)
    study = studies.load(root, values)
    studies.prepare(study)
    adapt.run(study, "fragile")
    return root


def rerun(serial, root, compute, fuses=0):
    shutil.copytree(
        serial, root, ignore=shutil.ignore_patterns(".store", "results", "entries", "worker-*")
    )
    for number in range(fuses):
        (root / f"fuse{number}").touch()
    studies.edit(root, "compute", compute)
    adapt.run(studies.load(root), "fragile")
    assert not list(root.glob("fuse*"))
    return [file.name.split("-")[1:] for file in root.glob("worker-*")]


def test_two_workers_give_the_serial_results_though_one_is_killed(serial, tmp_path, capfd):
    workers = rerun(serial, tmp_path / "study", {"workers": 2, "device": "cpu"}, fuses=1)
    assert "A worker died" in capfd.readouterr().err
    assert len(workers) > 2
    assert studies.outputs(tmp_path / "study") == studies.outputs(serial)


def test_workers_that_keep_dying_end_the_stage_with_a_cure(serial, tmp_path):
    with pytest.raises(ShiftlabError, match=r"keep dying.*compute\.workers"):
        rerun(serial, tmp_path / "study", {"workers": 2, "device": "cpu"}, fuses=30)
    assert list(tmp_path.glob("study/.store/run/*/*"))


@pytest.mark.gpu
def test_a_gpu_gives_about_the_cpus_errors(serial, tmp_path):
    rerun(serial, tmp_path / "study", {"workers": 2, "device": "cuda"})
    cpu, gpu = (
        table.read(root / "data/mini/results/fragile.parquet")
        for root in (serial, tmp_path / "study")
    )
    assert set(gpu.device) == {"cuda"}
    assert gpu.error.mean() == pytest.approx(cpu.error.mean(), abs=0.3)
