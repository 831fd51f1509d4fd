"""The paper scale, rehearsed: its own stages and readers, on miniatures served from loopback."""

import hashlib
import json

import pytest
import torch

from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.nets.architectures import build
from shiftlab.study.study import Study
from shiftlab.study.yaml_file import read_yaml
from tests import mirror, studies

CLASSES = {"imagenet": 1000, "cifar10": 10, "cifar100": 100, "svhn": 10}


def shrunken_models(folder, url):
    """Each paper model at the size of its tiny twin. Its checkpoint is served if it has one, and
    its recipe is kept but for the length."""
    catalog = ModelCatalog({}, folder)
    models = {}
    for name in catalog.names:
        if f"tiny_{name}" not in catalog.names:
            continue
        paper = catalog.spec(name)
        tiny = catalog.spec(f"tiny_{name}")
        models[name] = {"architecture": tiny.architecture, "options": tiny.options, "size": 32}
        if paper.recipe:
            models[name]["recipe"] = {"steps": 2, "warmup": 1, "batch_size": 8, "micro_batch": 4}
        if paper.weights:
            path = folder / f"{name}.pth"
            network = build(tiny.architecture, CLASSES[paper.source], **tiny.options)
            torch.save({"state_dict": network.state_dict()}, path)
            checksum = hashlib.sha256(path.read_bytes()).hexdigest()
            models[name] |= {"weights": f"{url}/{path.name}", "checksum": checksum}
    return models


@pytest.mark.slow
def test_the_paper_scale_runs_to_its_figures_through_faulty_downloads(tmp_path):
    served = tmp_path / "served"
    mirror.build(served)
    faults = {
        "cifar-10-binary.tar.gz": ["html"],
        "noise.tar": ["drop"],
        "usps.t.bz2": ["truncate"],
        "vit_b16.pth": ["html", "drop"],
    }
    with mirror.serve(served, faults) as server:
        values = read_yaml(studies.REPOSITORY / "params.yaml")
        values["scale"] = "paper"
        values["datasets"] = mirror.overrides(server.url)
        values["models"] = shrunken_models(served, server.url)
        values["scales"]["paper"]["grid"] |= {
            "seeds": [1],
            "corruptions": ["gaussian_noise", "fog"],
            "methods": {"ttt": {"steps": 1, "copies": 4}, "dua": {"images": 2, "copies": 4}},
        }
        project = studies.Project(tmp_path / "study", values)

        output = project.run("dvc", "repro", succeeds=False)
        assert "cannot start" in output and "ILSVRC2012_img_val.tar" in output
        assert not server.requests

        project.env["SHIFTLAB_DATA"] = str(served / "data")
        project.run("dvc", "repro")
        assert not any(faults.values())  # each was met, and retried

    report = project.root / "reports/paper"
    tables = [f"cfa_{n:02}" for n in range(1, 19)] + [f"nhl_s{n}" for n in range(1, 7)]
    tables += [f"nhl_m{n}" for n in range(1, 6)]
    figures = [f"cfa_{n}" for n in range(1, 7)] + ["nhl_s1", "nhl_s2"]
    assert {f"{name}.tex" for name in tables} <= {file.name for file in report.glob("tables/*")}
    assert {f"{name}.pdf" for name in figures} <= {file.name for file in report.glob("figures/*")}
    assert project.run("dvc", "repro").count("Running stage") == 1  # download, which always runs
    study = Study.load(project.root)
    plan = json.loads(project.run("shiftlab", "plan", "--json"))
    runs = study.all_runs()
    assert plan["done"] == plan["runs"] == len({*runs, *(run.source_run for run in runs)})
