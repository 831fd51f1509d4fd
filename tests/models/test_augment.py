"""The augmentations of training, against Pillow and against their definitions."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from shiftlab.engine.training import objective
from shiftlab.methods.core import augmix

RAMP = np.add.outer(np.arange(32), 2 * np.arange(32))[..., None] + np.array([20, 80, 150])
PIXELS = RAMP.astype(np.uint8)
NOISE = np.random.default_rng(0).integers(0, 256, (8, 32, 32, 3), dtype=np.uint8)


def affine(*coefficients):
    return lambda image: image.transform(
        image.size, Image.Transform.AFFINE, coefficients, Image.Resampling.BILINEAR
    )


PILLOW = {
    "autocontrast": ImageOps.autocontrast,
    "equalize": ImageOps.equalize,
    "posterize": lambda image: ImageOps.posterize(image, 3),
    "solarize": lambda image: ImageOps.solarize(image, 192),
    "rotate": lambda image: image.rotate(7, Image.Resampling.BILINEAR),
    "shear_x": affine(1, 0.075, 0, 0, 1, 0),
    "shear_y": affine(1, 0, 0, 0.075, 1, 0),
    "translate_x": affine(1, 0, 2, 0, 1, 0),
    "translate_y": affine(1, 0, 0, 0, 1, 2),
}


@pytest.mark.parametrize("operation", augmix.AUGMIX_OPERATIONS)
def test_augmix_operations_are_pillows_away_from_the_border(operation):
    batch = torch.from_numpy(PIXELS)[None]
    ours = augmix.operate(batch, operation, np.array([0.25]))[0].numpy()
    expected = np.array(PILLOW[operation](Image.fromarray(PIXELS)), dtype=int)
    inner_difference = np.abs(ours - expected)[4:-4, 4:-4]
    assert inner_difference.max() <= 1


def test_resized_crops_cover_from_a_twelfth_to_all_of_the_image():
    y, x = np.mgrid[:64, :64] * 4  # the first two channels tell each pixel's place, up to 252
    image = np.stack([y, x, x], 2).astype(np.uint8)
    pixels = torch.from_numpy(image).repeat(200, 1, 1, 1)
    crops = augmix.resized_crop(pixels, np.random.default_rng(0)).float()
    top_left = crops[:, 0, 0, :2]
    bottom_right = crops[:, -1, -1, :2]
    areas = ((bottom_right - top_left) / 252).prod(1)
    assert 0.07 < areas.min() < 0.12
    assert 0.9 < areas.max() <= 1


def test_a_crop_is_a_window_of_the_padded_image():
    padded = np.pad(NOISE, [(0, 0), (2, 2), (2, 2), (0, 0)])
    crops = augmix.crop(torch.from_numpy(NOISE), 2, np.random.default_rng(0)).numpy()
    for crop, whole in zip(crops, padded, strict=True):
        windows = [whole[y : y + 32, x : x + 32] for y, x in np.ndindex(5, 5)]
        assert any(np.array_equal(window, crop) for window in windows)


def test_a_flip_mirrors_some_images_and_keeps_the_others():
    pixels = torch.from_numpy(NOISE)
    flipped = augmix.flip(pixels, np.random.default_rng(0))
    mirrored = (flipped == pixels.flip(2)).flatten(1).all(1)
    kept = (flipped == pixels).flatten(1).all(1)
    assert (mirrored ^ kept).all()
    assert mirrored.any()
    assert kept.any()


@pytest.mark.parametrize("every_turn", [True, False])
def test_a_rotation_label_counts_the_images_quarter_turns(every_turn):
    images = torch.arange(32.0).view(8, 1, 2, 2)
    views, turns = objective.rotate(images, every_turn)
    turned_back = [view.rot90(-int(k), (1, 2)) for view, k in zip(views, turns, strict=True)]
    assert torch.stack(turned_back).equal(images.repeat(4 if every_turn else 1, 1, 1, 1))
    assert set(turns.tolist()) == {0, 1, 2, 3}
