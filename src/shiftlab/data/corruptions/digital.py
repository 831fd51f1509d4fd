"""Contrast, elastic warping, pixelation, JPEG and saturation."""

import io

import numpy as np
from PIL import Image

from shiftlab.data.corruptions.planes import Floats, Rngs, resample, smooth, to_images, to_planes
from shiftlab.data.images import Pixels


def contrast(images: Pixels, rngs: Rngs, factor: float) -> Floats:
    """Scale each channel about its mean over the image."""
    channels_first = np.ascontiguousarray(images.transpose(0, 3, 1, 2), np.float32)
    means = channels_first.mean(axis=(2, 3), keepdims=True)
    scaled = (channels_first - means) * factor + means
    return scaled.transpose(0, 2, 3, 1)


def elastic_transform(
    images: Pixels, rngs: Rngs, alpha: float, sigma: float, jitter: float
) -> Floats:
    """Apply a random affine warp, then a smooth random displacement of every pixel."""
    _, height, width, _ = images.shape
    planes = np.ascontiguousarray(to_planes(images), np.float32)
    warped = _warp_affine(planes, rngs, jitter)

    rows, columns = np.indices((height, width), np.float32)
    fields = np.stack([rng.uniform(-1, 1, (2, height, width)) for rng in rngs], axis=1)
    down, right = alpha * smooth(fields, sigma, "reflect", cut=3)
    return to_images(resample(warped, rows + down, columns + right, "reflect"))


def _warp_affine(planes: Floats, rngs: Rngs, jitter: float) -> Floats:
    """Move three anchors of each image by up to `jitter` pixels, and all else along with them."""
    _, count, height, width = planes.shape
    centre = np.array([height // 2, width // 2])
    spread = min(height, width) // 3
    anchors = centre + spread * np.array([[1, 1], [-1, 1], [-1, -1]])
    moved = np.stack([anchors + rng.uniform(-jitter, jitter, (3, 2)) for rng in rngs])

    # The map from each moved point back to its anchor says where an output pixel reads.
    homogeneous = np.dstack([moved, np.ones((count, 3))])
    inverse = np.linalg.solve(homogeneous, anchors[None]).astype(np.float32)  # N x 3 x 2
    # Each of the three is 2 x N x 1 x 1, and so broadcasts over an image.
    per_row, per_column, shift = inverse.transpose(1, 2, 0)[..., None, None]
    rows, columns = np.indices((height, width), np.float32)
    source_rows, source_columns = per_row * rows + per_column * columns + shift
    return resample(planes, source_rows, source_columns, "mirror")


def pixelate(images: Pixels, rngs: Rngs, factor: float) -> Pixels:
    """Shrink each image by `factor`, and enlarge it again in blocks."""
    _, height, width, _ = images.shape
    small_size = (int(width * factor), int(height * factor))

    def round_trip(image: Pixels) -> Pixels:
        small = Image.fromarray(image).resize(small_size, Image.Resampling.BOX)
        return np.asarray(small.resize((width, height), Image.Resampling.BOX))

    return np.stack([round_trip(image) for image in images])


def jpeg_compression(images: Pixels, rngs: Rngs, quality: int) -> Pixels:
    """Save each image as a JPEG of this quality, and read it back."""

    def round_trip(image: Pixels) -> Pixels:
        file = io.BytesIO()
        Image.fromarray(image).save(file, "JPEG", quality=quality)
        return np.asarray(Image.open(file, formats=["JPEG"]))

    return np.stack([round_trip(image) for image in images])


def saturate(images: Pixels, rngs: Rngs, factor: float, offset: float) -> Floats:
    """Change S in HSV to `factor` S + `offset`.

    A channel is V (1 − S k), with k set by the hue. Grey counts as having red's hue.
    """
    value = images.max(axis=3, keepdims=True).astype(np.float32)
    chroma = value - images.min(axis=3, keepdims=True)
    k_of_red = np.array([0, 1, 1], np.float32)
    k = np.where(chroma > 0, (value - images) / np.maximum(chroma, 1), k_of_red)
    saturation = np.clip(factor * chroma / np.maximum(value, 1) + offset, 0, 1)
    return value * (1 - k * saturation)
