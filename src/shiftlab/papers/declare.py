"""The terms in which tables and figures declare their runs.

Declarations speak of *roles*: the papers' own names for models and data sets. A scale binds each
role to something concrete and thins the grid, so no declaration knows which scale it serves.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from shiftlab.data.streams import Order

CLEAN = "clean"  # the target role that means the test split of the model's own source


@dataclass(frozen=True)
class PerWidth:
    """A setting worth 1 / D ** power, where D is the model's feature width."""

    power: int = 1


@dataclass(frozen=True)
class Times:
    """A setting worth `factor` times what it would otherwise be at this scale."""

    factor: float


@dataclass(frozen=True)
class Need:
    """The runs behind one number: a method on a target, over corruptions, severities and seeds."""

    experiment: str  # its key under `grid.thin`, such as `cfa_02`; the part before _ is its paper
    model: str
    target: str
    method: str
    settings: Mapping[str, Any] = field(default_factory=dict)  # departures from params.yaml
    corruptions: tuple[str, ...] | None = None  # None is all that the grid has
    severities: tuple[int, ...] = (5,)
    batch_size: int = 64
    order: Order = "shuffled"  # one run for each corruption; any other joins them in one run
    concentration: float | None = None
    one_seed: bool = False


@dataclass(frozen=True, kw_only=True)
class Item:
    """A table or a figure."""

    name: str  # the stem of its files
    title: str

    @property
    def group(self) -> str:
        """`cfa`, `nhl`, `later` or `own`."""
        return self.name.partition("_")[0]

    def needs(self) -> Iterator[Need]:
        raise NotImplementedError

    def models(self) -> Iterator[str]:
        """The model roles that must exist to make it."""
        return (need.model for need in self.needs())

    def pictured(self) -> Iterator[str]:
        """The data roles whose images it shows."""
        return iter(())


@dataclass(frozen=True, kw_only=True)
class Figure(Item):
    """A figure's inputs. `shiftlab.report.figures` has the drawing of the same name."""

    series: Mapping[tuple[str, ...], Need] = field(default_factory=dict)
    images: tuple[str, ...] = ()

    def needs(self) -> Iterator[Need]:
        return iter(self.series.values())

    def pictured(self) -> Iterator[str]:
        return iter(self.images)
