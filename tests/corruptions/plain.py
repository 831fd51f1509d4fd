"""Slow, obvious versions of the corruptions, which share no arithmetic with the package's.

Each takes one square image with values from 0 to 1, its generator, and the corruption's constants.
"""

import colorsys
import io
import math
from itertools import product

import numpy as np
from PIL import Image
from scipy import ndimage

from shiftlab.data.corruptions import ice

# Blur


def defocus_blur(image, rng, radius, softness):
    grid_radius = 8 if radius <= 8 else 10
    bell_radius = 1 if radius <= 8 else 2
    grid = np.arange(-grid_radius, grid_radius + 1)
    disc = np.add.outer(grid**2, grid**2) <= radius**2
    bell = np.exp(-(np.arange(-bell_radius, bell_radius + 1) ** 2) / (2 * softness**2))
    bell /= bell.sum()
    kernel = ndimage.correlate(disc / disc.sum(), np.outer(bell, bell), mode="mirror")
    return ndimage.correlate(image, kernel[..., None], mode="mirror")


def gaussian_blur(image, rng, sigma):
    return ndimage.gaussian_filter(image, (sigma, sigma, 0), mode="nearest")


def glass_blur(image, rng, sigma, reach, passes):
    side = len(image)
    inner_side = side - 2 * reach
    last_to_first = range(side - reach, reach, -1)
    image = np.floor(255 * gaussian_blur(image, rng, sigma) + 1e-3) / 255
    for offsets in rng.integers(-reach, reach, (passes, 2, inner_side, inner_side)):
        for row, column in product(last_to_first, last_to_first):
            down, right = offsets[:, row - reach - 1, column - reach - 1]
            image[row, column] = image[row + down, column + right]
    return gaussian_blur(image, rng, sigma)


def motion_blur(image, rng, radius, sigma):
    return _trail(image, rng.uniform(-45, 45), radius, sigma)


def _trail(image, degrees, radius, sigma):
    angle = math.radians(degrees)
    copies = []
    weights = []
    for step in range(2 * radius + 1):
        down = round(step * math.sin(angle))
        right = round(step * math.cos(angle))
        copies.append(ndimage.shift(image, (-down, -right, 0), order=0, mode="nearest"))
        weights.append(math.exp(-(step**2) / (2 * sigma**2)))
    return np.round(255 * np.average(copies, axis=0, weights=weights)) / 255


def zoom_blur(image, rng, step, count):
    factors = np.arange(1, 2, step)[:count]
    enlargements = [_enlarge(image, factor) for factor in factors]
    return np.mean([image, *enlargements], axis=0)


def _enlarge(image, factor):
    side = len(image)
    centre = _centre(image, math.ceil(side / factor))
    enlarged = ndimage.zoom(centre, (factor, factor, 1), order=1, mode="nearest")
    return _centre(enlarged, side)


def _centre(image, side):
    start = (len(image) - side) // 2
    return image[start : start + side, start : start + side]


# Weather


def snow(image, rng, mean, deviation, zoom, threshold, radius, sigma, keep):
    side = len(image)
    flakes = _enlarge(rng.normal(mean, deviation, (side, side, 1)), zoom)
    flakes[flakes < threshold] = 0
    flakes = np.floor(255 * flakes.clip(0, 1)) / 255
    trails = _trail(flakes, rng.uniform(-135, -45), radius, sigma)
    grey = image @ [[0.299], [0.587], [0.114]]
    whitened = keep * image + (1 - keep) * np.maximum(image, 1.5 * grey + 0.5)
    return whitened + trails + np.rot90(trails, 2)


def frost(image, rng, keep, amount, shrink):
    side = len(image)
    pane_side = ice.SIDE // shrink
    number, top, left = rng.integers([5, pane_side, pane_side])
    pane = ice.pane(number)
    if shrink > 1:
        factors = (1 / shrink, 1 / shrink, 1)
        pane = ndimage.zoom(pane, factors, order=1, mode="nearest", grid_mode=True)
    crop = np.roll(pane, (-top, -left), axis=(0, 1))[:side, :side]
    return keep * image + amount * crop / 255


def fog(image, rng, amount, decay):
    side = len(image)
    fractal = _diamond_square(rng, 32 if side <= 32 else 64, decay)
    haze = amount * fractal[:side, :side, None]
    return (image + haze) * image.max() / (image.max() + amount)


def _diamond_square(rng, side, decay):
    noise = rng.uniform(-1, 1, (side, side))
    heights = np.zeros((side, side))
    wobble = 100

    def set_from_parents(row, column, offsets):
        parents = [heights[(row + down) % side, (column + right) % side] for down, right in offsets]
        heights[row, column] = sum(parents) / 4 + wobble**2 * noise[row, column]

    half = side // 2
    while half >= 1:
        on_grid = range(0, side, 2 * half)
        between = range(half, side, 2 * half)
        diagonal = [(-half, -half), (-half, half), (half, -half), (half, half)]
        straight = [(-half, 0), (half, 0), (0, -half), (0, half)]
        for row, column in product(between, between):
            set_from_parents(row, column, diagonal)
        for row, column in [*product(on_grid, between), *product(between, on_grid)]:
            set_from_parents(row, column, straight)
        half //= 2
        wobble /= decay
    return (heights - heights.min()) / np.ptp(heights)


def brightness(image, rng, delta):
    def brighten(pixel):
        hue, saturation, value = colorsys.rgb_to_hsv(*pixel)
        return colorsys.hsv_to_rgb(hue, saturation, min(value + delta, 1))

    return np.apply_along_axis(brighten, axis=2, arr=image)


# Digital


def contrast(image, rng, factor):
    return factor * image + (1 - factor) * image.mean(axis=(0, 1))


def saturate(image, rng, factor, offset):
    def saturate_pixel(pixel):
        hue, saturation, value = colorsys.rgb_to_hsv(*pixel)
        return colorsys.hsv_to_rgb(hue, min(factor * saturation + offset, 1), value)

    return np.apply_along_axis(saturate_pixel, axis=2, arr=image)


def elastic_transform(image, rng, alpha, sigma, jitter):
    side = len(image)
    low = side // 2 - side // 3
    high = side // 2 + side // 3
    anchors = np.array([[high, high, 1], [low, high, 1], [low, low, 1]], float)  # homogeneous
    moved = anchors.copy()
    moved[:, :2] += rng.uniform(-jitter, jitter, (3, 2))
    forward = moved.T @ np.linalg.inv(anchors.T)

    grid = np.indices((side, side))
    homogeneous_grid = np.stack([*grid, np.ones((side, side))])
    sources = np.tensordot(np.linalg.inv(forward), homogeneous_grid, axes=1)[:2]
    warped = read_at(image, sources, "mirror")

    noise = rng.uniform(-1, 1, grid.shape)
    displacement = ndimage.gaussian_filter(noise, (0, sigma, sigma), mode="reflect", truncate=3)
    return read_at(warped, grid + alpha * displacement, "reflect")


def read_at(image, coordinates, border):
    """Interpolate each channel bilinearly, at 2 x H x W coordinates."""
    channels = image.transpose(2, 0, 1)
    return np.dstack(
        [ndimage.map_coordinates(each, coordinates, order=1, mode=border) for each in channels]
    )


def jpeg_compression(image, rng, quality):
    file = io.BytesIO()
    pixels = np.round(255 * image).astype(np.uint8)
    Image.fromarray(pixels).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file)) / 255
