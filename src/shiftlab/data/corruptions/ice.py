"""Generated panes of frost, standing in for the benchmark's five photographs.

A pane is feathery crystals, lit from one side, over grain and slow changes of thickness. Its mean
colour, and roughly its contrast at each scale, are those measured on one of the photographs.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import fft

from shiftlab.data.corruptions.planes import Floats, truncate
from shiftlab.data.images import Pixels

SIDE = 640  # a pane wraps around, so any crop of it is whole

_BARBS = 10  # on the stem of each crystal
_MID_GREY = 128
# Crystals are drawn at twice their size, to be smooth, and with a margin for those that stick out.
_DRAWN_SIDE = 2 * SIDE
_MARGIN = SIDE // 2


class Look(NamedTuple):
    colour: tuple[int, int, int]
    feathers: int  # how many crystals
    length: float  # of a typical crystal, in pixels
    crystals: float  # this and the next two are deviations, in grey levels
    grain: float
    clouds: float


# There is one for each photograph. The second and third photographs look alike.
LOOKS = (
    Look((78, 149, 166), feathers=3750, length=30, crystals=9, grain=3, clouds=15),
    Look((201, 205, 214), feathers=1750, length=70, crystals=15, grain=3.5, clouds=13),
    Look((201, 205, 214), feathers=1750, length=70, crystals=15, grain=3.5, clouds=13),
    Look((138, 153, 165), feathers=7500, length=16, crystals=22, grain=5.5, clouds=17),
    Look((112, 123, 135), feathers=2250, length=40, crystals=29, grain=6.5, clouds=25),
)


def crop(rng: np.random.Generator, height: int, width: int, shrink: int) -> Pixels:
    """A random part of a random pane, made `shrink` times smaller first."""
    side = SIDE // shrink
    number, top, left = rng.integers([len(LOOKS), side, side]).tolist()
    panes = _wrapped_panes(shrink, height, width)
    return panes[number, top : top + height, left : left + width]


@cache
def pane(number: int) -> Pixels:
    """One of the five panes, as SIDE x SIDE x 3."""
    look = LOOKS[number]
    rng = np.random.default_rng(number)
    crystals = look.crystals * _crystals(rng, look)
    grain = look.grain * _coloured_noise(rng, slope=0.3)
    clouds = look.clouds * _coloured_noise(rng, slope=1.4)
    light = crystals + grain + clouds
    return truncate(np.add(look.colour, light[..., None]))


@cache
def _wrapped_panes(shrink: int, height: int, width: int) -> Pixels:
    """All panes, shrunk, and continued far enough for a crop of this size to start anywhere."""
    panes = np.stack([pane(number) for number in range(len(LOOKS))])
    first = shrink // 2
    shrunk = panes[:, first::shrink, first::shrink]  # with no anti-aliasing
    return np.pad(shrunk, ((0, 0), (0, height), (0, width), (0, 0)), mode="wrap")


def _crystals(rng: np.random.Generator, look: Look) -> Floats:
    """A standardised field of crystals, lit from one side."""
    lines = _feather_lines(rng, look)
    feathers, lines_per_feather, _ = lines.shape
    feather_shades = rng.uniform(-127, 127, (feathers, 1))
    shades = feather_shades * rng.uniform(0.5, 1, (feathers, lines_per_feather)) + _MID_GREY

    canvas_side = _DRAWN_SIDE + 2 * _MARGIN
    canvas = Image.new("L", (canvas_side, canvas_side), _MID_GREY)
    pen = ImageDraw.Draw(canvas)
    for line, shade in zip(lines.reshape(-1, 4).tolist(), shades.flat, strict=True):
        pen.line(line, fill=int(shade), width=3)
    drawn = np.asarray(canvas.reduce(2), np.float64) - _MID_GREY

    # What lies beyond the pane's side is added to its start, so that the pane wraps around.
    four_panes = np.pad(drawn, (0, 2 * SIDE - len(drawn)))
    wrapped = four_panes.reshape(2, SIDE, 2, SIDE).sum(axis=(0, 2))
    shadow = 0.3 * np.roll(wrapped, (2, 1), axis=(0, 1))
    return _standardised(wrapped - shadow)


def _feather_lines(rng: np.random.Generator, look: Look) -> NDArray[np.float64]:
    """The barbs and then the stem of each feather, as lines (x0, y0, x1, y1) on the canvas.

    Points and directions are worked out as complex numbers.
    """
    count = look.feathers
    root_x, root_y = (rng.uniform(0, _DRAWN_SIDE, (count, 2)) + _MARGIN).T
    roots = root_x + 1j * root_y
    lengths = 2 * look.length * rng.uniform(0.3, 1.5, count)
    stems = lengths * np.exp(2j * np.pi * rng.random(count))

    along_stem = rng.random((_BARBS, count))  # from 0 at the root to 1 at the tip
    angles = rng.uniform(0.3, 0.9, along_stem.shape)
    sides = rng.choice([-1, 1], along_stem.shape)
    turns = np.exp(1j * angles * sides)
    barb_roots = roots + along_stem * stems
    barbs = 0.4 * (1.1 - along_stem) * stems * turns  # shorter towards the tip

    starts = np.vstack([barb_roots, roots]).T
    ends = starts + np.vstack([barbs, stems]).T
    return np.stack([starts.real, starts.imag, ends.real, ends.imag], axis=-1)


def _coloured_noise(rng: np.random.Generator, slope: float) -> Floats:
    """Standardised noise whose amplitude falls as frequency to the power `slope`."""
    white = rng.standard_normal((SIDE, SIDE))
    frequency = np.hypot(fft.fftfreq(SIDE)[:, None], fft.rfftfreq(SIDE))
    spectrum = fft.rfft2(white) / (frequency + 1 / SIDE) ** slope
    return _standardised(fft.irfft2(spectrum))


def _standardised(field: Floats) -> Floats:
    return (field - field.mean()) / field.std()
