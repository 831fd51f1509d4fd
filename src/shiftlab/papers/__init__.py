"""Every table and figure, declared once: the runs that it needs and what its parts are called.

Nothing here draws. An edit in this package reruns the adaptation stages; one in `report` does not.
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from shiftlab.papers import cfa, figures, later, nhl, own
from shiftlab.papers.declare import Item

if TYPE_CHECKING:
    from shiftlab.pipeline.params import Comparison


def catalogue(
    comparisons: "Mapping[str, Comparison]", offered: Callable[[str], tuple[str, ...]]
) -> dict[str, Item]:
    """All items by name. `offered` gives the corruptions that a target comes in."""
    owned = [own.table(name, comparison, offered) for name, comparison in comparisons.items()]
    items: list[Item] = [*cfa.TABLES, *nhl.TABLES, *later.TABLES, *owned, *figures.FIGURES]
    return {item.name: item for item in items}
