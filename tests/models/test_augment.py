import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from shiftlab.engine.training import objective
from shiftlab.methods.core import augmix

RAMP = np.add.outer(np.arange(32), 2 * np.arange(32))[..., None] + np.array([20, 80, 150])
PIXELS = RAMP.astype(np.uint8)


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
    ours = augmix.operate(torch.from_numpy(PIXELS)[None], operation, np.array([0.25]))[0].numpy()
    expected = np.array(PILLOW[operation](Image.fromarray(PIXELS)), dtype=int)
    assert np.abs(ours - expected)[4:-4, 4:-4].max() <= 1


def test_resized_crops_cover_from_a_twelfth_to_all_of_the_image():
    y, x = np.mgrid[:64, :64] * 4
    pixels = torch.from_numpy(np.stack([y, x, x], 2).astype(np.uint8)).repeat(200, 1, 1, 1)
    crops = augmix.resized_crop(pixels, np.random.default_rng(0)).float()
    areas = ((crops[:, -1, -1, :2] - crops[:, 0, 0, :2]) / 252).prod(1)
    assert 0.07 < areas.min() < 0.12 and 0.9 < areas.max() <= 1


@pytest.mark.parametrize("every_turn", [True, False])
def test_a_rotation_label_counts_the_images_quarter_turns(every_turn):
    images = torch.arange(32.0).view(8, 1, 2, 2)
    views, turns = objective.turned(images, every_turn)
    back = [view.rot90(-int(k), (1, 2)) for view, k in zip(views, turns, strict=True)]
    assert torch.stack(back).equal(images.repeat(4 if every_turn else 1, 1, 1, 1))
    assert set(turns.tolist()) == {0, 1, 2, 3}
