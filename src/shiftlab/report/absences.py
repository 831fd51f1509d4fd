"""Why a table, a figure, a claim or some of their runs are not in a report."""

from collections.abc import Iterable

from funcy import group_values, ldistinct, mapcat

from shiftlab.methods import METHODS
from shiftlab.papers.declare import Claim, Item, Need
from shiftlab.report.published import reference
from shiftlab.report.results import Results
from shiftlab.study.study import Study


def why_absent(results: Results, absent: Item | Claim) -> str:
    """Say why it is pending or left out. A scale gives its own reasons under `left_out`."""
    study = results.study
    tables = absent.tables if isinstance(absent, Claim) else (absent.name,)
    is_selected = any(item.name in tables for item in study.items)
    if is_selected and any(map(results.is_pending, absent.needs())):
        return "Some of the runs are pending."
    skipped = _skipped(study, absent.needs()) if is_selected else []
    for name in (absent.name, *tables, *skipped, absent.group):
        if reason := study.scale.left_out.get(name):
            return reason
    if is_selected:
        return "This scale's grid has too few of the runs."
    return "This scale does not select the runs."


def omissions(study: Study, item: Item) -> dict[str, list[str]]:
    """The methods, models and data that `skip` takes out of an item, under the scale's reasons."""
    kept = set(mapcat(_names, study.only([item]).needs()))
    return group_values(
        (study.scale.left_out.get(name, ""), label_in_the_papers(study, name))
        for name in _skipped(study, item.needs())
        if name not in kept
    )


def label_in_the_papers(study: Study, name: str) -> str:
    """The label of a method, or of what plays a role in the published experiments."""
    bound = reference().bind(name)
    for catalog in (reference().models, reference().data, study.models, study.data):
        if bound in catalog.names:
            return catalog.spec(bound).label
    return study.method(name).title if name in (*study.params.own_methods, *METHODS) else name


def _skipped(study: Study, needs: Iterable[Need]) -> list[str]:
    """For each need that the grid skips, the first of its names that `skip` lists."""
    names = []
    for need in filter(study.skips, needs):
        skip = study.grid(need).skip
        names.append(next(name for name in _names(need) if name in skip))
    return ldistinct(names)


def _names(need: Need) -> tuple[str, ...]:
    return need.target, need.model, need.method
