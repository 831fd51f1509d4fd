"""A target's classes meet the model's by name or number, in a study as in the command."""

import csv
import shutil

import pytest
import torch
from typer.testing import CliRunner

from shiftlab import ShiftlabError
from shiftlab.cli.main import app
from shiftlab.models.checkpoint import load
from shiftlab.report.results import Results
from tests import studies


def source_run(root, names=None, **keys):
    """Source's run on the folder `field`, with its class folders a, b and c renamed."""
    for old in "abc":
        (root / "field" / old).rename(root / "field" / f"moved {old}")
    for old, new in zip("abc", names or "abc", strict=True):
        folder = root / "field" / f"moved {old}"
        folder.rename(root / "field" / new) if new else shutil.rmtree(folder)
    studies.edit(root, "datasets.field", {"kind": "folder", "test": "field", "crop": 32} | keys)
    studies.edit(
        root, "comparisons.mini", {"model": "net", "targets": "field", "methods": "source"}
    )
    study = studies.load(root)
    studies.everything(study)
    return Results.load(study).records(next(study.items[0].needs()))[0]


@pytest.mark.parametrize(
    ("names", "keys", "labels"),
    [
        (["a", "B", "C"], {}, [1, 2, 0]),  # capitals sort first
        (["0", "1", "02"], {}, [0, 2, 1]),
        (["1", "2", "3"], {}, [0, 1, 2]),
        (["", "b", "c"], {}, [1, 2]),
        (["z", "y", "x"], {"classes": ["z", "y", "x"]}, [2, 1, 0]),
    ],
)
def test_a_study_and_the_command_give_a_folder_the_same_labels_and_answers(
    root, names, keys, labels
):
    run = source_run(root, names, **keys)
    assert run.truth.labels[::8].tolist() == labels
    if not keys:
        model = root / "data/mini/models/net.safetensors"
        words = [
            "adapt",
            root / "field",
            "--model",
            model,
            "--method",
            "source",
            "--out",
            root / "out",
        ]
        said = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).output
        rows = list(csv.DictReader((root / "out/predictions.csv").read_text().splitlines()))
        assert ["abc".index(row["class_name"]) for row in rows] == run.outputs.predictions.tolist()
        assert f"{run.error:.1f} % before" in said


@pytest.mark.parametrize(
    ("names", "keys", "message"),
    [
        (["ant", "bee", "cow"], {}, "has the class 'ant', which net does not know"),
        (["", "2", "3"], {}, "has the class '3'.*count from 1"),
        (None, {"among": ["a", "b"]}, "lacks 'c'"),
        (None, {"among": ["a", "b", "d"]}, "has no class 'd'"),
    ],
)
def test_what_cannot_be_matched_is_refused(root, names, keys, message):
    with pytest.raises(ShiftlabError, match=message):
        source_run(root, names, **keys)


def test_among_keeps_predictions_to_the_listed_classes(root):
    (root / "subset.txt").write_text("\ufeffB\r\nc\r\n")
    run = source_run(root, ["b", "c", ""], among="subset.txt")  # the images of a are called b
    assert set(run.outputs.predictions) <= {1, 2} and set(run.truth.labels) == {1, 2}


def test_a_model_that_is_fed_wrongly_stops_the_study(root):
    trained = load(root / "data/mini/models/net.safetensors")
    torch.save(trained.module.state_dict(), root / "plain.pt")
    own = {"like": "net", "weights": "plain.pt", "recipe": None, "mean": [0.0, 1.0, 1.0]}
    studies.edit(root, "models.plain", own)
    studies.edit(root, "comparisons.mini.model", "plain")
    with pytest.raises(ShiftlabError, match=r"the source of plain, .* with --mean"):
        studies.prepare(studies.load(root))
