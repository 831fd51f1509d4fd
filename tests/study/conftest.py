"""A finished study of photographs, with a method of the user's, and code that a test may edit."""

import shutil

import numpy as np
import pytest
from PIL import Image

from shiftlab.files import PACKAGE
from shiftlab.keys import code
from tests import studies

MINE = """
from shiftlab import GradientMethod
from helpers.losses import sharpness

class Mine(GradientMethod):
    def loss(self, batch):
        return sharpness(batch.logits)
"""
HELPER = """
from .scales import SCALE

def sharpness(z):
    return -SCALE * z.softmax(1).amax(1).mean()
"""


def photographs(folder, seed):
    rng = np.random.default_rng(seed)
    for name, colour in zip("abc", ([90, 120, 120], [120, 90, 120], [120, 120, 90]), strict=True):
        (folder / name).mkdir(parents=True)
        for number in range(8):
            pixels = colour + rng.integers(-60, 60, (32, 32, 3))
            Image.fromarray(pixels.astype("u1")).save(folder / name / f"{number}.png")


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    root = tmp_path_factory.mktemp("finished")
    for seed, name in enumerate(["train", "test", "field"]):
        photographs(root / name, seed)
    (root / "methods/helpers").mkdir(parents=True)
    (root / "methods/mine.py").write_text(MINE)
    (root / "methods/helpers/losses.py").write_text(HELPER)
    (root / "methods/helpers/scales.py").write_text("SCALE = 1\n")
    values = studies.params(own_methods={"mine": {}})
    values["datasets"] = {
        "photos": {"kind": "folder", "train": "train", "test": "test", "crop": 32},
        "field": {"kind": "folder", "test": "field", "crop": 32},
        "spoilt": {"kind": "corrupted", "base": "photos", "constants": 32},
    }
    recipe = {"steps": 20, "epochs": None, "warmup": 3, "batch_size": 8}
    values["models"]["net"] |= {"source": "photos", "recipe": recipe, "stats_images": None}
    values["comparisons"]["mini"] |= {
        "targets": ["spoilt", "field"],
        "methods": ["source", "pl", "cfa", "cfa_f", "mine"],
        "batch_size": 8,
    }
    values["scales"]["mini"]["grid"] |= {"images": None, "corruptions": ["snow", "fog"]}
    values["scales"] = {"mini": values["scales"]["mini"]}
    studies.everything(studies.load(root, values))
    return root


@pytest.fixture
def root(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "study")


@pytest.fixture
def package(tmp_path, monkeypatch):
    """Keys are taken from this copy, though the installed code is what runs."""
    ignored = shutil.ignore_patterns("template", "__pycache__")
    copy = shutil.copytree(PACKAGE, tmp_path / "shiftlab", ignore=ignored)
    monkeypatch.setattr(code, "PACKAGE", copy)
    return copy
