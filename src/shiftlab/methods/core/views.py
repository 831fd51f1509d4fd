"""Augmented views of a batch, drawn from a method's own random numbers."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from shiftlab.methods.core import augmix
from shiftlab.methods.core.augment import Normalisation, jittered
from shiftlab.methods.core.method import Method

Kind = Literal["jitter", "strong", "augmix"]
SMALL = 64  # pixels a side, up to which AugMix starts from CIFAR's crop and not from ImageNet's


def view(
    method: Method, images: Tensor, kind: Kind = "jitter", number: int = 0, of: Tensor | None = None
) -> Tensor:
    """One view of each image, normalised as the images are. They may be a part `of` a batch.

    It obeys the method's settings `flip` and `views`, if it has them. With `views: fixed`, view
    `number` is the image mirrored, and rolled that many pixels to the right.
    """
    if getattr(method.settings, "views", None) == "fixed":
        return images.flip(3).roll(number, 3)
    flip = getattr(method.settings, "flip", True)
    scale = Normalisation.of(method.model, images if of is None else of)
    pixels, generator = scale.pixels(images), method.generator
    if kind == "augmix":
        return scale.inputs(_mixed(pixels, flip, generator))
    return scale.inputs(jittered(pixels, flip=flip, generator=generator, strong=kind == "strong"))


def _mixed(pixels: Tensor, flip: bool, generator: torch.Generator) -> Tensor:
    """MEMO's view: a crop, perhaps mirrored, under a mild AugMix."""
    rng = np.random.default_rng(int(torch.randint(2**62, (), generator=generator)))
    values = (255 * pixels.clamp(0, 1)).round().byte().permute(0, 2, 3, 1)
    small = max(pixels.shape[2:]) <= SMALL
    values = augmix.crop(values, 4, rng) if small else augmix.resized_crop(values, rng)
    values = augmix.flip(values, rng) if flip else values
    return augmix.augmix(values, rng, severity=1).permute(0, 3, 1, 2) / 255
