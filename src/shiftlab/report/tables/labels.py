"""What rows and columns are called: always by what a study really runs."""

from collections.abc import Iterable
from typing import Any

from shiftlab.papers.declare import Need
from shiftlab.papers.table import Column, Label, Row, Table
from shiftlab.study.study import Study


def number(table: Table) -> str:
    """How a reader would cite it: `CFA Table 2`, `NHL Table S4`."""
    paper = {"cfa": "CFA", "nhl": "NHL", "later": "Later methods,"}.get(table.group)
    rest = table.name.partition("_")[2]
    return f"{paper} Table {rest.lstrip('0').upper()}" if paper else f"Comparison {rest}"


def row_labels(study: Study, table: Table, row: Row) -> list[str]:
    return [
        _fill(study, table, label, row, next(iter(table.columns), None)) for label in row.labels
    ]


def column_label(study: Study, table: Table, column: Column) -> str:
    return _fill(study, table, column.label, table.rows[0], column)


def listing(words: Iterable[object]) -> str:
    """`a, b and c`, without repeats."""
    *most, last = dict.fromkeys(map(str, words))
    return f"{', '.join(most)} and {last}" if most else last


def spell(value: Any) -> str:
    """A setting's value, as params.yaml would have it."""
    if isinstance(value, list | tuple):
        return " + ".join(map(spell, value))
    if isinstance(value, bool) or value is None:
        return {True: "true", False: "false", None: "null"}[value]
    return f"{value:g}" if isinstance(value, float) else str(value)


def _fill(study: Study, table: Table, label: Label, row: Row, column: Column | None) -> str:
    if isinstance(label, str):
        return label
    return label.form.replace("{}", _about(study, table.need(row, column), label.topic), 1)


def _about(study: Study, need: Need, topic: str) -> str:
    model = study.models.spec(study.bind(need.model))
    match topic:
        case "model":
            return model.label
        case "target":
            return study.data.spec(study.target(need)).label
        case "method":
            return study.method(need.method).title
        case "sigma":
            return f"{study.data.noise_sigma(study.target(need), need.severities[0]):.2f}"
        case "architecture":
            return model.architecture + (", altered" if model.options else "")
        case "weights":
            return model.origin
        case "mean" | "std":
            return ", ".join(map(spell, getattr(model, topic)))
    return spell(study.settings(need)[topic])
