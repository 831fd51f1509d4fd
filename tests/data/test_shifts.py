"""The held-out corruptions, and ImageNet's natural shifts."""

import colorsys

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from shiftlab.data.catalog import DataCatalog
from shiftlab.data.corruptions import corrupt
from shiftlab.data.readers.imagenet_classes import WNIDS

PIXELS = np.random.default_rng(0).integers(0, 256, (2, 16, 16, 3), np.uint8)
PIXELS[0, 0, :2] = [[90, 90, 90], [0, 0, 0]]


def test_saturate_and_gaussian_blur_equal_their_plain_versions():
    def saturated(rgb):
        hue, saturation, value = colorsys.rgb_to_hsv(*rgb / 255)
        return 255 * np.array(colorsys.hsv_to_rgb(hue, min(2.5 * saturation + 0.2, 1), value))

    expected = {
        "saturate": np.apply_along_axis(saturated, 3, PIXELS),
        "gaussian_blur": ndimage.gaussian_filter(PIXELS / 1, (0, 1, 1, 0), mode="nearest"),
    }
    for name, values in expected.items():
        assert np.abs(corrupt(PIXELS, name, 5, constants=32, seeds=[0, 1]) - values).max() < 1.001


def test_speckle_grows_with_the_value():
    for value in (50, 100):
        grey = np.full((4, 32, 32, 3), value, np.uint8)
        noisy = corrupt(grey, "speckle_noise", 5, constants=32, seeds=range(4))
        assert noisy.std() == pytest.approx(0.2 * value, rel=0.03)


def test_the_official_held_out_corruptions_come_from_the_sets_own_files(tmp_path):
    (folder := tmp_path / "CIFAR-10-C").mkdir()
    np.save(folder / "labels.npy", np.tile([3, 4], 5))
    for name in ("speckle_noise", "gaussian_blur", "saturate", "spatter"):
        np.save(folder / f"{name}.npy", np.full((10, 32, 32, 3), len(name), np.uint8))
    data = DataCatalog({"cifar10_c": {"counts": {"test": 2}}}, tmp_path)
    assert (data.open("cifar10_c_held_out", "test", "spatter", 5).read(np.arange(2)) == 7).all()
    assert data.lineage("imagenet_c_5000_held_out")[1] == "imagenet_c_held_out"
    assert data.download_bytes("imagenet_c_held_out") == 15_789_490_144


@pytest.mark.parametrize(
    ("name", "top", "folders"),
    [
        ("imagenet_r", "imagenet-r", [WNIDS[10], WNIDS[9]]),
        ("imagenet_v2", "imagenetv2-matched-frequency-format-val", ["10", "9"]),
    ],
)
def test_a_natural_shift_gets_imagenets_own_numbers(tmp_path, name, top, folders):
    data = DataCatalog({name: {"path": "mine", "counts": {"test": 2}}}, tmp_path, tmp_path)
    assert f"datasets.{name}.path" in data.problems(name)[0]
    for shade, folder in enumerate(folders):
        (tmp_path / "mine" / top / folder).mkdir(parents=True)
        Image.new("L", (30, 20), shade).save(tmp_path / "mine" / top / folder / "a.png")
    data.verify(name, data.prepare(name))
    images = data.open(name)
    assert dict(zip(images.read(np.arange(2))[:, 0, 0, 0], images.labels, strict=True)) == {
        0: 10,
        1: 9,
    }
    assert data.among(name) == {"imagenet_r": "present"}.get(name)
