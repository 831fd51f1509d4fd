"""The training loss of a recipe."""

import math
from typing import NamedTuple

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from shiftlab.methods.core import augmix
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.spec import Recipe

AUGMIX_WEIGHT = 12


class Rotated(NamedTuple):
    images: Tensor
    turns: Tensor  # the quarter turns that each was given


def jensen_shannon(logits: Tensor) -> Tensor:
    """The mean KL divergence of each view from the views' mean, for views × images × classes."""
    log_p = logits.float().log_softmax(2)
    log_mean = log_p.logsumexp(0) - math.log(len(logits))
    return (log_p.exp() * (log_p - log_mean)).sum(2).mean()


def rotate(images: Tensor, every_turn: bool) -> Rotated:
    """Give each image all four turns, or else give each turn to a quarter of the images."""
    groups = [images] * 4 if every_turn else images.tensor_split(4)
    views = [group.rot90(turns, (2, 3)) for turns, group in enumerate(groups)]
    labels = [torch.full((len(view),), turns) for turns, view in enumerate(views)]
    return Rotated(torch.cat(views), torch.cat(labels).to(images.device))


def augmented(pixels: Tensor, recipe: Recipe, rng: Generator) -> Tensor:
    """The plain view of each image and, under AugMix, two more: views × images × H × W × 3."""
    if recipe.resized_crop:
        pixels = augmix.resized_crop(pixels, rng)
    if recipe.crop:
        pixels = augmix.crop(pixels, recipe.crop, rng)
    if recipe.flip:
        pixels = augmix.flip(pixels, rng)
    if not recipe.augmix:
        return pixels[None]
    mixed = augmix.augmix(pixels.repeat(2, 1, 1, 1), rng)
    return torch.cat([pixels, mixed]).unflatten(0, (3, -1))


def loss(classifier: Classifier, recipe: Recipe, views: Tensor, labels: Tensor) -> Tensor:
    """The plain view's cross-entropy, with the recipe's terms for AugMix and for rotation."""
    images = classifier.preprocess(views.flatten(0, 1))
    logits = classifier.module(images).float().unflatten(0, (len(views), -1))
    total = F.cross_entropy(logits[0], labels)
    if recipe.augmix:
        total = total + AUGMIX_WEIGHT * jensen_shannon(logits)
    if recipe.rotation:
        plain_view = images[: len(labels)]
        rotated = rotate(plain_view, every_turn=recipe.rotation == "all")
        turn_logits = classifier.module.rotation_logits(rotated.images)  # type: ignore[operator]
        total = total + F.cross_entropy(turn_logits.float(), rotated.turns)
    return total
