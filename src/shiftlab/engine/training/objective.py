"""The training loss of a recipe."""

import math

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from shiftlab.methods.core import augmix
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.spec import Recipe

AUGMIX_WEIGHT = 12


def jensen_shannon(logits: Tensor) -> Tensor:
    """The mean KL divergence of each view from the views' mean, for views × images × classes."""
    log_p = logits.float().log_softmax(2)
    log_mean = log_p.logsumexp(0) - math.log(len(logits))
    return (log_p.exp() * (log_p - log_mean)).sum(2).mean()


def turned(images: Tensor, every_turn: bool) -> tuple[Tensor, Tensor]:
    """Images in quarter turns, and how many each got: all four each, or a quarter of them each."""
    groups = [images] * 4 if every_turn else images.tensor_split(4)
    views = [group.rot90(turns, (2, 3)) for turns, group in enumerate(groups)]
    labels = [torch.full((len(view),), turns) for turns, view in enumerate(views)]
    return torch.cat(views), torch.cat(labels).to(images.device)


def augmented(pixels: Tensor, recipe: Recipe, rng: Generator) -> Tensor:
    """Views × images × H × W × 3: the plain view, and two more under AugMix."""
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
    images = classifier.preprocess(views.flatten(0, 1))
    logits = classifier.module(images).float().unflatten(0, (len(views), -1))
    total = F.cross_entropy(logits[0], labels)
    if recipe.augmix:
        total = total + AUGMIX_WEIGHT * jensen_shannon(logits)
    if recipe.rotation:
        rotated, turns = turned(images[: len(labels)], recipe.rotation == "all")
        guesses = classifier.module.rotation_logits(rotated)  # type: ignore[operator]
        total = total + F.cross_entropy(guesses.float(), turns)
    return total
