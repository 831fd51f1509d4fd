"""The terms in which tables and figures declare their runs.

Declarations speak of *roles*: the papers' own names for models and data sets. A scale binds each
role to something concrete and thins the grid, so no declaration knows which scale it serves.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from shiftlab.engine.streams import Order

CLEAN = "clean"  # the target role that means the test split of the model's own source
OWN = "own"  # the group of a user's comparisons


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

    group: str  # the name of its paper, or OWN
    experiment: str  # its key under `grid.thin`, such as `cfa_02`
    model: str
    target: str
    method: str
    settings: Mapping[str, Any] = field(default_factory=dict)  # departures from params.yaml
    corruptions: tuple[str, ...] | None = None  # None is all that the grid has
    severities: tuple[int, ...] = (5,)
    batch_size: int = 64
    order: Order = "shuffled"  # see `streams.joins` for which join the corruptions in one run
    concentration: float | None = None
    then: tuple[str, ...] = ()  # further targets, through which the same stream goes on
    rounds: int = 1
    deadline: float | None = None
    forgetting: bool = False
    images: int | None = None  # in place of the grid's
    imbalance: float | None = None
    stats_images: int | None = None  # in place of the model's
    varied: Mapping[str, Any] = field(default_factory=dict)  # settings, if the method has them
    one_seed: bool = False
    sweep: "Sweep | None" = None  # further settings, which held-out data chooses among
    comparison: str = ""  # its name under `comparisons` in params.yaml; empty for a paper's need


@dataclass(frozen=True)
class Sweep:
    """Settings to choose among."""

    settings: tuple[Mapping[str, Any], ...]
    on: tuple[str, ...]  # the data sets whose mean error decides


@dataclass(frozen=True, kw_only=True)
class Item:
    """A table or a figure."""

    name: str
    title: str
    group: str = OWN  # or the name of the paper that holds it
    parent: str = ""  # a table that selects it too
    images: tuple[str, ...] = ()  # the data roles whose images it shows
    shows_streams: bool = False  # whether it shows the images that its runs read

    @property
    def shows_images(self) -> bool:
        return bool(self.images) or self.shows_streams

    @property
    def stem(self) -> str:
        """The name of its files, without a suffix."""
        return self.name if self.group == OWN else self.name.replace("_fig", "_")

    def is_selected_by(self, tables: Collection[str]) -> bool:
        """Whether a scale's `tables` names it, its group or its parent."""
        return any(name in tables for name in (self.name, self.group, self.parent))

    def needs(self) -> Iterator[Need]:
        raise NotImplementedError

    def models(self) -> Iterator[str]:
        """The model roles that must exist to make it."""
        return (need.model for need in self.needs())


@dataclass(frozen=True, kw_only=True)
class Figure(Item):
    """A figure's inputs. `shiftlab.report.figures` has its `drawing`, by default of its name."""

    drawing: str = ""
    series: Mapping[tuple[str, ...], Need] = field(default_factory=dict)

    def needs(self) -> Iterator[Need]:
        return iter(self.series.values())


@dataclass(frozen=True)
class Check:
    """A check that `better` scores lower than `worse`, on the streams that both ran.

    With `measure="error"`, the needs of a side are different streams. With `"spread"` they are
    settings tried on the same streams, and the score is the highest error less the lowest.
    """

    better: tuple[Need, ...]
    worse: tuple[Need, ...]
    label: str = ""  # where the model and the data do not tell it from its claim's other checks
    measure: Literal["error", "spread"] = "error"
    # A simpler method in the place of `better`. What it gains too is not owed to the claim's own.
    control: tuple[Need, ...] = ()
    subject: str = ""  # for a claim about every one of several things, which one


def beats(better: Need, worse: Need, label: str = "") -> Check:
    return Check((better,), (worse,), label)


@dataclass(frozen=True)
class Claim:
    """A sentence of a paper, which is true if all of its checks are."""

    name: str  # which begins with its paper's
    statement: str
    tables: tuple[str, ...]  # those that show its runs; the first that is selected gets the link
    checks: tuple[Check, ...]
    least: int = 1  # the subjects, or else the labels, whose checks must have run for a verdict
    group: str = OWN  # or the name of the paper that holds it

    def needs(self) -> Iterator[Need]:
        for check in self.checks:
            yield from (*check.better, *check.worse, *check.control)


@dataclass(frozen=True, kw_only=True)
class Paper:
    """All that shiftlab reproduces of one paper, or a study of its own in the same form."""

    name: str  # which begins the name of each of its items
    short: str  # as in "CFA Table 2"
    title: str
    source: str  # of its published numbers
    items: tuple[Item, ...]
    claims: tuple[Claim, ...] = ()
    # Tables, each with a target. The first with the most corruptions is the report's headline.
    headline: tuple[tuple[str, str], ...] = ()
    seeds: int | None = None  # how many it averages, if it says
    states_batch_size: bool = True
    notebook: bool = True  # whether notebooks/report_<name>.py tells it in order

    def __post_init__(self) -> None:
        for name in ("items", "claims"):
            in_this_paper = tuple(replace(each, group=self.name) for each in getattr(self, name))
            object.__setattr__(self, name, in_this_paper)  # the class is frozen
