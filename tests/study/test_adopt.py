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
from shiftlab.stages import adopt as adoption
from shiftlab.store import table
from shiftlab.study.plan import describe, plan
from tests import studies
from tests.studies import recomputed, replace

FILES = Path(__file__).parent / "released"
STAGES = """
from pathlib import Path
from shiftlab.{home}.init import init
from shiftlab.pipeline.stages import adapt, download, finetune, source_stats
from shiftlab.{study}.study import Study

init(Path())
study = Study.load()
for stage in (download, finetune, source_stats):
    stage.run(study)
for method in study.methods_of(study.items):
    adapt.run(study, method)
"""
RELEASES = {
    "0393d24": STAGES.format(home="pipeline", study="pipeline"),
    "71a21ee": STAGES.format(home="cli", study="study"),
}


def adopt(root, sample=1):
    return {finding.what: finding for finding in adoption.adopt(studies.load(root), sample)}


def test_new_code_with_the_same_numbers_adopts_everything_and_the_records_say_so(root, package):
    before = table.read(root / "data/mini/results/cfa.parquet")
    replace(package / "engine/feeding.py", "AHEAD = 2", "AHEAD = 3")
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
    replace(package / "engine/feeding.py", "AHEAD = 2", "AHEAD = 3")
    monkeypatch.setattr(PL, "step", lambda self, images, _: -self.predict(images).logits)
    outcomes = adopt(root)
    assert outcomes["cfa runs"].carried == 2
    assert outcomes["pl runs"].carried == 0
    assert "of 24 predictions differ" in outcomes["pl runs"].difference
    monkeypatch.delattr(PL, "step")  # the next sample would agree
    assert adopt(root)["pl runs"].difference == outcomes["pl runs"].difference
    assert [each["work"] for each in plan(studies.load(root))["stale"]] == ["pl runs"]


def test_other_confidences_are_refused(root, package, monkeypatch):
    replace(package / "methods/pl.py", "def loss", "other = 1\n\n    def loss")
    step = PL.step
    monkeypatch.setattr(PL, "step", lambda *given: step(*given) / 2)
    assert "24 of 24 confidences differ" in adopt(root)["pl runs"].difference


def test_each_setting_has_a_sample_of_its_own(root, package, monkeypatch):
    rows = [{"method": "pl", "settings": {"momentum": momentum}} for momentum in (0.5, 0.6, 0.7)]
    studies.edit(root, "comparisons.mini.methods", rows)
    recomputed(root)
    replace(package / "methods/pl.py", "def loss", "other = 1\n\n    def loss")
    step = PL.step
    monkeypatch.setattr(
        PL, "step", lambda pl, *given: step(pl, *given) * (-1 if pl.settings.momentum == 0.7 else 1)
    )
    assert [each.carried for each in adoption.adopt(studies.load(root), 1)] == [2, 2, 0]


def test_a_training_that_starts_otherwise_is_refused(root, package, monkeypatch):
    replace(package / "engine/training/loop.py", "(step + 1) / recipe.warmup", "step")
    monkeypatch.setattr(loop, "learning_rate", lambda *_: 0.5)
    ((what, outcome),) = adopt(root).items()
    assert (what, outcome.carried) == ("weights", 0)
    assert "the loss was" in outcome.difference


def test_other_images_are_never_adopted(root, package):
    replace(package / "methods/pl.py", "def loss", "other = 1\n\n    def loss")
    shutil.copy(root / "field/a/0.png", root / "field/b/0.png")
    assert adopt(root)["pl runs"].carried == 1
    assert "pl/field" in recomputed(root)


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_a_released_study_keeps_its_runs_through_an_upgrade(release, finished, tmp_path):
    archive = ["git", "archive", "-o", tmp_path / "code.tar", release, "src", "notebooks", "*.yaml"]
    if subprocess.run(archive, cwd=studies.REPOSITORY, check=False).returncode:
        pytest.skip("needs the repository's history")
    subprocess.run(["tar", "xf", "code.tar"], cwd=tmp_path, check=True)
    ignored = shutil.ignore_patterns(".store", "data")
    root = shutil.copytree(finished, tmp_path / "study", ignore=ignored)
    values, shipped = (yaml.safe_load((at / "params.yaml").read_bytes()) for at in (root, tmp_path))
    values["methods"] = {k: v for k, v in values["methods"].items() if k in shipped["methods"]}
    values["scales"]["mini"]["grid"] |= {"rate_factor": 25, "thin": {}}
    studies.write_yaml(root / "params.yaml", values)
    theirs = os.environ | {"PYTHONPATH": f"{tmp_path / 'src'}{os.pathsep}{root / 'methods'}"}
    subprocess.run([sys.executable, "-c", RELEASES[release]], cwd=root, env=theirs, check=True)
    before = table.read(root / "data/mini/results/mine.parquet")

    assert init(root, upgrade=True) == ["params.yaml"]
    studies.edit(root, "comparisons.mini.rate_factor", 25)  # as the changelog says
    assert "shiftlab adopt" in describe(plan(studies.load(root)))
    assert sorted(finding.carried for finding in adopt(root).values()) == [1, 2, 2, 2, 2, 2]
    entries = studies.entries(root)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(
        ["dvc", "repro", "adapt_own"], cwd=root, env=os.environ | {"PATH": path}, check=True
    )
    assert studies.entries(root) == entries
    assert recomputed(root) == set()
    after = table.read(root / "data/mini/results/mine.parquet")
    assert list(map(list, after.predictions)) == list(map(list, before.predictions))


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
