"""The tables and figures that a user asks for under `comparisons` in params.yaml."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from shiftlab.data.kinds import held_out_name
from shiftlab.engine.streams import in_turn, joins
from shiftlab.errors import ShiftlabError, suggest
from shiftlab.papers.declare import Figure, Item, Need, Sweep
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
    row,
)
from shiftlab.schema import fold
from shiftlab.study.params import VARIABLE, Choice, Comparison

Offered = Callable[[str], tuple[str, ...]]  # the corruptions that a target comes in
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
    swept = any(choice.sweep for choice in comparison.methods)
    plain = not main.vary  # these figures have no axis for it
    drawings = [
        (not plain, "curve", f"error against {main.vary}"),
        (plain, "stream", "error along the stream"),
        (plain, "costs", "error and cost"),
        (plain and swept, "sweep", "error against the swept setting"),
        (plain and bool(main.against), "gains", "gains and their intervals"),
        (plain and comparison.by_class, "classes", "error by class"),
        (plain and comparison.calibration, "calibration", "reliability diagram"),
        (plain and comparison.rounds > 1, "rounds", "error by round"),
    ]
    for _, drawing, title in (each for each in drawings if each[0]):
        yield Figure(
            name=f"{main.name}_{drawing}",
            title=f"{main.title}: {title}",
            parent=main.name,
            drawing=f"own_{drawing}",
            series=series,
        )
    if comparison.sensitivity and not swept:
        raise ShiftlabError(f"comparisons.{name}.sensitivity: no method has a `sweep`. Add one.")
    if comparison.sensitivity and main.vary:
        raise ShiftlabError(f"comparisons.{name}: `sensitivity` cannot go with `vary`. Remove one.")
    if comparison.sensitivity:
        yield _sensitivity(main, wholes)


def _table(name: str, comparison: Comparison, offered: Offered) -> Table:
    """Methods down. Across go the values of `vary`, or the corruptions of a single target, or
    else the targets."""
    targets = comparison.targets
    order = comparison.order
    vary = next(iter(comparison.vary), "")
    make = partial(Need, f"own_{name}", **comparison.model_dump(include=_OF_A_NEED))
    names = offered(targets[0])
    if in_turn(order) and "corruptions" in comparison.model_fields_set:
        names = tuple(name for name in comparison.corruptions if name in names) or names
    if in_turn(order) and targets[1:]:
        make = partial(make, target=targets[0], then=targets[1:])
        parts = [f"target_{n}" for n in range(1, len(targets) + 1)]
        columns = [*(Column(About(each), part=True, within=each) for each in parts), column("All")]
    elif targets[1:] or not names or (joins(order) and not in_turn(order)):
        columns = [column(TARGET, target=target) for target in targets]
    else:
        make = partial(make, target=targets[0])
        columns = along(names, "gradual" in order) if in_turn(order) else by_corruption(names)
    if vary:
        wholes = [each for each in columns if not each.part]
        columns = list(_varied(comparison.variants(f"comparisons.{name}"), vary, wholes))
    against = tuple(_rival(name, comparison, wanted) for wanted in comparison.against or ())
    columns += _measures(comparison, [each for each in columns if not each.part], against)
    levels = comparison.severities if any(map(offered, targets)) else comparison.severities[:1]
    several = len(levels) > 1
    if vary == "severity" and not any(map(offered, targets)):
        raise ShiftlabError(f"comparisons.{name}.vary: its targets have no severities. Add one.")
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
                **({} if vary == "severity" else {"severities": (level,)}),
                sweep=_sweep(name, comparison, choice, offered),
            )
            for level in levels
            for choice in comparison.methods
        ],
        columns=columns,
        against=against,
        vary=vary,
    )


def _varied(variants: list[Comparison], key: str, wholes: list[Column]) -> Iterator[Column]:
    """A column for each value, on each target."""
    for whole, variant in product(wholes, variants):
        choices = dict(whole.choices)
        if key in VARIABLE:
            value = choices[VARIABLE[key]] = getattr(variant, VARIABLE[key])
            value = value[0] if key == "severity" else value
        else:
            (value,) = variant.vary[key]
            choices["varied"] = {key: value}
        yield Column(About("value"), choices, value=value)


def _measures(
    comparison: Comparison, wholes: list[Column], against: tuple[int, ...]
) -> Iterator[Column]:
    """The columns that follow the errors."""
    last = comparison.rounds
    topic = "value" if comparison.vary else "target"
    joint = ", " if comparison.vary else " on "
    wanted: list[tuple[bool, str, Measure, str | None]] = [
        (last > 1, "Round 1", "error", "round_1"),
        (last > 1, f"Round {last}", "error", f"round_{last}"),
        (comparison.forgetting, "Clean error", "clean_error", None),
        (comparison.forgetting, "Forgetting", "forgetting", None),
        (comparison.deadline is not None, "Adapted (%)", "served", None),
        (comparison.calibration, "ECE", "ece", None),
        (comparison.by_class, "Mean over classes", "class_mean", None),
        (comparison.by_class, "Worst class", "worst_class", None),
        (comparison.costs, "Seconds", "seconds", None),
        (comparison.costs, "Memory (MB)", "memory_mb", None),
        (comparison.costs, "Forward passes", "forwards", None),
        (comparison.costs, "Backward passes", "backwards", None),
        (comparison.costs, "GFLOPs", "flops", None),
    ]
    for (shown, heading, measure, within), whole in product(wanted, wholes):
        if shown:
            label: Label = About(topic, f"{heading}{joint}{{}}") if wholes[1:] else heading
            yield Column(label, whole.choices, measure, True, within, value=whole.value)
    # Gains are taken over all the targets together, but for each value of `vary` alone.
    for rival, whole in product(against, wholes if comparison.vary else wholes[:1]):
        form = "Gain over {rival}" if against[1:] else "Gain"
        label = About("value", f"{form}, {{}}") if comparison.vary else About("rival", form)
        shared: dict[str, Any] = {"part": True, "rival": rival, "value": whole.value}
        yield Column(label, whole.choices, "gain", **shared)
        yield Column("95 % interval", whole.choices, "interval", **shared)


def _sensitivity(main: Table, wholes: list[Column]) -> Table:
    """Every setting of every sweep, on the reported streams."""
    rows = []
    for number, line in enumerate(main.rows):
        for each in line.choices["sweep"].settings if line.choices["sweep"] else ():
            choices = {**line.choices, "settings": line.choices["settings"] | each, "sweep": None}
            rows.append(Row((*line.labels, About("method", _spelt(each))), choices, str(number)))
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
        against=(),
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


def _rival(name: str, comparison: Comparison, wanted: str) -> int:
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
    """The report fills in `lr`, as a `rate_factor` may change it."""
    return ", ".join(f"{k} = {'{lr}' if k == 'lr' else value}" for k, value in settings.items())
