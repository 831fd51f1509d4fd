"""The terms in which a table is declared: rows and columns that each make some of the choices."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from shiftlab.data.corruptions import CORRUPTIONS
from shiftlab.papers.declare import Item, Need

ABBREVIATIONS = dict(
    zip(
        CORRUPTIONS,
        "gaus shot impul defcs gls mtn zm snw frst fg brt cnt els px jpg".split(),  # noqa: SIM905
        strict=True,
    )
)


@dataclass(frozen=True)
class About:
    """A label that the report fills in from what a row or column really ran.

    `topic` is `model`, `target`, `method`, `sigma`, `architecture`, `weights`, `mean`, `std`, or
    the name of one of the method's settings.
    """

    topic: str
    form: str = "{}"


MODEL, TARGET, METHOD = About("model"), About("target"), About("method")
Label = str | About
Measure = Literal["error", "seconds", "memory_mb", "stepped", "filters"]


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

    def need(self, row: Row, column: Column | None = None) -> Need:
        """The runs behind a cell, or what a row of labels alone is about."""
        assert self.make is not None
        return self.make(**row.choices, **(column.choices if column else {}))

    def needs(self) -> Iterator[Need]:
        wholes = [column for column in self.columns if not column.part]
        return (self.need(row, column) for row in self.rows for column in wholes)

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
    parts = [Column(ABBREVIATIONS[c], {"corruptions": (c,)}, part=True) for c in corruptions]
    return [*parts, column("Mean")]
