"""What rows and columns are called: always by what a study really runs."""

from shiftlab.papers import PAPERS
from shiftlab.papers.declare import Item, Need
from shiftlab.papers.table import Column, Label, Row, Table
from shiftlab.report.words import spell
from shiftlab.study.study import Study


def number(item: Item) -> str:
    """How a reader would cite it: `CFA Table 2`, `NHL Figure S1`. A user's has only a title."""
    if item.group not in PAPERS:
        return item.title
    rest = item.name.partition("_")[2]
    kind = "Table" if isinstance(item, Table) else "Figure"
    return f"{PAPERS[item.group].short} {kind} {rest.removeprefix('fig').lstrip('0').upper()}"


def heading(item: Item) -> str:
    return f"{number(item)}: {item.title}" if item.group in PAPERS else item.title


def account(study: Study, method: str) -> str:
    """The method's own account of itself, with its equation, as Markdown."""
    return study.method(method).doc


def row_labels(study: Study, table: Table, row: Row) -> list[str]:
    first = next(iter(table.columns), None)
    return [_fill(study, table, label, row, first) for label in row.labels]


def column_label(study: Study, table: Table, column: Column) -> str:
    return _fill(study, table, column.label, table.rows[0], column)


def _fill(study: Study, table: Table, label: Label, row: Row, column: Column | None) -> str:
    if isinstance(label, str):
        return label
    need = table.need(row, column)
    form = label.form
    if column and label.topic == "value":
        form = form.replace("{}", _value(study, table, column, need), 1)
    if column and label.topic in ("rival", "value"):
        return form.replace("{rival}", row_labels(study, table, table.rows[column.rival])[-1], 1)
    if label.topic == "target" and _shares_its_data(study, table, need):
        form = form.replace("{}", "{}, " + _about(study, need, "model"), 1)
    if "{lr}" in form:
        form = form.replace("{lr}", _about(study, need, "lr"))
    return form.replace("{}", _about(study, need, label.topic), 1)


def _value(study: Study, table: Table, column: Column, need: Need) -> str:
    """Such as "batch_size 16", after its target if the table has several."""
    text = f"{table.vary} {spell(column.value)}"
    if table.vary == "model":
        text = study.model_spec(need).label
        labels = {study.model_spec(each).label for each in table.needs()}
        if len(labels) < len({each.model for each in table.needs()}):
            text = need.model
    if len({each.target for each in table.needs()}) > 1:
        return f"{study.target_spec(need).label}, {text}"
    return text


def _shares_its_data(study: Study, table: Table, need: Need) -> bool:
    """Whether one data set plays another of the table's targets too, for another model."""
    return any(
        study.target(other) == study.target(need) and not study.skips(other)
        for other in table.needs()
        if other.target != need.target and study.bind(other.model) != study.bind(need.model)
    )


def _about(study: Study, need: Need, topic: str) -> str:
    model = study.model_spec(need)
    if topic.startswith("target_") and topic[7:].isdigit():
        return study.data.spec(study.targets(need)[int(topic[7:]) - 1]).label
    match topic:
        case "model":
            return model.label
        case "target":
            return study.target_spec(need).label
        case "method":
            return study.method(need.method).title
        case "sigma":
            return f"{study.data.noise_sigma(study.target(need), need.severities[0]):.2f}"
        case "architecture":
            return model.architecture + (", altered" if model.options else "")
        case "batch_size":
            return str(need.batch_size)
        case "weights":
            return model.origin
        case "mean" | "std":
            return ", ".join(map(spell, getattr(model, topic)))
    return spell(study.settings(need)[topic])
