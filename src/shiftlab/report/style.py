"""The one look of every figure: print sizes, and a fixed colour and marker for each method.

The colours in `looks.csv` are from Okabe and Ito's and Paul Tol's palettes, made for colour-blind
readers. There are more methods than safe colours, so every method has a marker too.
"""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from shiftlab.files import atomic

COLUMN = 3.3  # inches across one column of a two-column paper
PAGE = 6.8  # and across both
GREY = "#666666"
GREEN = "#009E73"
VERMILION = "#D55E00"

_FOLDER = Path(__file__).parent
_LOOKS = {
    row["method"]: (row["colour"], row["marker"])
    for row in csv.DictReader((_FOLDER / "looks.csv").read_text("utf-8").splitlines())
}
# A user's methods are more vivid than the built-in ones, so that the new method stands out.
_OWN_COLOURS = ("#E6007E", "#00C8E0", "#70D000", "#9D00FF", "#FFD000", "#0020FF")
_NOT_STYLE = ("backend", "backend_fallback", "interactive")

# It starts from matplotlib's defaults, so that no personal style reaches a figure.
RC: dict[Any, Any] = {
    **{name: value for name, value in mpl.rcParamsDefault.items() if name not in _NOT_STYLE},
    **mpl.rc_params_from_file(_FOLDER / "figures.mplstyle", use_default_template=False),
}
PALETTE = tuple(RC["axes.prop_cycle"].by_key()["color"])


def use() -> None:
    """Apply the style to every figure made from now on, and keep a data frame's rows whole."""
    import pandas as pd

    mpl.rcParams.update(RC)
    pd.set_option("display.expand_frame_repr", False)


def colour(method: str, own: Iterable[str] = ()) -> str:
    return line(method, own)["color"]


def line(method: str, own: Iterable[str] = ()) -> dict[str, Any]:
    """Keywords for `Axes.plot`. The study's `own` methods take the spare colours in turn."""
    turn, place = divmod([*own, method].index(method), len(_OWN_COLOURS))
    spare = (_OWN_COLOURS[place], "*XP"[turn % 3])
    shade, marker = _LOOKS.get(method, spare)
    return {"color": shade, "marker": marker}


def show(axes: Axes, image: NDArray[Any], **options: Any) -> None:
    """Show an image with its pixels as they are, in a frame that is hidden but can be coloured."""
    axes.imshow(image, interpolation="none" if len(image) <= 64 else "auto", **options)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)


def literal(text: str) -> str:
    """Keep matplotlib from reading $...$ as TeX."""
    return text.replace("$", r"\$")


def save(figure: Figure, caption: str, stem: Path) -> None:
    """Write a PDF and then a PNG. Neither has a date or a version, so equal figures are equal."""
    metadata: dict[str, dict[str, str | None]] = {
        "pdf": dict.fromkeys(["CreationDate", "Creator", "Producer"]),
        "png": {"Software": None, "Description": caption},
    }
    with mpl.rc_context(RC):
        for kind in ("pdf", "png"):
            with atomic(stem.with_suffix(f".{kind}")) as scratch:
                figure.savefig(scratch, format=kind, metadata=metadata[kind])
            figure.set_layout_engine("none")  # laying out is most of the cost, and once is enough
