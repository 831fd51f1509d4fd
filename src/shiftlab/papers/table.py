"""The terms in which a table is declared: rows and columns that each make some of the choices."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from shiftlab.data.corruptions import CORRUPTIONS
from shiftlab.papers.declare import Item, Need

ABBREVIATIONS = {
    "gaussian_noise": "gaus",
    "shot_noise": "shot",
    "impulse_noise": "impul",
    "defocus_blur": "defcs",
    "glass_blur": "gls",
    "motion_blur": "mtn",
    "zoom_blur": "zm",
    "snow": "snw",
    "frost": "frst",
    "fog": "fg",
    "brightness": "brt",
    "contrast": "cnt",
    "elastic_transform": "els",
    "pixelate": "px",
    "jpeg_compression": "jpg",
}
MEAN = "Mean"
PEAK = "peak"  # the passes of a gradual stream at its highest severity


@dataclass(frozen=True)
class About:
    """A label that the report fills in from what a row or column really ran.

    `topic` is `model`, `target`, `method`, `sigma`, `architecture`, `weights`, `mean`, `std`,
    `batch_size`, a column's `rival` or `value`, or the name of one of the method's settings. In
    `form`, {} stands for that, {lr} for the rate, and {rival} for the column's rival.
    """

    topic: str
    form: str = "{}"


class Formula(str):
    """A label with mathematics in it. As text, it has its formulas between dollar signs."""

    parts: tuple[tuple[str, bool], ...]  # each, and whether it is a formula

    def __new__(cls, parts: Iterable[tuple[str, bool]]) -> "Formula":
        parts = tuple(parts)
        words = [f"${text}$" if is_maths else text for text, is_maths in parts]
        label = super().__new__(cls, " ".join(words))
        label.parts = parts
        return label

    def render(self, escape: Callable[[str], str]) -> str:
        return " ".join(f"${text}$" if maths else escape(text) for text, maths in self.parts)


MODEL = About("model")
TARGET = About("target")
METHOD = About("method")
Label = str | About
Harm = Literal["error", "ece", "clean_error", "forgetting", "class_mean", "worst_class"]
Count = Literal["forwards", "backwards", "flops", "served"]
Cost = Literal["seconds", "pace", "memory_mb", "stepped", "filters"]
Relative = Literal["gain", "interval", "held_out", "role"]  # these come from the cells around
Measure = Harm | Count | Cost | Relative
TIMES = ("seconds", "pace")


@dataclass(frozen=True)
class Row:
    labels: tuple[Label, ...]
    choices: Mapping[str, Any] = field(default_factory=dict)
    block: str = ""  # neighbours that share it are ruled off together, and compete for the best


@dataclass(frozen=True)
class Column:
    label: Label
    choices: Mapping[str, Any] = field(default_factory=dict)
    measure: Measure = "error"
    part: bool = False  # its runs are among another column's, so it asks for none
    # The part of a joined stream whose error it shows: a corruption, PEAK, `round_2`, or `target_2`
    within: str | None = None
    rival: int = 0  # for a gain or its interval: the row of each block over which it is taken
    value: Any = None  # of the table's `vary`


@dataclass(frozen=True, kw_only=True)
class Table(Item):
    """A cell's runs are `make` of its row's and its column's choices together."""

    headings: tuple[str, ...]  # of the rows' labels
    rows: Sequence[Row]
    columns: Sequence[Column] = ()
    make: Callable[..., Need] | None = None  # None for a table that describes no run
    best: Literal["column", "row"] | None = "column"  # where the lowest is marked
    decimals: int = 1
    note: str = ""  # ends the caption
    against: tuple[int, ...] = ()  # the rows of each block over which the others' gains are taken
    vary: str = ""  # the key of which each column has another value

    def need(self, row: Row, column: Column | None = None) -> Need:
        """The runs behind a cell, or what a row of labels alone is about."""
        assert self.make is not None
        return self.make(**row.choices, **(column.choices if column else {}))

    def needs(self) -> Iterator[Need]:
        return iter(self._needs)

    def timed(self) -> list[Need]:
        """The needs of the cells that show a time."""
        columns = [column for column in self.columns if column.measure in TIMES]
        return [self.need(row, column) for row in self.rows for column in columns]

    @cached_property
    def _needs(self) -> list[Need]:
        wholes = [column for column in self.columns if not column.part]
        return [self.need(row, column) for row in self.rows for column in wholes]

    def models(self) -> Iterator[str]:
        if self.make and not self.columns:
            return (self.need(row).model for row in self.rows)
        return super().models()


def row(*labels: Label, block: object = "", **choices: Any) -> Row:
    return Row(labels, choices, str(block))


def column(label: Label, **choices: Any) -> Column:
    return Column(label, choices)


def in_words(corruption: str) -> str:
    return corruption.replace("_", " ").replace("gaussian", "Gaussian").replace("jpeg", "JPEG")


def by_corruption(corruptions: Iterable[str] = CORRUPTIONS) -> list[Column]:
    """A column for each corruption, and one for their mean."""
    parts = [
        Column(ABBREVIATIONS[name], {"corruptions": (name,)}, part=True) for name in corruptions
    ]
    return [*parts, column(MEAN)]


def along(corruptions: Iterable[str], gradual: bool = False) -> list[Column]:
    """A column for each corruption of one stream that goes through them all, and their mean."""
    parts = [Column(ABBREVIATIONS[name], part=True, within=name) for name in corruptions]
    peak = [Column("At the peak", part=True, within=PEAK)] if gradual else []
    return [*parts, column(MEAN), *peak]
