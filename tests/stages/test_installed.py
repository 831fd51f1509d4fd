"""The package as it is installed, away from the checkout."""

import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest
from packaging.requirements import Requirement

from shiftlab.cli.init import init
from shiftlab.errors import ShiftlabError
from shiftlab.files import PACKAGE
from tests.studies import REPOSITORY

STUDY = [
    "dvc.yaml",
    "params.yaml",
    *(f"notebooks/{p.name}" for p in REPOSITORY.glob("notebooks/*.py")),
]


@pytest.mark.parametrize("module", ["shiftlab", "shiftlab.cli.main"])
def test_importing_loads_nothing_heavy(module):
    heavy = {"dvc", "papermill", "nbformat", "IPython", "torch", "pandas"}
    code = f"import sys, {module}; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_init_writes_the_repositorys_own_files_and_overwrites_nothing(tmp_path):
    assert init(tmp_path) == []
    for name in STUDY[1:]:
        assert (tmp_path / name).read_bytes() == (REPOSITORY / name).read_bytes()
    ours = (REPOSITORY / "dvc.yaml").read_text().splitlines()
    theirs = [line for line in ours if "- src/shiftlab" not in line]
    assert (tmp_path / "dvc.yaml").read_text().splitlines() == theirs

    (tmp_path / "params.yaml").write_text("mine")
    assert "params.yaml" in init(tmp_path)
    assert (tmp_path / "params.yaml").read_text() == "mine"


def test_an_upgrade_refreshes_what_an_earlier_init_wrote_and_the_user_left(tmp_path, monkeypatch):
    earlier = shutil.copytree(PACKAGE / "template", tmp_path / "earlier")
    for name in ("dvc.yaml", "notebooks/adapt.py"):
        (earlier / name).write_text("# as an earlier release had it\n")
    with monkeypatch.context() as patch:
        patch.setattr("shiftlab.cli.init.TEMPLATE", earlier)
        study = tmp_path / "study"
        init(study)
    (study / "notebooks/adapt.py").write_text("mine")
    assert init(study, upgrade=True) == ["notebooks/adapt.py"]
    assert (study / "notebooks/adapt.py").read_text() == "mine"
    assert "adapt_cfa" in (study / "dvc.yaml").read_text()


def test_init_refuses_a_file(tmp_path):
    (tmp_path / "notes").touch()
    with pytest.raises(ShiftlabError, match="is a file"):
        init(tmp_path / "notes")


@pytest.mark.slow
def test_the_wheel_holds_the_study_the_published_numbers_and_the_type_marker(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "-o", tmp_path, REPOSITORY], check=True)
    wheel = zipfile.ZipFile(next(tmp_path.glob("*.whl")))
    for name in STUDY:
        assert wheel.read(f"shiftlab/template/{name}") == (REPOSITORY / name).read_bytes()
    names = {name.rpartition("/")[2] for name in wheel.namelist()}
    assert {
        "py.typed",
        "cfa.csv",
        "nhl.csv",
        "imagenet_wnids.txt",
        "released.json",
        "resnet26_cifar10.safetensors",
    } <= names


def test_the_oldest_ray_that_is_allowed_has_tokens():
    """They came with 2.52, and `workers/cluster.py` names their error."""
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    (ray,) = map(Requirement, project["optional-dependencies"]["ray"])
    assert "2.51.1" not in ray.specifier


def test_set_up_refuses_a_python_that_cannot_install_the_pins_and_makes_nothing(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(REPOSITORY / name, tmp_path)
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 11, 4)")
    command = ["make", f"PYTHON=PYTHONPATH=. {sys.executable}", ".venv/installed"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "3.11.5 to 3.14" in done.stderr
    assert not (tmp_path / ".venv").exists()
