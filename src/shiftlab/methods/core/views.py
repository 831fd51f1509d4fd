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
    method: Method,
    images: Tensor,
    kind: Kind = "jitter",
    number: int = 0,
    of: Tensor | None = None,
) -> Tensor:
    """One view of each image, normalised as the images are.

    The view obeys the method's settings `flip` and `views`, if the method has them. With
    `views: fixed`, view `number` is the image mirrored, and rolled that many pixels to the right.
    If the images are a part of a batch, `of` is the whole batch, which better shows the range of
    the pixels.
    """
    if getattr(method.settings, "views", None) == "fixed":
        return images.flip(3).roll(number, 3)
    flip = getattr(method.settings, "flip", True)
    normalisation = Normalisation.of(method.model, images if of is None else of)
    pixels = normalisation.pixels(images)
    if kind == "augmix":
        pixels = _augmix_view(pixels, flip, method.generator)
    else:
        pixels = jittered(pixels, flip=flip, generator=method.generator, strong=kind == "strong")
    return normalisation.inputs(pixels)


def _augmix_view(pixels: Tensor, flip: bool, generator: torch.Generator) -> Tensor:
    """A crop, perhaps mirrored, under a mild AugMix."""
    seed = int(torch.randint(2**62, (), generator=generator))
    rng = np.random.default_rng(seed)
    as_bytes = (255 * pixels.clamp(0, 1)).round().byte()
    views = as_bytes.permute(0, 2, 3, 1)  # AugMix takes the channels last
    if max(pixels.shape[2:]) <= SMALL:
        views = augmix.crop(views, 4, rng)
    else:
        views = augmix.resized_crop(views, rng)
    if flip:
        views = augmix.flip(views, rng)
    views = augmix.augmix(views, rng, severity=1)
    return views.permute(0, 3, 1, 2) / 255
