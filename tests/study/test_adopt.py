"""Work survives an upgrade that keeps its numbers, and only such an upgrade."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml

import shiftlab
from shiftlab import tensorfile
from shiftlab.cli.init import init
from shiftlab.engine.training import loop
from shiftlab.methods.pl import PL
from shiftlab.models import checkpoint
from shiftlab.stages.adopt import Adoption
from shiftlab.store import table
from shiftlab.study.plan import describe, plan
from tests import studies
from tests.studies import recomputed, replace

RELEASE = "0393d24"
FILES = Path(__file__).parent / "released"
STAGES = """
from pathlib import Path
from shiftlab.stages.init import init
from shiftlab.stages import adapt, download, finetune, source_stats
from shiftlab.study.study import Study

init(Path())
study = Study.load()
for stage in (download, finetune, source_stats):
    stage.run(study)
for method in study.methods_of(study.items):
    adapt.run(study, method)
"""


def adopt(root, sample=1):
    return {outcome.what: outcome for outcome in Adoption(studies.load(root), sample).run()}


def test_new_code_with_the_same_numbers_adopts_everything_and_the_records_say_so(root, package):
    before = table.read(root / "data/mini/results/cfa.parquet")
    replace(package / "models/weights/checkpoint.py", "255 * mean", "mean * 255")
    assert plan(studies.load(root))["done"] == 0
    outcomes = adopt(root)
    assert {what: (o.carried, o.difference) for what, o in outcomes.items()} == {
        "weights": (1, ""),
        **{f"{name} runs": (2, "") for name in ("source", "pl", "cfa", "cfa_f", "mine")},
    }
    assert plan(studies.load(root))["stale"] == []
    assert recomputed(root) == set()
    after = table.read(root / "data/mini/results/cfa.parquet")
    assert after.error.equals(before.error)
    (checked,) = after.id[after.adopted.isna()]
    notes = [json.loads(note) for note in after.adopted.dropna()]
    assert [note["checked"] for note in notes] == [f"run {checked}"] * 2
    assert {note["from"] for note in notes} < {json.loads(key)["key"] for key in before.key}


def test_other_predictions_are_refused_and_shown_however_often_one_asks(root, package, monkeypatch):
    replace(package / "methods/core/method.py", "self._stepped = False", "self._stepped = not 1")
    monkeypatch.setattr(PL, "step", lambda self, images, _: -self.predict(images).logits)
    outcomes = adopt(root)
    assert outcomes["cfa runs"].carried == 2
    assert outcomes["pl runs"].carried == 0
    assert "of 24 predictions differ" in outcomes["pl runs"].difference
    monkeypatch.delattr(PL, "step")  # the next sample would agree
    assert adopt(root)["pl runs"].difference == outcomes["pl runs"].difference
    assert [each["work"] for each in plan(studies.load(root))["stale"]] == ["pl runs"]


def test_a_training_that_starts_otherwise_is_refused(root, package, monkeypatch):
    replace(package / "models/training/loop.py", "(step + 1) / recipe.warmup", "step")
    monkeypatch.setattr(loop, "learning_rate", lambda *_: 0.5)
    ((what, outcome),) = adopt(root).items()
    assert (what, outcome.carried) == ("weights", 0)
    assert "the loss was" in outcome.difference


def test_other_images_are_never_adopted(root, package):
    replace(package / "methods/pl.py", "def loss", "other = 1\n\n    def loss")
    shutil.copy(root / "field/a/0.png", root / "field/b/0.png")
    assert adopt(root)["pl runs"].carried == 1
    assert "pl/field" in recomputed(root)


@pytest.fixture(scope="module")
def released(tmp_path_factory, finished):
    """A study that the released commit made and ran."""
    folder = tmp_path_factory.mktemp("released")
    archive = [
        "git",
        "archive",
        "--output",
        folder / "code.tar",
        RELEASE,
        "src",
        "notebooks",
        "*.yaml",
    ]
    if subprocess.run(archive, cwd=studies.REPOSITORY, check=False).returncode:
        pytest.skip("needs the repository's history")
    subprocess.run(["tar", "xf", "code.tar"], cwd=folder, check=True)
    root = shutil.copytree(
        finished, folder / "study", ignore=shutil.ignore_patterns(".store", "data")
    )
    values, shipped = (yaml.safe_load((at / "params.yaml").read_bytes()) for at in (root, folder))
    values["methods"] = {k: v for k, v in values["methods"].items() if k in shipped["methods"]}
    studies.write_yaml(root / "params.yaml", values)
    environment = os.environ | {"PYTHONPATH": f"{folder / 'src'}{os.pathsep}{root / 'methods'}"}
    subprocess.run([sys.executable, "-c", STAGES], cwd=root, env=environment, check=True)
    return root


def test_the_released_store_is_taken_over_and_an_upgrade_refreshes_the_study(released, tmp_path):
    root = shutil.copytree(released, tmp_path / "study", symlinks=True)
    before = table.read(root / "data/mini/results/mine.parquet")
    assert "entries of shiftlab 0.1" in describe(plan(studies.load(root)))
    outcomes = adopt(root)
    assert sorted(outcome.carried for outcome in outcomes.values()) == [1, 2, 2, 2, 2, 2]
    assert plan(studies.load(root))["stale"] == []
    assert recomputed(root) == set()
    after = table.read(root / "data/mini/results/mine.parquet")
    assert list(map(list, after.predictions)) == list(map(list, before.predictions))

    assert init(root, upgrade=True) == ["params.yaml"]
    assert (root / "dvc.yaml").read_bytes() == (studies.REPOSITORY / "dvc.yaml").read_bytes()
    assert not (root / "src/shiftlab").is_symlink()


@pytest.mark.slow
def test_a_released_study_runs_with_its_own_dvc_yaml_and_notebooks(released, tmp_path):
    root = shutil.copytree(released, tmp_path / "study", symlinks=True)
    theirs = {path: path.read_bytes() for path in [root / "dvc.yaml", *root.glob("notebooks/*")]}
    init(root)  # for a new environment, as its manual said
    adopt(root)
    before = studies.entries(root)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    }
    subprocess.run(["dvc", "repro"], cwd=root, env=environment, check=True)
    assert studies.entries(root) == before
    assert "Mine" in (root / "reports/mini/tables/own_mini.md").read_text()
    assert theirs == {path: path.read_bytes() for path in theirs}


def test_the_released_formats_open_whole():
    classifier = checkpoint.load(FILES / "weights.safetensors")
    stats = shiftlab.SourceStats.load(FILES / "moments.safetensors")
    assert (classifier.card["classes"], stats.images) == (10, 256)
    adapted = shiftlab.adapt(classifier.module, "cfa", stats=stats)  # they know each other
    assert adapted(torch.zeros(2, 3, 32, 32)).shape == (2, 10)

    (run,) = table.read(FILES / "results.parquet", table.RESULTS.names).itertuples()
    arrays, info = tensorfile.read(FILES / "run.safetensors", "run", 1, "")
    assert (run.method, run.images, run.labels) == ("cfa", 128, None)
    assert run.predictions.tolist() == arrays["predictions"].tolist()
    assert run.error == info["error"] == pytest.approx(run.curve.mean())
    assert table.read(FILES / "costs.parquet").seconds.tolist() == [info["seconds"]]
