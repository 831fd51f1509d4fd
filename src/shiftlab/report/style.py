"""The one look of every figure: print sizes, and a fixed colour and marker for each method.

The colours are from Okabe and Ito's and Paul Tol's palettes, made for colour-blind readers. There
are more methods than safe colours, so every method has a marker too.
"""

from collections.abc import Iterable
from typing import Any

import matplotlib as mpl
from cycler import cycler
from matplotlib.axes import Axes

COLUMN = 3.3  # inches across one column of a two-column paper
PAGE = 6.8  # and across both

GREY, BLUE, VERMILION, GREEN = "#666666", "#0072B2", "#D55E00", "#009E73"
ORANGE, SKY, PINK = "#E69F00", "#56B4E9", "#CC79A7"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, SKY, PINK, GREY)

_METHODS = {
    "source": (GREY, "o"),
    "t3a": ("#999933", "P"),
    "tent": (VERMILION, "s"),
    "pl": (ORANGE, "v"),
    "shot_im": (PINK, "^"),
    "tfa": ("#882255", "X"),
    "cfa_f": (SKY, "<"),
    "cfa_c": ("#332288", ">"),
    "cfa": (BLUE, "D"),
    "norm": ("#DDCC77", "h"),
    "early_norm": ("#B8860B", "8"),
    "dua": ("#AA4499", "p"),
    "ttt": ("#CC6677", "d"),
    "nhl": (GREEN, "*"),
    "oracle": ("#000000", "H"),
    "eata": ("#004488", "<"),
    "sar": ("#99BBCC", ">"),
    "deyo": ("#117733", "8"),
    "roid": ("#44AA99", "d"),
    "cotta": ("#661100", "s"),
    "rotta": ("#6699CC", "P"),
    "cmf": ("#88CCAA", "v"),
    "rdumb": ("#7766BB", "X"),
    "lame": ("#AA7744", "^"),
    "memo": ("#BB5566", "h"),
    "foa": ("#225555", "p"),
    "spa": ("#EE8866", "D"),
    "come": ("#994F00", "v"),
    "neo": ("#66A61E", "^"),
    "zerosiam": ("#5D3A9B", "*"),
}
# For a user's methods. They are more vivid than any above, so that the new method stands out.
_OWN = ("#E6007E", "#00C8E0", "#70D000", "#9D00FF", "#FFD000", "#0020FF")
_NOT_STYLE = ("backend", "backend_fallback", "interactive")

# It starts from matplotlib's defaults, so that no personal style reaches a figure.
RC: dict[Any, Any] = {
    **{name: value for name, value in mpl.rcParamsDefault.items() if name not in _NOT_STYLE},
    "figure.figsize": (PAGE, 2.6),
    "figure.dpi": 110,
    "figure.constrained_layout.use": True,
    "figure.titlesize": 8,
    "figure.labelsize": 8,
    "savefig.dpi": 200,
    "font.family": "DejaVu Sans",  # it ships with matplotlib, so it is the same everywhere
    "font.size": 8,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.titlesize": 8,
    "axes.labelsize": 8,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#E6E6E6",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "errorbar.capsize": 2,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
}


def use() -> None:
    """Apply the style to every figure made from now on."""
    mpl.rcParams.update(RC)


def colour(method: str, own: Iterable[str] = ()) -> str:
    return line(method, own)["color"]


def line(method: str, own: Iterable[str] = ()) -> dict[str, Any]:
    """Keywords for `Axes.plot`. The study's `own` methods take the spare colours in turn."""
    place = [*own, method].index(method)
    shade, marker = _METHODS.get(method) or (_OWN[place % len(_OWN)], "*XP"[place // len(_OWN) % 3])
    return {"color": shade, "marker": marker}


def show(axes: Axes, image: Any, **options: Any) -> None:
    """An image with its pixels as they are, in a frame that is hidden but can be coloured."""
    axes.imshow(image, interpolation="none" if len(image) <= 64 else "auto", **options)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)


def literal(text: str) -> str:
    """Text that matplotlib prints as it is, where it would read $...$ as TeX."""
    return text.replace("$", r"\$")
