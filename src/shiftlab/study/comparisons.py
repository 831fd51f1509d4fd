"""The tables that a user asks for under `comparisons` in params.yaml."""

from collections.abc import Callable
from functools import partial

from shiftlab.papers.declare import Need
from shiftlab.papers.table import METHOD, TARGET, About, Label, Table, by_corruption, column, row
from shiftlab.study.params import Choice, Comparison


def table(name: str, comparison: Comparison, offered: Callable[[str], tuple[str, ...]]) -> Table:
    """Methods down. Across go the corruptions of a single target, or else the targets."""
    name, targets = f"own_{name}", comparison.targets
    make = partial(
        Need,
        name,
        comparison.model,
        batch_size=comparison.batch_size,
        order=comparison.order,
        concentration=comparison.concentration,
    )
    columns = [column(TARGET, target=target) for target in targets]
    if len(targets) == 1 and offered(targets[0]) and comparison.order == "shuffled":
        make, columns = partial(make, target=targets[0]), by_corruption(offered(targets[0]))
    levels = comparison.severities if any(map(offered, targets)) else comparison.severities[:1]
    several = len(levels) > 1
    return Table(
        name=name,
        title=comparison.title or name.removeprefix("own_").replace("_", " ").capitalize(),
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
            )
            for level in levels
            for choice in comparison.methods
        ],
        columns=columns,
    )


def _label(choice: Choice) -> Label:
    """The user's label, or else the method's title with whatever tells this row from the rest."""
    if choice.label or not choice.settings:
        return choice.label or METHOD
    departures = ", ".join(f"{name} = {value}" for name, value in choice.settings.items())
    return About("method", f"{{}} ({departures})")
