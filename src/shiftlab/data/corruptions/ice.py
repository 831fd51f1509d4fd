"""Generated panes of frost, standing in for the benchmark's five photographs.

A pane is feathery crystals, lit from one side, over grain and slow changes of thickness. Its mean
colour, and roughly its contrast at each scale, are those measured on one of the photographs.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from scipy import fft

from shiftlab.data.corruptions.planes import Floats, truncate
from shiftlab.data.images import Pixels

SIDE = 640  # a pane wraps around, so any crop of it is whole


class Look(NamedTuple):
    colour: tuple[int, int, int]
    feathers: int  # how many crystals
    length: float  # of a typical crystal, in pixels
    crystals: float  # this and the next two are deviations, in grey levels
    grain: float
    clouds: float


LOOKS = (
    Look((78, 149, 166), feathers=3750, length=30, crystals=9, grain=3, clouds=15),
    Look((201, 205, 214), feathers=1750, length=70, crystals=15, grain=3.5, clouds=13),
    Look((201, 205, 214), feathers=1750, length=70, crystals=15, grain=3.5, clouds=13),
    Look((138, 153, 165), feathers=7500, length=16, crystals=22, grain=5.5, clouds=17),
    Look((112, 123, 135), feathers=2250, length=40, crystals=29, grain=6.5, clouds=25),
)


def _standard(field: Floats) -> Floats:
    return (field - field.mean()) / field.std()


def _noise(rng: np.random.Generator, slope: float) -> Floats:
    """Noise whose amplitude falls as frequency to the power `slope`."""
    frequency = np.hypot(fft.fftfreq(SIDE)[:, None], fft.rfftfreq(SIDE))
    spectrum = fft.rfft2(rng.standard_normal((SIDE, SIDE))) / (frequency + 1 / SIDE) ** slope
    return _standard(fft.irfft2(spectrum))


def _crystals(rng: np.random.Generator, look: Look) -> Floats:
    """Stems with barbs, as segments between complex points, drawn twice as large to be smooth."""
    count, barbs, margin = look.feathers, 10, SIDE // 2
    root = (rng.uniform(0, 2 * SIDE, (count, 2)) + margin) @ np.array([1, 1j])
    stem = 2 * look.length * rng.uniform(0.3, 1.5, count) * np.exp(2j * np.pi * rng.random(count))
    along = rng.random((barbs, count))
    turn = np.exp(1j * rng.uniform(0.3, 0.9, along.shape) * rng.choice([-1, 1], along.shape))
    starts = np.vstack([root + along * stem, root]).T
    ends = starts + np.vstack([0.4 * (1.1 - along) * stem * turn, stem]).T
    segments = np.stack([starts.real, starts.imag, ends.real, ends.imag], axis=-1)
    shades = rng.uniform(-127, 127, (count, 1)) * rng.uniform(0.5, 1, starts.shape) + 128

    canvas = Image.new("L", (3 * SIDE, 3 * SIDE), 128)
    pen = ImageDraw.Draw(canvas)
    for segment, shade in zip(segments.reshape(-1, 4).tolist(), shades.flat, strict=True):
        pen.line(segment, fill=int(shade), width=3)
    drawn = np.pad(np.asarray(canvas.reduce(2)) - 128.0, (0, SIDE // 2))
    wrapped = drawn.reshape(2, SIDE, 2, SIDE).sum(axis=(0, 2))
    return _standard(wrapped - 0.3 * np.roll(wrapped, (2, 1), axis=(0, 1)))


@cache
def pane(number: int) -> Pixels:
    look, rng = LOOKS[number], np.random.default_rng(number)
    light = look.crystals * _crystals(rng, look) + look.grain * _noise(rng, 0.3)
    light += look.clouds * _noise(rng, 1.4)
    return truncate(np.add(look.colour, light[..., None]))


@cache
def _tiled(shrink: int, height: int, width: int) -> Pixels:
    panes = np.stack([pane(number) for number in range(len(LOOKS))])
    shrunk = panes[:, shrink // 2 :: shrink, shrink // 2 :: shrink]  # with no anti-aliasing
    return np.pad(shrunk, ((0, 0), (0, height), (0, width), (0, 0)), mode="wrap")


def crop(rng: np.random.Generator, height: int, width: int, shrink: int) -> Pixels:
    """A random part of a random pane, made `shrink` times smaller first."""
    number, top, left = rng.integers([len(LOOKS), SIDE // shrink, SIDE // shrink]).tolist()
    return _tiled(shrink, height, width)[number, top : top + height, left : left + width]
