"""The batched operations against slow, obvious versions and against their distributions."""

import math
import re

import numpy as np
import pytest

from shiftlab.data.corruptions import CORRUPTIONS, corrupt, parameters
from tests.corruptions import plain

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "plain_version",
    [
        plain.defocus_blur,
        plain.glass_blur,
        plain.motion_blur,
        plain.zoom_blur,
        plain.snow,
        plain.frost,
        plain.fog,
        plain.brightness,
        plain.contrast,
        plain.elastic_transform,
        plain.jpeg_compression,
    ],
)
@pytest.mark.parametrize(("side", "constants"), [(32, 32), (48, 224)])
def test_a_corruption_equals_its_plain_version(plain_version, side, constants):
    name = plain_version.__name__
    seed = 7
    clean = np.random.default_rng(0).integers(0, 220, (side, side, 3), np.uint8)
    clean[:3, :3] = 0  # black has no hue
    for severity in range(1, 6):
        rng = np.random.default_rng([seed, CORRUPTIONS.index(name), severity])
        exact = plain_version(clean / 255, rng, *parameters(name, severity, constants))
        expected = np.floor(255 * exact.clip(0, 1) + 1e-3)
        (ours,) = corrupt(clean[None], name, severity, constants=constants, seeds=[seed])
        difference = np.abs(ours - expected)
        assert difference.max() <= 1
        assert difference.mean() < 0.01


@pytest.mark.parametrize(
    ("plain_version", "arguments"),
    [
        (plain.saturate, {"factor": 2.5, "offset": 0.2}),
        (plain.gaussian_blur, {"sigma": 1}),
    ],
)
def test_a_held_out_corruption_equals_its_plain_version(plain_version, arguments):
    clean = np.random.default_rng(0).integers(0, 256, (2, 16, 16, 3), np.uint8)
    clean[0, 0, 0] = 90  # neither grey nor black has a hue
    clean[0, 0, 1] = 0
    expected = [255 * plain_version(image / 255, rng=None, **arguments) for image in clean]
    ours = corrupt(clean, plain_version.__name__, 5, constants=32, seeds=[0, 1])
    assert np.abs(ours - np.array(expected)).max() < 1.001


def test_pixelate_averages_blocks():
    clean = np.random.default_rng(0).integers(0, 256, (1, 32, 32, 3), np.uint8)
    block_means = clean.reshape(8, 4, 8, 4, 3).mean(axis=(1, 3))
    expected = block_means.repeat(4, axis=0).repeat(4, axis=1)
    (ours,) = corrupt(clean, "pixelate", 5, constants=224, seeds=[0])
    assert np.abs(ours - expected).max() <= 1


# Noise

GREY = 102  # 0.4 of white


def corrupt_grey(name, severity):
    grey = np.full((40, 32, 32, 3), GREY, np.uint8)
    return corrupt(grey, name, severity, constants=224, seeds=range(40)).astype(float)


def test_gaussian_noise_has_its_deviation_and_is_truncated():
    noisy = corrupt_grey("gaussian_noise", severity=1)
    assert noisy.std() == pytest.approx(0.08 * 255, rel=0.01)
    assert noisy.mean() == pytest.approx(GREY - 0.5, abs=0.2)
    red = noisy[..., 0].ravel()
    green = noisy[..., 1].ravel()
    assert abs(np.corrcoef(red, green)[0, 1]) < 0.02


def test_shot_noise_counts_photons():
    photons_in_white = 3
    mean = photons_in_white * GREY / 255
    below_white = [math.exp(-mean) * mean**k / math.factorial(k) for k in range(photons_in_white)]
    expected_shares = [*below_white, 1 - sum(below_white)]
    levels, counts = np.unique(corrupt_grey("shot_noise", severity=5), return_counts=True)
    assert levels.tolist() == [0, 85, 170, 255]
    assert counts / counts.sum() == pytest.approx(expected_shares, abs=0.005)


def test_impulse_noise_hits_channels_separately():
    hit = 0.27
    noisy = corrupt_grey("impulse_noise", severity=5)
    shares = [(noisy == level).mean() for level in (0, GREY, 255)]
    assert shares == pytest.approx([hit / 2, 1 - hit, hit / 2], abs=0.005)
    untouched_pixels = (noisy == GREY).all(axis=-1)
    assert untouched_pixels.mean() == pytest.approx((1 - hit) ** 3, abs=0.01)


@pytest.mark.parametrize("value", [50, 100])
def test_speckle_grows_with_the_value(value):
    grey = np.full((4, 32, 32, 3), value, np.uint8)
    noisy = corrupt(grey, "speckle_noise", 5, constants=32, seeds=range(4))
    assert noisy.std() == pytest.approx(0.2 * value, rel=0.03)


# Constants


def assert_row_has_our_constants(row, name, constants, elastic_side):
    """Compare a row of the reference table, which may leave out an operation's last arguments."""
    unit = elastic_side if name == "elastic_transform" else 1
    cells_of_severities = row.split("|")[3:8]
    for severity, cell in enumerate(cells_of_severities, start=1):
        theirs = [unit * float(value) for value in cell.split(",")]
        ours = list(parameters(name, severity, constants))
        assert ours[: len(theirs)] == theirs


def test_constants_equal_the_reference_table(shared):
    reference = (shared / "spec/datasets.md").read_text(encoding="utf-8")
    table = re.search("### Constants(.*?)###", reference, re.DOTALL)[1]
    _headings, _rule, *rows = table.strip().splitlines()
    cifar_rows = rows[0::2]
    imagenet_rows = rows[1::2]
    for name, cifar_row, imagenet_row in zip(CORRUPTIONS, cifar_rows, imagenet_rows, strict=True):
        assert re.search(r"`(\w+)`", cifar_row)[1] == name
        assert_row_has_our_constants(cifar_row, name, constants=32, elastic_side=32)
        assert_row_has_our_constants(imagenet_row, name, constants=224, elastic_side=244)
