"""A scale with `keep_results`: what a clone knows, computes and shows."""

import shutil
import subprocess

import pytest
from typer.testing import CliRunner

import shiftlab
from shiftlab import tensorfile
from shiftlab.cli.main import app
from shiftlab.data.corruptions.operations import OPERATIONS
from shiftlab.errors import ShiftlabError
from shiftlab.report.results import Results
from shiftlab.report.tables import render_tables
from shiftlab.stages import adapt
from shiftlab.store import entries
from shiftlab.study.plan import plan
from tests import studies
from tests.studies import recomputed, replace

IMAGES = ("train", "test", "field")


@pytest.fixture(scope="module")
def origin(finished, tmp_path_factory):
    """The finished study, which now keeps its results. That computes nothing."""
    root = shutil.copytree(finished, tmp_path_factory.mktemp("origin") / "study")
    studies.edit(root, "scales.mini.keep_results", True)
    assert recomputed(root) == set()
    return root


def clone_of(origin, folder, *without):
    return shutil.copytree(
        origin, folder, ignore=shutil.ignore_patterns(".store", "data", *without)
    )


@pytest.fixture
def clone(origin, tmp_path):
    return clone_of(origin, tmp_path / "clone")


def committed(root):
    return {path.relative_to(root): path.read_bytes() for path in root.glob("results/**/*.*")}


def test_a_clone_without_the_images_knows_that_all_is_done_and_runs_every_stage(origin, tmp_path):
    clone = clone_of(origin, tmp_path / "clone", *IMAGES)
    summary = plan(studies.load(clone))
    assert (summary["done"], summary["stale"], summary["obstacles"]) == (15, [], [])
    assert recomputed(clone) == set()
    assert committed(clone) == committed(origin)
    assert shiftlab.load_runs(clone).error.equals(shiftlab.load_runs(origin).error)


def test_an_edit_in_a_clone_computes_its_own_runs_and_deletes_none(origin, clone):
    studies.edit(clone, "methods.pl.lr", 0.002)
    studies.edit(clone, "comparisons.mini.methods", ["pl"])
    assert recomputed(clone) == {"pl/snow", "pl/fog", "pl/field"}
    assert committed(origin).items() < committed(clone).items()
    runs = shiftlab.load_runs(clone)
    assert (len(runs), runs.current.all()) == (18, True)
    assert set(runs[runs.tables.map(len) > 0]["setting.lr"]) == {0.05}


def test_a_clone_that_wants_new_runs_names_only_the_files_that_they_read(origin, tmp_path):
    clone = clone_of(origin, tmp_path / "clone", *IMAGES)
    studies.edit(
        clone, "comparisons.more", {"model": "net", "targets": "clean", "methods": "source"}
    )
    obstacles = " ".join(plan(studies.load(clone))["obstacles"])
    assert "datasets.photos.test" in obstacles
    assert "datasets.field" not in obstacles


def test_results_of_other_code_are_pending_and_loaded_with_one_warning(clone, package):
    replace(package / "methods/cfa.py", "def loss", "other = 1\n\n    def loss")
    results = Results.load(studies.load(clone))
    assert set(results.frame.method) == {"source", "pl"}  # the user's method may call CFA
    (table,) = render_tables(results)
    assert "| CFA | pending | pending |" in " ".join(table.markdown.split())
    assert not any(cell.best for cell in table.filled.cells)
    with pytest.warns(UserWarning, match="9 of these 15 runs") as warned:
        runs = shiftlab.load_runs(clone)
    assert len(warned) == 1
    assert set(runs[runs.current].method) == {"source", "pl"}


def test_a_mean_with_a_pending_part_is_not_printed(clone):
    studies.edit(clone, "comparisons.mini.targets", ["spoilt"])
    studies.edit(clone, "comparisons.mini.against", ["source"])
    study = studies.load(clone)
    for entry in study.store.entries("run"):
        run = entry.info["run"]
        if (run["method"], run["stream"]["corruptions"]) == ("pl", ["fog"]):
            entry.path.unlink()
    (table,) = render_tables(Results.load(study))
    _, cells = table.filled.rows[1]
    assert [cell.mean is None for cell in cells] == [False, True, True, True, True]
    assert {cell.empty for cell in cells[1:]} == {"pending"}


@pytest.mark.parametrize(
    ("key", "value"), [("datasets.photos.test", "night"), ("models.net.options", {"depth": 1})]
)
def test_old_numbers_are_never_drawn_under_the_name_of_other_images_or_another_model(
    origin, tmp_path, monkeypatch, key, value
):
    clone = clone_of(origin, tmp_path / "clone", *IMAGES)
    monkeypatch.chdir(clone)
    studies.edit(clone, key, value)
    assert "None of the 15 runs" in str(CliRunner().invoke(app, ["redraw"]).exception)
    assert not (clone / "reports").exists()


def test_two_branches_that_share_some_new_runs_merge_without_a_conflict(clone):
    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *identity, *words], cwd=clone, check=True, capture_output=True)

    def commit():
        git("add", "results")
        git("commit", "--message", "Runs")

    git("init", "--initial-branch", "main")
    commit()
    studies.edit(clone, "comparisons.mini.methods", ["pl"])
    for branch, seeds in {"ours": [2, 3], "theirs": [3, 4]}.items():
        git("switch", "--create", branch, "main")
        studies.edit(clone, "scales.mini.grid.seeds", seeds)
        assert recomputed(clone) == {"pl/snow", "pl/fog", "pl/field"}
        commit()
        for folder in (".store", "data"):  # each is on a machine of its own
            shutil.rmtree(clone / folder)
    git("merge", "ours")
    studies.edit(clone, "scales.mini.grid.seeds", [1, 2, 3, 4])
    assert plan(studies.load(clone))["stale"] == []
    assert shiftlab.load_runs(clone).query("method == 'pl'").seed.value_counts().tolist() == [3] * 4


def test_other_pixels_than_the_committed_ones_stop_the_work(clone, monkeypatch):
    snow = OPERATIONS["snow"]
    monkeypatch.setitem(OPERATIONS, "snow", lambda *given: snow(*given) // 2)  # as no key sees
    studies.edit(clone, "methods.pl.lr", 0.002)
    with pytest.raises(ShiftlabError, match="other pixels of 'spoilt test snow 5'"):
        recomputed(clone)


def test_what_is_too_large_to_commit_leaves_a_card_and_is_made_on_demand(
    root, tmp_path, monkeypatch
):
    monkeypatch.setattr(entries, "MOST_COMMITTED", 0)
    studies.edit(root, "scales.mini.keep_results", True)
    recomputed(root)
    assert {path.suffix for path in committed(root)} == {".gz", ".json"}
    clone = clone_of(root, tmp_path / "clone")
    assert recomputed(clone) == set()
    studies.edit(clone, "methods.cfa.lr", 0.002)
    assert recomputed(clone) == {"weights", "moments", "cfa/snow", "cfa/fog", "cfa/field"}

    (weights,) = clone.glob(".store/weights/*/*")
    arrays, card = tensorfile.read(weights, "weights", 1, "")
    stamp = tensorfile.peek(weights)["stamp"]
    tensorfile.write(weights, "weights", 1, arrays, card | {"digest": "of another CPU"}, stamp)
    studies.edit(clone, "methods.cfa.lr", 0.003)
    with pytest.raises(ShiftlabError, match="other weights of 'net' than the committed results"):
        adapt.run(studies.load(clone), "cfa")


def test_a_grid_may_drop_the_confidences_but_not_those_that_calibration_needs(root):
    studies.edit(root, "comparisons.mini.methods", ["pl"])
    studies.edit(root, "scales.mini.grid.confidences", False)
    recomputed(root)
    records = Results.load(studies.load(root)).done
    assert [record.outputs.confidences for record in records] == [None] * 3
    studies.edit(root, "comparisons.mini.calibration", True)
    records = Results.load(studies.load(root)).done
    assert [len(record.outputs.confidences) for record in records] == [24] * 3
