"""Looks up the published number for some runs. README.md credits the numbers."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean

from funcy import ldistinct

from shiftlab.papers import PAPERS
from shiftlab.papers.declare import Need
from shiftlab.report.published.readers import Published, cells
from shiftlab.study.params import Params
from shiftlab.study.study import Study


@cache
def reference() -> Study:
    """The published experiments, whatever a user's params.yaml says."""
    roles = {"later_vit": "vit_b16_augreg2", "later_cnn": "resnet50", "later_data": "imagenet_c"}
    scale = {"tables": list(PAPERS), "roles": roles, "grid": {}}
    empty = dict.fromkeys(["methods", "own_methods", "datasets", "models", "comparisons"])
    return Study.of(Params.parse({"scale": "paper", "scales": {"paper": scale}, **empty}), Path())


def lookup(table: str, need: Need) -> Published | None:
    """The number that the paper prints in `table` for these runs."""
    index = _index(table)
    return index.get(_key(need)) if index else None


def mean_over(whole: Published, shifts: Collection[tuple[str, int]]) -> Published | None:
    """Take a published mean again, over these corruptions and severities alone. It is None if
    the paper does not print each of them."""
    errors = []
    for corruption, severity in shifts:
        key = _key(replace(whole.need, corruptions=(corruption,), severities=(severity,)))
        part = _index(whole.table).get(key) or _errors_of_every_table().get(key)
        if part is None:
            return None
        errors.append(part.mean)
    corruptions = tuple(ldistinct(corruption for corruption, _ in shifts))
    severities = tuple(ldistinct(severity for _, severity in shifts))
    need = replace(whole.need, corruptions=corruptions, severities=severities)
    return replace(whole, need=need, mean=fmean(errors), std=None, is_printed=False)


@cache
def _index(table: str) -> dict[object, Published]:
    return {_key(cell.need): cell for cell in cells() if cell.table == table}


@cache
def _errors_of_every_table() -> dict[object, Published]:
    return {_key(cell.need): cell for cell in cells() if cell.measure == "error"}


def _key(need: Need) -> object:
    stream = (need.target, need.corruptions, need.severities, need.order, need.batch_size)
    return (need.model, stream, need.method, repr(reference().settings(need)))
