"""The tables and figures that a user asks for under `comparisons` in params.yaml."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from shiftlab.data.kinds import held_out_name
from shiftlab.engine.streams import in_turn, joins
from shiftlab.errors import ShiftlabError, suggest
from shiftlab.papers.declare import OWN, Figure, Item, Need, Sweep
from shiftlab.papers.table import (
    METHOD,
    TARGET,
    About,
    Column,
    Formula,
    Label,
    Measure,
    Row,
    Table,
    along,
    by_corruption,
    column,
)
from shiftlab.schema import fold
from shiftlab.study.params import VARIABLE, Choice, Comparison

CorruptionsOf = Callable[[str], tuple[str, ...]]  # gives those that a target comes in
# The keys that a comparison hands to each of its needs.
_OF_A_NEED = {
    "model",
    "batch_size",
    "order",
    "concentration",
    "rounds",
    "deadline",
    "forgetting",
    "imbalance",
    "stats_images",
}


class _Measured(NamedTuple):
    """What a column beside the errors shows."""

    heading: str
    measure: Measure
    within: str | None = None


def items(comparisons: Mapping[str, Comparison], corruptions_of: CorruptionsOf) -> list[Item]:
    declared: list[Item] = []
    for name, comparison in comparisons.items():
        declared += _Declaration(name, comparison, corruptions_of).items()
    for name, count in Counter(item.name for item in declared).items():
        if count > 1:
            raise ShiftlabError(f"comparisons: two of them would write {name}. Rename one.")
    return declared


@dataclass(frozen=True)
class _Declaration:
    """One comparison as a table, with methods down, and as the figures that go with it."""

    name: str
    comparison: Comparison
    corruptions_of: CorruptionsOf

    @property
    def place(self) -> str:
        return f"comparisons.{self.name}"

    @property
    def vary(self) -> str:
        """The key that varies from column to column, if any."""
        return next(iter(self.comparison.vary), "")

    @property
    def is_swept(self) -> bool:
        return any(choice.sweep for choice in self.comparison.methods)

    @property
    def is_corrupted(self) -> bool:
        return any(map(self.corruptions_of, self.comparison.targets))

    def items(self) -> Iterator[Item]:
        table = self._table()
        yield table
        series: dict[tuple[str, ...], Need] = {}
        for row_number, row in enumerate(table.rows):
            for column_number, whole in enumerate(_wholes(table.columns)):
                series[str(row_number), str(column_number)] = table.need(row, whole)
        for drawing, title in self._drawings().items():
            yield Figure(
                name=f"{table.name}_{drawing}",
                title=f"{table.title}: {title}",
                parent=table.name,
                drawing=f"own_{drawing}",
                series=series,
            )
        if self.comparison.sensitivity:
            yield self._sensitivity(table)

    def _drawings(self) -> dict[str, str]:
        """The title of each figure that the comparison asks for."""
        comparison = self.comparison
        if self.vary:  # the other figures have no axis for it
            return {"curve": f"error against {self.vary}"}
        titles = {"stream": "error along the stream", "costs": "error and cost"}
        if self.is_swept:
            titles["sweep"] = "error against the swept setting"
        if comparison.against:
            titles["gains"] = "gains and their intervals"
        if comparison.by_class:
            titles["classes"] = "error by class"
        if comparison.calibration:
            titles["calibration"] = "reliability diagram"
        if comparison.rounds > 1:
            titles["rounds"] = "error by round"
        return titles

    def _table(self) -> Table:
        comparison = self.comparison
        if self.vary == "severity" and not self.is_corrupted:
            raise ShiftlabError(f"{self.place}.vary: its targets have no severities. Add one.")
        name = f"{OWN}_{self.name}"
        shared = comparison.model_dump(include=_OF_A_NEED)
        of_targets, errors = self._error_columns()
        if self.vary:
            errors = list(self._varied(_wholes(errors)))
        against = tuple(map(self._rival, comparison.against or ()))
        wholes = _wholes(errors)
        severities = comparison.severities if self.is_corrupted else comparison.severities[:1]
        by_severity = len(severities) > 1
        return Table(
            name=name,
            title=comparison.title or self.name.replace("_", " ").capitalize(),
            make=partial(Need, OWN, name, comparison=self.name, **shared, **of_targets),
            headings=("Severity", "Method") if by_severity else ("Method",),
            rows=[
                self._row(choice, severity, by_severity)
                for severity, choice in product(severities, comparison.methods)
            ],
            columns=[*errors, *self._measure_columns(wholes), *self._gain_columns(wholes, against)],
            against=against,
            vary=self.vary,
        )

    def _row(self, choice: Choice, severity: int, shows_severity: bool) -> Row:
        labels = (str(severity), _label(choice)) if shows_severity else (_label(choice),)
        choices: dict[str, Any] = {
            "method": choice.method,
            "settings": choice.settings,
            "sweep": self._sweep(choice),
        }
        if self.vary != "severity":
            choices["severities"] = (severity,)
        return Row(labels, choices, block=str(severity))

    def _error_columns(self) -> tuple[dict[str, Any], list[Column]]:
        """The targets that all cells share, and a column for each corruption of a single target,
        or else for each target."""
        comparison = self.comparison
        order = comparison.order
        first, *others = comparison.targets
        if others and in_turn(order):
            names = [f"target_{number}" for number in range(1, len(comparison.targets) + 1)]
            parts = [Column(About(name), part=True, within=name) for name in names]
            return {"target": first, "then": tuple(others)}, [*parts, column("All")]
        corruptions = self.corruptions_of(first)
        are_mixed = joins(order) and not in_turn(order)
        if others or not corruptions or are_mixed:
            return {}, [column(TARGET, target=target) for target in comparison.targets]
        if not in_turn(order):
            return {"target": first}, by_corruption(corruptions)
        if "corruptions" in comparison.model_fields_set:
            listed = tuple(name for name in comparison.corruptions if name in corruptions)
            corruptions = listed or corruptions
        return {"target": first}, along(corruptions, gradual="gradual" in order)

    def _varied(self, wholes: list[Column]) -> Iterator[Column]:
        """A column for each value of `vary`, on each target."""
        key = self.vary
        for whole, variant in product(wholes, self.comparison.variants(self.place)):
            if key == "severity":
                (value,) = variant.severities
                choice: dict[str, Any] = {"severities": variant.severities}
            elif key in VARIABLE:
                value = getattr(variant, key)
                choice = {key: value}
            else:
                (value,) = variant.vary[key]
                choice = {"varied": {key: value}}
            yield Column(About("value"), {**whole.choices, **choice}, value=value)

    def _measures(self) -> Iterator[_Measured]:
        comparison = self.comparison
        if comparison.rounds > 1:
            for number in (1, comparison.rounds):
                yield _Measured(f"Round {number}", "error", within=f"round_{number}")
        if comparison.forgetting:
            yield _Measured("Clean error", "clean_error")
            yield _Measured("Forgetting", "forgetting")
        if comparison.deadline is not None:
            yield _Measured("Adapted (%)", "served")
        if comparison.calibration:
            yield _Measured("ECE", "ece")
        if comparison.by_class:
            yield _Measured("Mean over classes", "class_mean")
            yield _Measured("Worst class", "worst_class")
        if comparison.costs:
            yield _Measured("Seconds", "seconds")
            yield _Measured("Memory (MB)", "memory_mb")
            yield _Measured("Forward passes", "forwards")
            yield _Measured("Backward passes", "backwards")
            yield _Measured("GFLOPs", "flops")

    def _measure_columns(self, wholes: list[Column]) -> Iterator[Column]:
        for (heading, measure, within), whole in product(self._measures(), wholes):
            label: Label = heading
            if len(wholes) > 1 and self.vary:
                label = About("value", heading + ", {}")
            elif len(wholes) > 1:
                label = About("target", heading + " on {}")
            yield replace(whole, label=label, measure=measure, part=True, within=within)

    def _gain_columns(self, wholes: list[Column], against: tuple[int, ...]) -> Iterator[Column]:
        """Gains are taken over all the targets together, but for each value of `vary` alone."""
        heading = "Gain over {rival}" if len(against) > 1 else "Gain"
        label = About("value", heading + ", {}") if self.vary else About("rival", heading)
        for rival, whole in product(against, wholes if self.vary else wholes[:1]):
            yield replace(whole, label=label, measure="gain", part=True, rival=rival)
            yield replace(whole, label="95 % interval", measure="interval", part=True, rival=rival)

    def _sensitivity(self, main: Table) -> Table:
        """A table of every setting of every sweep, on the reported streams."""
        if not self.is_swept:
            raise ShiftlabError(f"{self.place}.sensitivity: no method has a `sweep`. Add one.")
        if self.vary:
            raise ShiftlabError(f"{self.place}: `sensitivity` cannot go with `vary`. Remove one.")
        rows = []
        for number, row in enumerate(main.rows):
            if sweep := row.choices["sweep"]:
                for swept in sweep.settings:
                    labels = (*row.labels, About("method", _in_words(swept)))
                    settings = row.choices["settings"] | swept
                    choices = {**row.choices, "settings": settings, "sweep": None}
                    rows.append(Row(labels, choices, block=str(number)))
        wholes = _wholes(main.columns)
        return replace(
            main,
            name=f"{main.name}_sensitivity",
            title=f"{main.title}: every swept setting",
            parent=main.name,
            headings=(*main.headings, "Setting"),
            rows=rows,
            columns=[
                Column("Held out", wholes[0].choices, "held_out", part=True),
                *wholes,
                Column("Role", wholes[0].choices, "role", part=True),
            ],
            best=None,
            against=(),
            note=(
                "The oracle is the setting with the lowest error on these very streams. It takes "
                "their labels to find it, so it is a bound and not a result."
            ),
        )

    def _sweep(self, choice: Choice) -> Sweep | None:
        if not choice.sweep:
            return None
        corrupted = filter(self.corruptions_of, self.comparison.targets)
        held_out = self.comparison.choose_on or tuple(map(held_out_name, corrupted))
        if not held_out:
            raise ShiftlabError(
                f"{self.place}.choose_on: its targets have no held-out corruptions to choose a "
                "sweep on. Name a data set that is not reported."
            )
        combinations = product(*choice.sweep.values())
        settings = (dict(zip(choice.sweep, values, strict=True)) for values in combinations)
        return Sweep(tuple(settings), held_out)

    def _rival(self, name: str) -> int:
        """The number of the row that has this label, or else this method."""
        choices = self.comparison.methods
        names = [str(_label(choice)) if choice.label else choice.method for choice in choices]
        by_label = [n for n, choice in enumerate(choices) if choice.label and names[n] == name]
        by_method = [n for n, choice in enumerate(choices) if choice.method == fold(name)]
        matches = by_label or by_method
        if not matches:
            cure = suggest(name, dict.fromkeys(names))
            raise ShiftlabError(f"{self.place}.against: no row is {name!r}. {cure}")
        if len(matches) > 1:
            raise ShiftlabError(
                f"{self.place}.against: several rows have that method. Give one a `label`, and "
                "name that."
            )
        return matches[0]


def _wholes(columns: Iterable[Column]) -> list[Column]:
    """The columns that ask for runs of their own."""
    return [each for each in columns if not each.part]


def _label(choice: Choice) -> Label:
    """The user's label, or else the method's title with whatever tells this row from the rest."""
    if isinstance(choice.label, tuple):
        return Formula(
            (part, False) if isinstance(part, str) else (part.math, True) for part in choice.label
        )
    if choice.label:
        return choice.label
    if choice.settings:
        return About("method", "{} (" + _in_words(choice.settings) + ")")
    return METHOD


def _in_words(settings: Mapping[str, Any]) -> str:
    shown = dict(settings)
    if "lr" in shown:
        shown["lr"] = "{lr}"  # the report fills it in, as a `rate_factor` may change it
    return ", ".join(f"{name} = {value}" for name, value in shown.items())
