"""The tables and figures that a user asks for under `comparisons` in params.yaml."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from shiftlab.data.kinds import held_out_name
from shiftlab.engine.streams import joins
from shiftlab.errors import ShiftlabError, suggest
from shiftlab.papers.declare import Figure, Item, Need, Sweep
from shiftlab.papers.table import (
    METHOD,
    TARGET,
    About,
    Column,
    Formula,
    Label,
    Row,
    Table,
    along,
    by_corruption,
    column,
    row,
)
from shiftlab.schema import fold
from shiftlab.study.params import Choice, Comparison

Offered = Callable[[str], tuple[str, ...]]  # the corruptions that a target comes in


def items(comparisons: Mapping[str, Comparison], offered: Offered) -> list[Item]:
    found = [item for entry in comparisons.items() for item in _items(*entry, offered)]
    names = [item.name for item in found]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise ShiftlabError(f"comparisons: two of them would write {twice}. Rename one.")
    return found


def _items(name: str, comparison: Comparison, offered: Offered) -> Iterator[Item]:
    yield (main := _table(name, comparison, offered))
    wholes = [each for each in main.columns if not each.part]
    series: dict[tuple[str, ...], Need] = {
        (str(r), str(c)): main.need(line, each)
        for (r, line), (c, each) in product(enumerate(main.rows), enumerate(wholes))
    }
    drawings = {"stream": "error along the stream", "costs": "error, time and memory"}
    if swept := any(choice.sweep for choice in comparison.methods):
        drawings["sweep"] = "error against the swept setting"
    for drawing, title in drawings.items():
        yield Figure(
            name=f"{main.name}_{drawing}",
            title=f"{main.title}: {title}",
            parent=main.name,
            drawing=f"own_{drawing}",
            series=series,
        )
    if comparison.sensitivity and not swept:
        raise ShiftlabError(f"comparisons.{name}.sensitivity: no method has a `sweep`. Add one.")
    if comparison.sensitivity:
        yield _sensitivity(main, wholes)


def _table(name: str, comparison: Comparison, offered: Offered) -> Table:
    """Methods down. Across go the corruptions of a single target, or else the targets."""
    targets, order = comparison.targets, comparison.order
    make = partial(
        Need,
        f"own_{name}",
        comparison.model,
        batch_size=comparison.batch_size,
        order=order,
        concentration=comparison.concentration,
    )
    columns = [column(TARGET, target=target) for target in targets]
    if len(targets) == 1 and (names := offered(targets[0])):
        if order.startswith(("continual", "gradual")):
            make, columns = partial(make, target=targets[0]), along(names, "gradual" in order)
        elif not joins(order):
            make, columns = partial(make, target=targets[0]), by_corruption(names)
    if comparison.calibration:
        wholes = [each for each in columns if not each.part]
        labels = [About("target", "ECE on {}") if wholes[1:] else "ECE"] * len(wholes)
        columns += [Column(x, c.choices, "ece", True) for x, c in zip(labels, wholes, strict=True)]
    if (against := _against(name, comparison)) is not None:
        first = next(each.choices for each in columns if not each.part)
        columns += [
            Column("Gain", first, "gain", True),
            Column("95 % interval", first, "interval", True),
        ]
    levels = comparison.severities if any(map(offered, targets)) else comparison.severities[:1]
    several = len(levels) > 1
    return Table(
        name=f"own_{name}",
        title=comparison.title or name.replace("_", " ").capitalize(),
        make=make,
        headings=("Severity", "Method") if several else ("Method",),
        rows=[
            row(
                *([str(level)] if several else []),
                _label(choice),
                block=level,
                method=choice.method,
                settings=choice.settings,
                severities=(level,),
                sweep=_sweep(name, comparison, choice, offered),
            )
            for level in levels
            for choice in comparison.methods
        ],
        columns=columns,
        against=against,
    )


def _sensitivity(main: Table, wholes: list[Column]) -> Table:
    """Every setting of every sweep, on the reported streams."""
    rows = []
    for number, line in enumerate(main.rows):
        for settings in line.choices["sweep"].settings if line.choices["sweep"] else ():
            choices = {
                **line.choices,
                "settings": line.choices["settings"] | settings,
                "sweep": None,
            }
            rows.append(Row((*line.labels, _spelt(settings)), choices, str(number)))
    first = wholes[0].choices
    return replace(
        main,
        name=f"{main.name}_sensitivity",
        title=f"{main.title}: every swept setting",
        parent=main.name,
        headings=(*main.headings, "Setting"),
        rows=rows,
        columns=[
            Column("Held out", first, "held_out", True),
            *wholes,
            Column("Role", first, "role", True),
        ],
        best=None,
        against=None,
        note=(
            "The oracle is the setting with the lowest error on these very streams. It takes their "
            "labels to find it, so it is a bound and not a result."
        ),
    )


def _sweep(name: str, comparison: Comparison, choice: Choice, offered: Offered) -> Sweep | None:
    if not choice.sweep:
        return None
    on = comparison.choose_on or tuple(held_out_name(t) for t in comparison.targets if offered(t))
    if not on:
        raise ShiftlabError(
            f"comparisons.{name}.choose_on: its targets have no held-out corruptions to choose a "
            "sweep on. Name a data set that is not reported."
        )
    values = product(*choice.sweep.values())
    return Sweep(tuple(dict(zip(choice.sweep, each, strict=True)) for each in values), on)


def _against(name: str, comparison: Comparison) -> int | None:
    if (wanted := comparison.against) is None:
        return None
    rows = list(enumerate(comparison.methods))
    found = [n for n, each in rows if each.label and _label(each) == wanted]
    found = found or [n for n, each in rows if each.method == fold(wanted)]
    if len(found) == 1:
        return found[0]
    known = dict.fromkeys(str(_label(each)) if each.label else each.method for _, each in rows)
    fault = "several rows have that method. Give one a `label`, and name that." if found else None
    raise ShiftlabError(
        f"comparisons.{name}.against: {fault or f'no row is {wanted!r}. {suggest(wanted, known)}'}"
    )


def _label(choice: Choice) -> Label:
    """The user's label, or else the method's title with whatever tells this row from the rest."""
    if isinstance(choice.label, tuple):
        return Formula((x, False) if isinstance(x, str) else (x.math, True) for x in choice.label)
    if choice.label or not choice.settings:
        return choice.label or METHOD
    return About("method", f"{{}} ({_spelt(choice.settings)})")


def _spelt(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in settings.items())
