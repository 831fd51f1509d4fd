"""The held-out corruptions, and ImageNet's natural shifts."""

import numpy as np
import pytest
from PIL import Image

from shiftlab.data.readers.imagenet_classes import WNIDS
from tests.data.helpers import read_all


def test_the_official_held_out_corruptions_come_from_the_sets_own_files(make_catalog, tmp_path):
    folder = tmp_path / "root" / "CIFAR-10-C"
    folder.mkdir(parents=True)
    np.save(folder / "labels.npy", np.tile([3, 4], 5))
    shades = {"speckle_noise": 10, "gaussian_blur": 20, "saturate": 30, "spatter": 40}
    for corruption, shade in shades.items():
        np.save(folder / f"{corruption}.npy", np.full((10, 32, 32, 3), shade, np.uint8))

    catalog = make_catalog(cifar10_c={"counts": {"test": 2}})
    images = catalog.open("cifar10_c_held_out", "test", "spatter", 5)
    assert len(images) == 2
    assert (read_all(images) == shades["spatter"]).all()


def test_imagenets_held_out_corruptions_have_an_archive_of_their_own(make_catalog):
    catalog = make_catalog()
    assert catalog.lineage("imagenet_c_5000_held_out")[1] == "imagenet_c_held_out"
    assert catalog.download_bytes("imagenet_c_held_out") == 15_789_490_144


@pytest.mark.parametrize(
    ("name", "top_folder", "class_folders", "among"),
    [
        ("imagenet_r", "imagenet-r", {10: WNIDS[10], 9: WNIDS[9]}, "present"),
        ("imagenet_v2", "imagenetv2-matched-frequency-format-val", {10: "10", 9: "9"}, None),
    ],
)
def test_a_natural_shift_gets_imagenets_own_numbers(
    make_catalog, tmp_path, name, top_folder, class_folders, among
):
    catalog = make_catalog(**{name: {"path": "mine", "counts": {"test": 2}}})
    (problem,) = catalog.problems(name)
    assert f"datasets.{name}.path" in problem

    for class_number, class_folder in class_folders.items():
        folder = tmp_path / "mine" / top_folder / class_folder
        folder.mkdir(parents=True)
        Image.new("L", (30, 20), color=class_number).save(folder / "a.png")
    catalog.verify(name, catalog.prepare(name))
    images = catalog.open(name)
    shades = read_all(images)[:, 0, 0, 0]
    assert sorted(images.labels) == [9, 10]
    assert images.labels.tolist() == shades.tolist()
    assert catalog.among(name) == among
