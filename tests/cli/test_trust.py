"""`shiftlab doctor` and `shiftlab verify`."""

import hashlib
import shutil

import pytest
import torch
from typer.testing import CliRunner

from shiftlab.cli.main import app
from shiftlab.errors import ShiftlabError
from shiftlab.methods import reference
from shiftlab.methods.pl import PL
from shiftlab.methods.tent import Tent
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.nets.architectures import build
from shiftlab.stages import adapt
from shiftlab.store import table
from shiftlab.study.study import Study
from tests import mirror, studies

CELL = ["nhl_s4", "--model", "wrn28_10", "--method", "Tent", "--severity", "4"]
CELL += ["--corruption", "gaussian_noise"]


def shiftlab(*words):
    return " ".join(CliRunner().invoke(app, words, catch_exceptions=False).output.split())


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHIFTLAB_DATA", str(tmp_path / "downloads"))


@pytest.mark.slow
def test_the_doctor_checks_the_traces_and_estimates_each_table(tmp_path, monkeypatch):
    monkeypatch.setattr(reference, "MODELS", {"resnet": reference.MODELS["resnet"]})
    studies.write_yaml(tmp_path / "params.yaml", studies.params())
    said = shiftlab("doctor")
    assert f"all {len(reference.cases('resnet'))} match the authors' programs" in said
    assert all(word in said for word in ["thread", "driver", "net", "timed", "own_mini", "hours"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["params.yaml"]

    monkeypatch.setattr(Tent, "loss", lambda self, batch: batch.logits.square().mean())
    with pytest.raises(ShiftlabError, match=r"tent on resnet by .*Do not trust"):
        shiftlab("doctor")


def test_a_dry_run_lists_the_published_value_and_all_that_it_takes(tmp_path):
    said = shiftlab("verify", *CELL, "--dry-run")
    assert "wrn28_10 cifar10_c tent 4 gaussian_noise" in said
    assert "Runs: 4, over 40,000 images. Training: none." in said  # three seeds, and Source
    assert "Files: cifar10_c and the weights of wrn28_10. Download: 3.1 GB." in said
    assert "Training: resnet26." in shiftlab(
        "verify", *CELL[:1], *CELL[3:], "--model", "resnet26", "--dry-run"
    )
    assert list(tmp_path.iterdir()) == []


def test_one_corruption_of_imagenet_c_needs_one_archive_and_no_imagenet():
    said = shiftlab(
        "verify", "cfa_13", "--model", "vit_b16", "--corruption", "zoom-blur", "--dry-run"
    )
    assert "Files: imagenet_c and the weights of vit_b16. Download: 7.5 GB." in said


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nhl_s44"], "Did you mean 'nhl_s4'"),
        (["nhl_s4", "--model", "wrn28"], "--model: .* Did you mean 'wrn28_10'"),
        (["nhl_s4", "--severity", "5"], "--severity: .* Choose from: 1, 2, 3, 4"),
    ],
)
def test_a_selector_that_matches_nothing_is_named(words, message):
    with pytest.raises(ShiftlabError, match=message):
        shiftlab("verify", *words)


@pytest.mark.slow
def test_verify_fetches_only_its_cells_files_and_its_runs_count_towards_the_study(tmp_path, capsys):
    served = tmp_path / "served"
    mirror.build(served)
    tiny = ModelCatalog({}, served).spec("tiny_wrn28_10")
    torch.save(build(tiny.architecture, 10, **tiny.options).state_dict(), served / "wrn.pth")
    with mirror.serve(served) as server:
        weights = {
            "weights": f"{server.url}/wrn.pth",
            "checksum": hashlib.sha256((served / "wrn.pth").read_bytes()).hexdigest(),
        }
        values = studies.read_yaml(studies.REPOSITORY / "params.yaml")
        values |= {"scale": "paper", "datasets": mirror.overrides(server.url)}
        values |= {"models": {"wrn28_10": {"options": tiny.options, **weights}}}
        values["compute"] = {"workers": 1, "device": "cpu"}
        only = {
            "corruptions": ["gaussian_noise"],
            "severities": [4],
            "skip": ["resnet26", "ttt", "wrn40_2"],
        }
        values["scales"]["paper"]["tables"] = ["nhl_s4"]
        values["scales"]["paper"]["grid"] |= only
        studies.write_yaml(tmp_path / "params.yaml", values)

        said = shiftlab("verify", *CELL)
        assert sorted(name for name, _ in server.requests) == ["CIFAR-10-C.tar", "wrn.pth"]
        assert "tent runs: 3 to compute" in said
        assert "other checkpoint" in said  # a miniature gets no difference
        study = Study.load()
        studies.prepare(study)
    adapt.run(study, "tent")
    assert "tent runs: 0 to compute, 3 already" in capsys.readouterr().err


@pytest.mark.slow
def test_verify_computes_a_kept_cell_again_and_prints_both_numbers(tmp_path, monkeypatch):
    values = studies.params()
    values["scales"]["mini"]["keep_results"] = True
    study = studies.load(tmp_path, values)
    studies.everything(study)
    kept = table.read(study.layout.results("pl")).set_index("corruption").error["snow"]
    shutil.rmtree(tmp_path / "data")
    committed = sorted(tmp_path.glob("results/**/*"))
    cell = ["own_mini", "--scale", "mini", "--method", "pl", "--corruption", "snow"]
    said = shiftlab("verify", *cell)
    assert "ours committed difference" in said
    assert f"snow batch 64 {kept:.1f} {kept:.1f} +0.0" in said

    # No key sees this change, as none would see another machine.
    monkeypatch.setattr(PL, "step", lambda self, images, _: -self.predict(images).logits)
    said = shiftlab("verify", *cell)
    assert float(said.split()[-1]) > 10
    assert sorted(tmp_path.glob("results/**/*")) == committed
