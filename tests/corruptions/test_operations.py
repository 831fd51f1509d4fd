"""The batched operations against slow, obvious versions and against their distributions."""

import colorsys
import io
import itertools
import math
import re
import tarfile

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from shiftlab.data.corruptions import CORRUPTIONS, corrupt, ice, parameters

pytestmark = pytest.mark.filterwarnings("error")


def defocus_blur(x, rng, radius, sigma):
    half, window = (8, 1) if radius <= 8 else (10, 2)
    grid = range(-half, half + 1)
    disc = np.array([[i * i + j * j <= radius**2 for j in grid] for i in grid], float)
    bell = np.exp(-(np.arange(-window, window + 1) ** 2) / (2 * sigma**2))
    bell = np.outer(bell, bell) / bell.sum() ** 2
    kernel = ndimage.correlate(disc / disc.sum(), bell, mode="mirror")
    return ndimage.correlate(x, kernel[..., None], mode="mirror")


def glass_blur(x, rng, sigma, reach, passes):
    size = len(x)
    x = np.floor(255 * ndimage.gaussian_filter(x, (sigma, sigma, 0), mode="nearest") + 1e-3)
    for offsets in rng.integers(-reach, reach, (passes, 2, size - 2 * reach, size - 2 * reach)):
        for row, column in itertools.product(range(size - reach, reach, -1), repeat=2):
            down, right = offsets[:, row - reach - 1, column - reach - 1]
            x[row, column] = x[row + down, column + right]
    return ndimage.gaussian_filter(x / 255, (sigma, sigma, 0), mode="nearest")


def trail(x, degrees, radius, sigma):
    weights = [math.exp(-i * i / (2 * sigma**2)) for i in range(2 * radius + 1)]
    down, right = math.sin(math.radians(degrees)), math.cos(math.radians(degrees))
    copies = [
        ndimage.shift(x, (-round(i * down), -round(i * right), 0), order=0, mode="nearest")
        for i in range(len(weights))
    ]
    return np.round(255 * np.average(copies, axis=0, weights=weights)) / 255


def motion_blur(x, rng, radius, sigma):
    return trail(x, rng.uniform(-45, 45), radius, sigma)


def enlarge(x, factor):
    size, side = len(x), math.ceil(len(x) / factor)
    centre = slice((size - side) // 2, (size - side) // 2 + side)
    large = ndimage.zoom(x[centre, centre], (factor, factor, 1), order=1, mode="nearest")
    trim = (len(large) - size) // 2
    return large[trim : trim + size, trim : trim + size]


def zoom_blur(x, rng, step, count):
    return np.mean([x, *(enlarge(x, z) for z in np.arange(1, 2, step)[:count])], axis=0)


def snow(x, rng, mean, deviation, zoom, threshold, radius, sigma, keep):
    flakes = enlarge(rng.normal(mean, deviation, (len(x), len(x), 1)), zoom)
    flakes[flakes < threshold] = 0
    flakes = trail(np.floor(255 * flakes.clip(0, 1)) / 255, rng.uniform(-135, -45), radius, sigma)
    grey = (x @ [0.299, 0.587, 0.114])[..., None]
    return keep * x + (1 - keep) * np.maximum(x, 1.5 * grey + 0.5) + flakes + np.rot90(flakes, 2)


def frost(x, rng, keep, amount, shrink):
    side = ice.SIDE // shrink
    number, top, left = rng.integers([5, side, side])
    small = ice.pane(number)
    if shrink > 1:
        small = ndimage.zoom(small, (0.2, 0.2, 1), order=1, mode="nearest", grid_mode=True)
    return keep * x + amount * np.roll(small, (-top, -left), (0, 1))[: len(x), : len(x)] / 255


def fog(x, rng, amount, decay):
    side = 32 if len(x) <= 32 else 64
    noise, height, wobble = rng.uniform(-1, 1, (side, side)), np.zeros((side, side)), 100
    for half in (side >> level for level in range(1, side.bit_length())):
        diagonal = [(-half, -half), (-half, half), (half, -half), (half, half)]
        straight = [(-half, 0), (half, 0), (0, -half), (0, half)]
        for odd, parents in ((2, diagonal), (1, straight)):
            for i, j in itertools.product(range(0, side, half), repeat=2):
                if i // half % 2 + j // half % 2 == odd:
                    mean = sum(height[(i + a) % side, (j + b) % side] for a, b in parents) / 4
                    height[i, j] = mean + wobble**2 * noise[i, j]
        wobble /= decay
    height = (height - height.min()) / np.ptp(height)
    return (x + amount * height[: len(x), : len(x), None]) * x.max() / (x.max() + amount)


def brightness(x, rng, delta):
    hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in x.reshape(-1, 3)]
    return np.reshape([colorsys.hsv_to_rgb(h, s, min(v + delta, 1)) for h, s, v in hsv], x.shape)


def contrast(x, rng, factor):
    return factor * x + (1 - factor) * x.mean(axis=(0, 1))


def elastic_transform(x, rng, alpha, sigma, jitter):
    def read(image, at, mode):
        planes = image.transpose(2, 0, 1)
        return np.dstack([ndimage.map_coordinates(p, at, order=1, mode=mode) for p in planes])

    c, q, grid = len(x) // 2, len(x) // 3, np.indices(x.shape[:2])
    points = np.array([[c + q, c + q, 1], [c - q, c + q, 1], [c - q, c - q, 1]], float)
    moved = points + np.pad(rng.uniform(-jitter, jitter, (3, 2)), ((0, 0), (0, 1)))
    forward = moved.T @ np.linalg.inv(points.T)
    x = read(
        x, np.tensordot(np.linalg.inv(forward), [*grid, np.ones_like(grid[0])], 1)[:2], "mirror"
    )
    fields = rng.uniform(-1, 1, grid.shape)
    fields = ndimage.gaussian_filter(fields, (0, sigma, sigma), mode="reflect", truncate=3)
    return read(x, grid + alpha * fields, "reflect")


def jpeg_compression(x, rng, quality):
    file = io.BytesIO()
    Image.fromarray(np.uint8(np.round(255 * x))).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file)) / 255


SLOW = [defocus_blur, glass_blur, motion_blur, zoom_blur, snow, frost, fog, brightness, contrast]
SLOW += [elastic_transform, jpeg_compression]


@pytest.mark.parametrize("slow", SLOW)
@pytest.mark.parametrize(("side", "constants"), [(32, 32), (48, 224)])
def test_against_the_slow_version(slow, side, constants):
    name, clean = slow.__name__, np.random.default_rng(0).integers(0, 220, (side, side, 3), "u1")
    clean[:3, :3] = 0
    for severity in range(1, 6):
        rng = np.random.default_rng([7, CORRUPTIONS.index(name), severity])
        exact = 255 * slow(clean / 255, rng, *parameters(name, severity, constants)).clip(0, 1)
        fast = corrupt(clean[None], name, severity, constants=constants, seeds=[7])[0]
        difference = np.abs(fast - np.floor(exact + 1e-3))
        assert difference.max() <= 1
        assert difference.mean() < 0.01


def on_grey(name, severity, constants):
    grey = np.full((40, 32, 32, 3), 102, np.uint8)
    return corrupt(grey, name, severity, constants=constants, seeds=range(40)).astype(float)


def test_gaussian_noise_has_its_deviation_and_is_truncated():
    noisy = on_grey("gaussian_noise", 1, 224)
    assert noisy.std() == pytest.approx(0.08 * 255, rel=0.01)
    assert noisy.mean() == pytest.approx(101.5, abs=0.2)
    assert abs(np.corrcoef(noisy[..., 0].flat, noisy[..., 1].flat)[0, 1]) < 0.02


def test_shot_noise_counts_photons():
    levels, counts = np.unique(on_grey("shot_noise", 5, 224), return_counts=True)
    poisson = [math.exp(-1.2) * 1.2**k / math.factorial(k) for k in range(3)]
    assert levels.tolist() == [0, 85, 170, 255]
    assert counts / counts.sum() == pytest.approx([*poisson, 1 - sum(poisson)], abs=0.005)


def test_impulse_noise_hits_channels_separately():
    noisy = on_grey("impulse_noise", 5, 224)
    shares = [(noisy == level).mean() for level in (0, 102, 255)]
    assert shares == pytest.approx([0.135, 0.73, 0.135], abs=0.005)
    assert (noisy == 102).all(axis=-1).mean() == pytest.approx(0.73**3, abs=0.01)


def test_pixelate_averages_blocks():
    clean = np.random.default_rng(0).integers(0, 256, (1, 32, 32, 3), np.uint8)
    blocks = clean.reshape(8, 4, 8, 4, 3).mean(axis=(1, 3)).repeat(4, 0).repeat(4, 1)
    assert np.abs(corrupt(clean, "pixelate", 5, constants=224, seeds=[0])[0] - blocks).max() <= 1


def test_constants_equal_the_reference_table(shared):
    text = (shared / "spec/datasets.md").read_text(encoding="utf-8")
    rows = text.partition("### Constants")[2].partition("###")[0].strip().splitlines()[2:]
    assert len(rows) == 30
    for place, row in enumerate(rows):
        name, constants = CORRUPTIONS[place // 2], (32, 224)[place % 2]
        assert re.search(r"`(\w+)`", rows[place // 2 * 2])[1] == name
        length = (32, 244)[place % 2] if name == "elastic_transform" else 1
        for severity, cell in enumerate(row.split("|")[3:8], 1):
            values = [length * float(value) for value in cell.split(",")]
            assert list(parameters(name, severity, constants)[: len(values)]) == values


def test_generated_frost_has_the_colour_and_contrast_of_the_photographs(shared):
    def contrasts(pixels):
        grey = pixels.mean(axis=2)
        return [(grey[:, lag:] - grey[:, :-lag]).std() for lag in (1, 4, 16, 64)]

    with tarfile.open(shared / "data/frost_textures.tar") as archive:
        for number, name in enumerate(sorted(archive.getnames())[:5]):
            real = np.asarray(Image.open(archive.extractfile(name)).convert("RGB"))
            ours = ice.pane(number)
            assert ours.mean(axis=(0, 1)) == pytest.approx(real.mean(axis=(0, 1)), abs=2)
            assert contrasts(ours) == pytest.approx(contrasts(real), rel=1 / 3)
