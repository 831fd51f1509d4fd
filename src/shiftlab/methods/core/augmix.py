"""Crops, mirrors and AugMix of N×H×W×3 bytes, drawn for each image, for training and MEMO."""

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn import functional as F

AUGMIX_OPERATIONS = (
    *("autocontrast", "equalize", "posterize", "solarize"),
    *("rotate", "shear_x", "shear_y", "translate_x", "translate_y"),
)


def _to_device(pixels: Tensor, values: ArrayLike) -> Tensor:
    return torch.as_tensor(values, device=pixels.device)


def flip(pixels: Tensor, rng: Generator) -> Tensor:
    chosen = _to_device(pixels, rng.random(len(pixels)) < 0.5)
    return torch.where(chosen.view(-1, 1, 1, 1), pixels.flip(2), pixels)


def crop(pixels: Tensor, padding: int, rng: Generator) -> Tensor:
    """Pad with black, and cut out a random window of the original size."""
    count, height, width, _ = pixels.shape
    padded = F.pad(pixels, (0, 0, padding, padding, padding, padding))
    windows = padded.unfold(1, height, 1).unfold(2, width, 1).permute(0, 1, 2, 4, 5, 3)
    top, left = _to_device(pixels, rng.integers(2 * padding + 1, size=(2, count)))
    return windows[torch.arange(count, device=pixels.device), top, left]


def _warp(pixels: Tensor, maps: NDArray[np.float64], outside: str) -> Tensor:
    """Resample by N×2×3 affine maps from output to input, on a square that spans −1 to 1."""
    x = pixels.permute(0, 3, 1, 2).float()
    grid = F.affine_grid(_to_device(pixels, maps).float(), list(x.shape), align_corners=False)
    warped = F.grid_sample(x, grid, padding_mode=outside, align_corners=False)
    return warped.round().byte().permute(0, 2, 3, 1)


def resized_crop(pixels: Tensor, rng: Generator) -> Tensor:
    """A window of 8 to 100 % of the area, with sides from 3:4 to 4:3, at the original size."""
    area = rng.uniform(0.08, 1, len(pixels))
    ratio = np.exp(rng.uniform(np.log(3 / 4), np.log(4 / 3), len(pixels)))
    maps = np.zeros((len(pixels), 2, 3))
    for axis, side in enumerate(np.sqrt([area * ratio, area / ratio]).clip(max=1)):
        maps[:, axis, axis], maps[:, axis, 2] = side, rng.uniform(side - 1, 1 - side)
    return _warp(pixels, maps, "border")


def operate(pixels: Tensor, operation: str, strength: NDArray[np.float64]) -> Tensor:
    """One AugMix operation. Each image's `strength` is from −1 to 1; its sign is the direction."""
    from torchvision.transforms.v2 import functional as vision

    if operation in ("autocontrast", "equalize"):
        return getattr(vision, operation)(pixels.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    level = np.abs(strength).reshape(-1, 1, 1, 1)
    if operation == "posterize":
        dropped = _to_device(pixels, (4 + 4 * level).astype(np.uint8))
        return pixels >> dropped << dropped
    if operation == "solarize":
        kept = _to_device(pixels, 255 - (256 * level).astype(np.int16))
        return torch.where(pixels > kept, 255 - pixels, pixels)
    maps = np.tile(np.eye(2, 3), (len(pixels), 1, 1))
    axis = int(operation.endswith("_y"))
    if operation == "rotate":
        angle = np.radians(np.trunc(30 * strength))
        maps[:, 0, 0] = maps[:, 1, 1] = np.cos(angle)
        maps[:, 0, 1], maps[:, 1, 0] = -np.sin(angle), np.sin(angle)
    elif operation.startswith("shear"):  # about the top left corner
        maps[:, axis, 1 - axis] = maps[:, axis, 2] = 0.3 * strength
    else:
        side = pixels.shape[2 - axis]
        maps[:, axis, 2] = 2 * np.trunc(strength * side / 3) / side
    return _warp(pixels, maps, "zeros")


def augmix(pixels: Tensor, rng: Generator, severity: int = 3) -> Tensor:
    """Each image blended with a mix of three chains of one to three operations."""
    count = len(pixels)
    chains = pixels.repeat(3, 1, 1, 1)
    depths = rng.integers(1, 4, len(chains))
    for depth in range(3):
        drawn = rng.integers(len(AUGMIX_OPERATIONS), size=len(chains))
        strength = rng.uniform(0.01, severity / 10, len(chains)) * rng.choice([-1, 1], len(chains))
        for number, operation in enumerate(AUGMIX_OPERATIONS):
            if len(rows := np.flatnonzero((drawn == number) & (depths > depth))):
                chosen = _to_device(pixels, rows)
                chains[chosen] = operate(chains[chosen], operation, strength[rows])
    blend = rng.random(count)
    shares = np.vstack([1 - blend, blend * rng.dirichlet([1, 1, 1], count).T])
    views = torch.cat([pixels, chains]).view(4, *pixels.shape).float()
    weights = _to_device(pixels, shares).float().view(4, count, 1, 1, 1)
    return (views * weights).sum(0).round().byte()
