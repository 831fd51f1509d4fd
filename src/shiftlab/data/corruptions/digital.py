"""Contrast, elastic warping, pixelation and JPEG."""

import io

import numpy as np
from PIL import Image

from shiftlab.data.corruptions.planes import Floats, Rngs, resample, smooth
from shiftlab.data.images import Pixels


def contrast(x: Pixels, rngs: Rngs, factor: float) -> Floats:
    planes = np.ascontiguousarray(x.transpose(0, 3, 1, 2), np.float32)
    means = planes.mean(axis=(2, 3), keepdims=True)
    return ((planes - means) * factor + means).transpose(0, 2, 3, 1)


def elastic_transform(x: Pixels, rngs: Rngs, alpha: float, sigma: float, jitter: float) -> Floats:
    """A random affine warp, then a smooth random displacement of every pixel."""
    _, height, width, _ = x.shape
    rows, columns = np.indices((height, width), np.float32)
    planes = np.ascontiguousarray(x.transpose(3, 0, 1, 2), np.float32)

    anchors = np.array([[1, 1], [-1, 1], [-1, -1]]) * (min(height, width) // 3)
    anchors += [height // 2, width // 2]
    moved = np.stack([anchors + rng.uniform(-jitter, jitter, (3, 2)) for rng in rngs])
    # The map from each moved point back to its anchor says where an output pixel reads.
    back = np.linalg.solve(np.dstack([moved, np.ones((len(x), 3))]), anchors[None])
    by_row, by_column, shift = back.astype(np.float32).transpose(1, 2, 0)[..., None, None]
    from_rows, from_columns = by_row * rows + by_column * columns + shift
    planes = resample(planes, from_rows, from_columns, "mirror")

    fields = np.stack([rng.uniform(-1, 1, (2, height, width)) for rng in rngs], axis=1)
    down, right = alpha * smooth(fields, sigma, "reflect", cut=3)
    return resample(planes, rows + down, columns + right, "reflect").transpose(1, 2, 3, 0)


def pixelate(x: Pixels, rngs: Rngs, factor: float) -> Pixels:
    _, height, width, _ = x.shape
    small, box = (int(width * factor), int(height * factor)), Image.Resampling.BOX
    shrunk = (Image.fromarray(image).resize(small, box) for image in x)
    return np.stack([np.asarray(image.resize((width, height), box)) for image in shrunk])


def jpeg_compression(x: Pixels, rngs: Rngs, quality: int) -> Pixels:
    def round_trip(image: Pixels) -> Pixels:
        file = io.BytesIO()
        Image.fromarray(image).save(file, "JPEG", quality=quality)
        return np.asarray(Image.open(file, formats=["JPEG"]))

    return np.stack([round_trip(image) for image in x])


def saturate(x: Pixels, rngs: Rngs, factor: float, offset: float) -> Floats:
    """In HSV, a channel is V (1 − S k), with k set by the hue. Grey counts as having red's hue."""
    value = x.max(axis=3, keepdims=True).astype(np.float32)
    span = value - x.min(axis=3, keepdims=True)
    k = np.where(span > 0, (value - x) / np.maximum(span, 1), np.array([0, 1, 1], np.float32))
    return value * (1 - k * np.clip(factor * span / np.maximum(value, 1) + offset, 0, 1))
