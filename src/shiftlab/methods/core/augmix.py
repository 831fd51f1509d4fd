"""Crops, mirrors and AugMix of N × H × W × 3 bytes, with other draws for each image."""

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn import functional as F

AUGMIX_OPERATIONS = (
    "autocontrast",
    "equalize",
    "posterize",
    "solarize",
    "rotate",
    "shear_x",
    "shear_y",
    "translate_x",
    "translate_y",
)
CHAINS = 3  # of operations, whose results are mixed
LONGEST_CHAIN = 3

# An affine map has a row for each axis. Its columns are the two axes, and then the offset.
_X = 0
_Y = 1
_OFFSET = 2

Floats = NDArray[np.float64]


def flip(pixels: Tensor, rng: Generator) -> Tensor:
    """Mirror each image with probability 1/2."""
    mirrored = _to_device_of(pixels, rng.random(len(pixels)) < 0.5)
    return torch.where(mirrored.view(-1, 1, 1, 1), pixels.flip(2), pixels)


def crop(pixels: Tensor, padding: int, rng: Generator) -> Tensor:
    """Pad with black, and cut out a random window of the original size."""
    count, height, width, _ = pixels.shape
    padded = F.pad(pixels, (0, 0, padding, padding, padding, padding))
    windows = padded.unfold(1, height, 1).unfold(2, width, 1)
    windows = windows.permute(0, 1, 2, 4, 5, 3)  # image × top × left × row × column × channel
    top, left = _to_device_of(pixels, rng.integers(2 * padding + 1, size=(2, count)))
    return windows[torch.arange(count, device=pixels.device), top, left]


def resized_crop(pixels: Tensor, rng: Generator) -> Tensor:
    """A window of 8 to 100 % of the area, with sides from 3:4 to 4:3, at the original size."""
    count = len(pixels)
    area = rng.uniform(0.08, 1, count)
    ratio = np.exp(rng.uniform(np.log(3 / 4), np.log(4 / 3), count))
    width = np.sqrt(area * ratio).clip(max=1)
    height = np.sqrt(area / ratio).clip(max=1)
    maps = np.zeros((count, 2, 3))
    for axis, side in ((_X, width), (_Y, height)):
        maps[:, axis, axis] = side
        maps[:, axis, _OFFSET] = rng.uniform(side - 1, 1 - side)
    return _warp(pixels, maps, outside="border")


def augmix(pixels: Tensor, rng: Generator, severity: int = 3) -> Tensor:
    """Each image blended with a mix of three chains of one to three operations."""
    count = len(pixels)
    chains = _apply_chains(pixels.repeat(CHAINS, 1, 1, 1), rng, severity)
    blend = rng.random(count)
    chain_shares = rng.dirichlet([1] * CHAINS, count).T
    shares = np.vstack([1 - blend, blend * chain_shares])  # the original's comes first
    views = torch.cat([pixels, chains]).view(1 + CHAINS, *pixels.shape).float()
    weights = _to_device_of(pixels, shares).float().view(1 + CHAINS, count, 1, 1, 1)
    return (views * weights).sum(0).round().byte()


def operate(pixels: Tensor, operation: str, strength: Floats) -> Tensor:
    """One AugMix operation. Each image's `strength` is from −1 to 1; its sign is the direction."""
    from torchvision.transforms.v2 import functional as vision

    if operation in ("autocontrast", "equalize"):
        adjust = getattr(vision, operation)
        return adjust(pixels.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    level = np.abs(strength).reshape(-1, 1, 1, 1)
    if operation == "posterize":
        dropped_bits = _to_device_of(pixels, (4 + 4 * level).astype(np.uint8))
        return (pixels >> dropped_bits) << dropped_bits
    if operation == "solarize":
        threshold = _to_device_of(pixels, 255 - (256 * level).astype(np.int16))
        return torch.where(pixels > threshold, 255 - pixels, pixels)
    return _warp(pixels, _affine_maps(pixels, operation, strength), outside="zeros")


def _apply_chains(pixels: Tensor, rng: Generator, severity: int) -> Tensor:
    """Give each image a random chain of operations, in place."""
    count = len(pixels)
    lengths = rng.integers(1, LONGEST_CHAIN + 1, count)
    for link in range(LONGEST_CHAIN):
        drawn = rng.integers(len(AUGMIX_OPERATIONS), size=count)
        magnitude = rng.uniform(0.01, severity / 10, count)
        strength = magnitude * rng.choice([-1, 1], count)
        for number, operation in enumerate(AUGMIX_OPERATIONS):
            rows = np.flatnonzero((drawn == number) & (lengths > link))
            if len(rows) > 0:
                index = _to_device_of(pixels, rows)
                pixels[index] = operate(pixels[index], operation, strength[rows])
    return pixels


def _affine_maps(pixels: Tensor, operation: str, strength: Floats) -> Floats:
    """Each image's map for a rotation, a shear or a translation."""
    count, height, width, _ = pixels.shape
    maps = np.tile(np.eye(2, 3), (count, 1, 1))
    if operation == "rotate":
        angle = np.radians(np.trunc(30 * strength))
        maps[:, _X, _X] = np.cos(angle)
        maps[:, _X, _Y] = -np.sin(angle)
        maps[:, _Y, _X] = np.sin(angle)
        maps[:, _Y, _Y] = np.cos(angle)
    elif operation == "shear_x":  # the offset makes a shear turn about the top left corner
        maps[:, _X, _Y] = 0.3 * strength
        maps[:, _X, _OFFSET] = 0.3 * strength
    elif operation == "shear_y":
        maps[:, _Y, _X] = 0.3 * strength
        maps[:, _Y, _OFFSET] = 0.3 * strength
    elif operation == "translate_x":  # by whole pixels, up to a third of the side
        maps[:, _X, _OFFSET] = 2 * np.trunc(strength * width / 3) / width
    elif operation == "translate_y":
        maps[:, _Y, _OFFSET] = 2 * np.trunc(strength * height / 3) / height
    return maps


def _warp(pixels: Tensor, maps: Floats, outside: str) -> Tensor:
    """Resample by N × 2 × 3 affine maps from output to input, on a square that spans −1 to 1."""
    x = pixels.permute(0, 3, 1, 2).float()
    grid = F.affine_grid(_to_device_of(pixels, maps).float(), list(x.shape), align_corners=False)
    warped = F.grid_sample(x, grid, padding_mode=outside, align_corners=False)
    return warped.round().byte().permute(0, 2, 3, 1)


def _to_device_of(pixels: Tensor, values: ArrayLike) -> Tensor:
    """`values` as a tensor on the device of `pixels`."""
    return torch.as_tensor(values, device=pixels.device)
