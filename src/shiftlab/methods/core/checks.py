"""Checks of what a caller gives a method: its seed, its classes, its images and its labels."""

from collections.abc import Iterable

import torch
from torch import Tensor

from shiftlab.errors import ShiftlabError


def checked_seed(seed: int) -> int:
    if not _is_whole(seed) or not 0 <= seed < 2**63:
        raise ShiftlabError(f"The seed is {seed!r}. Give a whole number from 0 to 2**63 - 1.")
    return int(seed)


def checked_classes(among: Iterable[int] | None) -> list[int] | None:
    """The numbers of the only classes that may be predicted, in order and without repeats."""
    if among is None:
        return None
    classes = list(among)
    all_are_numbers = all(_is_whole(number) and number >= 0 for number in classes)
    if not all_are_numbers or len(set(classes)) < 2:
        raise ShiftlabError("`among` takes the numbers of two or more classes, counted from 0.")
    return sorted({int(number) for number in classes})


def check_image_format(images: Tensor, fewest_dimensions: int) -> None:
    if not isinstance(images, Tensor) or not images.is_floating_point():
        kind = images.dtype if isinstance(images, Tensor) else type(images).__name__
        raise ShiftlabError(
            f"The images are {kind}. Give a float tensor, normalised as the model expects."
        )
    if images.ndim < fewest_dimensions or images.numel() == 0:
        raise ShiftlabError(
            f"The batch has shape {tuple(images.shape)}. Give one image or more, as "
            "images × channels × height × width."
        )


def check_image_values(images: Tensor) -> None:
    extremes = torch.stack([images.amin(), images.amax()])  # any NaN reaches both
    if not extremes.isfinite().all():
        raise ShiftlabError(
            "The batch holds NaN or infinity, so it was not used. Check how its images are "
            "loaded and normalised."
        )


def check_label_format(labels: Tensor, image_count: int) -> None:
    if labels.shape != (image_count,) or labels.is_floating_point():
        raise ShiftlabError(
            f"The labels are {labels.dtype} of shape {tuple(labels.shape)}, for {image_count} "
            "images. Give one whole class number for each image."
        )


def check_label_values(labels: Tensor, classes: int) -> None:
    out_of_range = (labels < 0) | (labels >= classes)
    if out_of_range.any():
        raise ShiftlabError(
            f"The labels run from {int(labels.min())} to {int(labels.max())}, but the model "
            f"has {classes} classes. Number them from 0 to {classes - 1}."
        )


def _is_whole(number: object) -> bool:
    """Whether `number` is an integer of Python's, NumPy's or torch's."""
    return hasattr(number, "__index__")
