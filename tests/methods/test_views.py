"""The augmented views that methods make of test images."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from shiftlab.methods.core.augment import Normalisation, jittered, shuffled_tiles, turned_crops
from tests.methods import tiny


def test_pixels_come_from_the_record_or_else_from_the_range():
    inputs = torch.tensor([-1.0, 0, 1]).expand(1, 3, 1, 3)  # one row, alike in all channels
    model = nn.Identity()
    guessed = Normalisation.of(model, inputs)
    assert guessed.pixels(inputs)[0, 0, 0].tolist() == [0, 0.5, 1]
    assert guessed.inputs(guessed.pixels(inputs)).equal(inputs)

    model.pretrained_cfg = {"mean": (0.5,) * 3, "std": (0.25,) * 3}
    recorded = Normalisation.of(model, inputs)
    assert recorded.pixels(inputs)[0, 0, 0].tolist() == [0.25, 0.5, 0.75]


@pytest.mark.parametrize(("flip", "width"), [(False, 9), (True, 9), (False, 11)])
def test_every_copy_is_a_padded_crop_turned_by_its_label(flip, width):
    image = tiny.pixels(3, 9, width)
    padded = F.pad(image, (4, 4, 4, 4))
    crops = padded.unfold(1, 9, 1).unfold(2, 9, 1)
    crops = crops.movedim(0, 2)  # top × left × channel × row × column
    candidates = torch.stack([crops, crops.flip(-1)])

    copies, turns = turned_crops(image, 200, flip=flip, generator=tiny.generator())
    origins = []
    for copy, turn in zip(copies, turns.tolist(), strict=True):
        turned_back = copy.rot90(-turn, dims=(1, 2))
        matches = (candidates == turned_back).flatten(3).all(3)
        (origin,) = matches.nonzero()
        origins.append(origin)

    mirrored, top, left = torch.stack(origins).T
    assert len(origins) == 200
    assert mirrored.any() == flip
    assert set(turns.tolist()) == {0, 1, 2, 3}
    assert set(top.tolist()) == set(range(9))
    assert set(left.tolist()) == set(range(width))


def test_tiles_are_kept_whole_and_shuffled_for_each_image():
    def tiles(image):
        return F.unfold(image, kernel_size=(2, 3), stride=(2, 3)).T.tolist()

    image = torch.arange(2.0 * 8 * 12).view(2, 8, 12)  # its values rise, so its tiles are sorted
    first, second = shuffled_tiles(torch.stack([image, image]), 4, tiny.generator())
    assert sorted(tiles(first)) == tiles(image)
    assert sorted(tiles(second)) == tiles(image)
    assert tiles(first) != tiles(image)
    assert tiles(first) != tiles(second)


def test_an_image_that_the_grid_does_not_divide_keeps_its_size():
    images = torch.ones(1, 3, 9, 14)
    assert shuffled_tiles(images, 4, tiny.generator()).shape == images.shape


@pytest.mark.parametrize("flip", [False, True])
def test_jitter_stays_in_range_and_mirrors_only_if_allowed(flip):
    bright_on_the_left = torch.zeros(1, 3, 16, 16)
    bright_on_the_left[..., :8] = 0.8
    generator = tiny.generator()
    views = torch.cat(
        [jittered(bright_on_the_left, flip=flip, generator=generator) for _ in range(12)]
    )
    assert views.shape[1:] == (3, 16, 16)
    assert 0 <= views.min() <= views.max() <= 1

    left = views[:, 0, 8, 3]
    right = views[:, 0, 8, 12]
    assert (left < right).any() == flip
