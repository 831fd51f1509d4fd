"""A model that is fed wrongly is found out on its source images."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from shiftlab.data.images import ImageSet
from shiftlab.errors import ShiftlabError
from shiftlab.models.checkpoint import Classifier
from shiftlab.study.clean_error import check

LABELS = np.arange(80) % 4
GREYS = np.array([32, 96, 160, 224], np.uint8)
PIXELS = np.tile(GREYS[LABELS].reshape(-1, 1, 1, 1), (1, 8, 8, 3))
SOURCE = ImageSet(LABELS, tuple("abcd"), PIXELS.__getitem__)


def nearest_grey(mean, std):
    """A model that gives the class whose grey is nearest, if its input runs from -1 to 1."""
    centres = torch.tensor(GREYS / 127.5 - 1).float()
    # The nearest centre c has the greatest 2 c x - c², where x is the mean of three channels.
    head = nn.Linear(3, 4)
    head.weight.data = centres[:, None].repeat(1, 3) * 2 / 3
    head.bias.data = -(centres**2)
    module = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)
    return Classifier(module, {"size": 8, "mean": [mean] * 3, "std": [std] * 3, "options": {}})


def test_a_model_that_is_fed_rightly_passes():
    assert check(nearest_grey(0.5, 0.5), SOURCE, "train") == (0, 80)


def test_another_normalisation_that_cures_the_error_is_named():
    model = nearest_grey(0.0, 1.0)  # which takes the greys for classes 2, 2, 3 and 3
    with pytest.raises(ShiftlabError, match=r"75\.0 % on 80 .* 0\.0 % with --mean 0\.5,0\.5,0\.5"):
        check(model, SOURCE, "train")
    assert model.module.pretrained_cfg["mean"] == (0, 0, 0)


def test_an_error_near_chance_is_refused_where_there_are_images_enough_to_tell():
    reversed_classes = replace(SOURCE, labels=3 - LABELS)
    with pytest.raises(ShiftlabError, match="Check the order of its classes"):
        check(nearest_grey(0.5, 0.5), reversed_classes, "train")
    too_few = reversed_classes.take(np.arange(8))
    assert check(nearest_grey(0.5, 0.5), too_few, "train") == (100, 8)
