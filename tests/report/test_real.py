"""The committed results are current, and the committed report is what they give."""

import shutil
import subprocess

import pytest

import shiftlab
from shiftlab.report.results import Results
from shiftlab.report.tables import render_tables
from shiftlab.study.plan import plan
from shiftlab.study.study import Study
from tests.studies import REPOSITORY

CURE = "run `shiftlab adopt --scale real`, and `make real` for what it refuses"


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """What git has of the study, with no store, outputs or downloads."""
    root = tmp_path_factory.mktemp("clone")
    shutil.copy(REPOSITORY / "params.yaml", root)
    shutil.copytree(REPOSITORY / "results", root / "results")
    return Study.load(root, "real")


def test_a_clone_has_nothing_to_compute(clone):
    summary = plan(clone)
    assert summary["stale"] == [], CURE
    assert summary["done"] == summary["runs"] > 0


def test_no_committed_run_is_outdated(clone):
    """That holds for runs that no selected table shows, too."""
    runs = shiftlab.load_runs(clone.layout.root, "real")
    assert list(runs.index[~runs.current]) == [], CURE
    assert set(runs.precision) == {"fp32"}


def test_every_committed_cell_is_what_its_runs_give(clone):
    files = {}
    for table in render_tables(Results.load(clone)):
        files |= table.files
    folder = REPOSITORY / "reports/real/tables"
    for name, text in files.items():
        assert (folder / name).read_text(encoding="utf-8") == text, "run `make real`"
    assert {path.name for path in folder.glob("*.tex")} <= set(files)


def test_the_tracked_files_stay_under_50_mb():
    listing = subprocess.run(["git", "ls-files", "-z"], cwd=REPOSITORY, capture_output=True)
    if listing.returncode:
        pytest.skip("needs the repository")
    paths = [REPOSITORY / name for name in listing.stdout.decode().split("\0")]
    assert sum(path.lstat().st_size for path in paths if path.is_file()) < 50e6
