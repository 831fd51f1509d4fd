"""Work survives an upgrade that keeps its numbers, and only such an upgrade."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import torch
import yaml

import shiftlab
from shiftlab import tensorfile
from shiftlab.adoption import adopt as adoption
from shiftlab.adoption import fingerprints, probes
from shiftlab.adoption.outdated import Finding
from shiftlab.cli.init import init
from shiftlab.engine.training import loop
from shiftlab.errors import ShiftlabError
from shiftlab.keys import code
from shiftlab.methods import METHODS, lookup
from shiftlab.methods.pl import PL
from shiftlab.models import checkpoint
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.weights.pretrained import assemble
from shiftlab.store import table
from shiftlab.study import released
from shiftlab.study.plan import describe, plan
from tests import studies
from tests.studies import recomputed, replace

FILES = Path(__file__).parent / "released"
STAGES = """
from pathlib import Path
from shiftlab.{home}.init import init
from shiftlab.{stages} import adapt, download, finetune, source_stats
from shiftlab.{study}.study import Study

init(Path())
study = Study.load()
for stage in (download, finetune, source_stats):
    stage.run(study)
for method in ("source", "pl", "cfa", "cfa_f", "mine"):
    adapt.run(study, method)
"""
RELEASES = {
    "0393d24": STAGES.format(home="pipeline", stages="pipeline.stages", study="pipeline"),
    "71a21ee": STAGES.format(home="cli", stages="pipeline.stages", study="study"),
    "6db3318": STAGES.format(home="cli", stages="stages", study="study"),
}


def findings(root, sample=1):
    outcomes = adoption.adopt(studies.load(root), sample)
    return [outcome for outcome in outcomes if isinstance(outcome, Finding)]


def adopt(root):
    """The study is in no repository, so its runs are sampled and not probed."""
    return {finding.what: finding for finding in findings(root)}


def test_new_code_with_the_same_numbers_adopts_everything_and_rewrites_nothing(root, package):
    before = shiftlab.load_runs(root)
    files = studies.entries(root)
    replace(package / "engine/feeding.py", "AHEAD = 2", "AHEAD = 3")
    assert plan(studies.load(root))["done"] == 0
    assert {what: (each.adopted, each.refused) for what, each in adopt(root).items()} == {
        "model weights": (1, 0),
        **{f"{name} runs": (2, 0) for name in ("source", "pl", "cfa", "cfa_f", "mine")},
    }
    assert plan(studies.load(root))["stale"] == []
    assert recomputed(root) == set()
    assert files.items() <= studies.entries(root).items()
    after = shiftlab.load_runs(root)
    assert after.error.equals(before.error)
    earlier = {json.loads(key)["parts"]["code"] for key in before.key}
    assert {json.loads(note)["from"]["code"] for note in after.adopted.dropna()} == earlier
    assert findings(root) == []


def test_another_torch_is_adopted_after_the_start_of_each_training(root, monkeypatch):
    monkeypatch.setattr(code, "_version", lambda name: "99" if name == "torch" else version(name))
    outcomes = adopt(root)
    assert "the first 2 steps" in outcomes["model weights"].evidence
    assert [each.difference for each in outcomes.values() if each.refused] == []
    assert recomputed(root) == set()


def test_other_predictions_are_refused_and_shown_however_often_one_asks(root, package, monkeypatch):
    replace(package / "engine/feeding.py", "AHEAD = 2", "AHEAD = 3")
    monkeypatch.setattr(PL, "step", lambda self, images, _: -self.predict(images).logits)
    outcomes = adopt(root)
    assert outcomes["cfa runs"].adopted == 2
    assert outcomes["pl runs"].adopted == 0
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
    assert [each.adopted for each in findings(root)] == [2, 2, 0]
    assert [each["count"] for each in plan(studies.load(root))["stale"]] == [2]


def test_a_training_that_differs_only_at_its_end_is_refused(root, package, monkeypatch):
    replace(package / "engine/training/loop.py", "(step + 1) / recipe.warmup", "step")
    rate = loop.learning_rate
    monkeypatch.setattr(
        loop, "learning_rate", lambda r, step, *rest: rate(r, step, *rest) * (step < 18)
    )
    ((what, finding),) = adopt(root).items()
    assert (what, finding.adopted, finding.refused) == ("model weights", 0, 1)


def test_other_images_are_never_adopted(root, package):
    replace(package / "methods/pl.py", "def loss", "other = 1\n\n    def loss")
    shutil.copy(root / "field/a/0.png", root / "field/b/0.png")
    assert adopt(root)["pl runs"].adopted == 1
    assert "pl/field" in recomputed(root)


@pytest.mark.slow
def test_every_method_has_a_probe_that_runs_and_learns():
    """A probe that fails, or whose method never steps, would vouch for anything."""
    for name in METHODS:
        tried = list(probes.of_method(name, lookup(name)))[:2]  # its defaults
        usual = fingerprints.of_all(tried, {})
        ran = [probe for probe, x in zip(tried, usual, strict=True) if fingerprints.FAILED not in x]
        assert ran, usual
        if "lr" in (settings := json.loads(ran[0]["run"]["settings_json"])):
            faster = json.dumps(settings | {"lr": 1.001 * settings["lr"]})
            other = ran[0] | {"run": ran[0]["run"] | {"settings_json": faster}}
            assert len(set(fingerprints.of_all([ran[0], other], {}))) == 2, name


@pytest.mark.slow
def test_probes_adopt_in_a_clone_without_data_and_refuse_a_changed_loss_alone(finished, tmp_path):
    values = studies.read_yaml(finished / "params.yaml")
    values["scales"]["mini"]["keep_results"] = True
    values["comparisons"]["mini"]["methods"] = ["source", "pl", "cfa"]
    values["own_methods"] = {}
    clone = studies.Project(tmp_path / "clone", values)
    for folder in ("train", "test", "field"):
        shutil.copytree(finished / folder, clone.root / folder)
    run_all = "from tests import studies; studies.everything(studies.load(studies.Path()))"
    clone.run(
        sys.executable, "-c", f"import sys; sys.path.append({str(studies.REPOSITORY)!r}); {run_all}"
    )
    for folder in ("train", "test", "field", "data", ".store"):
        shutil.rmtree(clone.root / folder)
    clone.run("git", "add", "--all")
    clone.run("git", "commit", "--quiet", "--message", "Results")
    clone.env["ATEN_CPU_CAPABILITY"] = "default"  # so that no stored run would come out the same

    package = clone.root / "src/shiftlab"
    replace(package / "methods/core/loop.py", "_admit_labels", "_checked_labels")
    replace(package / "methods/core/loop.py", "cannot be moved", "is never moved")
    replace(package / "methods/pl.py", "return ", "return 1.001 * ")
    said = clone.run("shiftlab", "adopt", succeeds=False)
    assert "cfa runs: 3 adopted" in said
    assert "pl runs: 3 refused" in said
    assert re.search(r"No probe ran these changed lines.*\n- .*core/loop.py: \d+", said)
    stale = json.loads(clone.run("shiftlab", "plan", "--json"))["stale"]
    assert stale == [{"work": "pl runs", "count": 3, "why": "other code"}]
    changed = clone.run("git", "status", "--porcelain", "results/mini")
    assert changed == ""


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
    if release != "6db3318":  # before it, the grid's factor reached a comparison
        studies.edit(root, "comparisons.mini.rate_factor", 25)
    assert "shiftlab adopt" in describe(plan(studies.load(root)))
    with pytest.warns(UserWarning, match="15 of these 15 runs"):
        assert len(shiftlab.load_runs(root, arrays=True)) == 15
    assert [finding for finding in findings(root) if finding.refused] == []
    assert plan(studies.load(root))["stale"] == []
    assert shiftlab.load_runs(root).adopted.notna().sum() >= 10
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

    (run,) = released.read_results(FILES / "results.parquet", table.RESULTS.names).itertuples()
    arrays, info = tensorfile.read(FILES / "run.safetensors", "run", 1, "")
    assert (run.method, run.images, run.labels) == ("cfa", 128, None)
    assert run.predictions.tolist() == arrays["predictions"].tolist()
    assert run.error == info["error"] == pytest.approx(run.curve.mean())
    assert table.read(FILES / "costs.parquet").seconds.tolist() == [info["seconds"]]


def test_the_formats_of_the_third_release_open_whole(tmp_path, capsys):
    folder = FILES / "0.3"
    stats = shiftlab.SourceStats.load(folder / "moments.safetensors")
    own = json.loads((folder / "model.json").read_text()) | {"trained": "trained.safetensors"}
    model = assemble(ModelCatalog({"net": own}, tmp_path, folder), "net", 10)
    assert "does not record its classes" in capsys.readouterr().err
    assert shiftlab.adapt(model.module, "cfa", stats=stats)(torch.zeros(2, 3, 32, 32)).shape == (
        2,
        10,
    )
    own["recipe"]["steps"] += 1
    with pytest.raises(ShiftlabError, match="the recipe's steps"):
        assemble(ModelCatalog({"net": own}, tmp_path, folder), "net", 10)

    (run,) = released.read_results(folder / "results/cfa.parquet", table.RESULTS.names).itertuples()
    arrays, info = tensorfile.read(folder / "run.safetensors", "run", 1, "")
    assert run.predictions.tolist() == arrays["predictions"].tolist()
    assert run.error == pytest.approx(100 * (run.predictions != run.labels).mean())
    assert run.seconds == info["seconds"]


@pytest.mark.parametrize("results", ["results.parquet", "../../engine/results_format_2.parquet"])
def test_results_that_an_earlier_report_kept_are_loaded_and_are_not_current(tmp_path, results):
    studies.write_yaml(tmp_path / "params.yaml", studies.params())
    (tmp_path / "reports/mini/results").mkdir(parents=True)
    shutil.copy(FILES / results, tmp_path / "reports/mini/results/any.parquet")
    with pytest.warns(UserWarning, match="`current` false"):
        runs = shiftlab.load_runs(tmp_path, arrays=True)
    kept = table.read(FILES / results)
    assert (list(runs.index), list(runs.error)) == (list(kept.id), list(kept.error))
    assert list(map(list, runs.predictions)) == list(map(list, kept.predictions))
    assert not runs.current.any()
