"""What tables, rows and columns are called: always by what a study really runs."""

from shiftlab.papers import PAPERS
from shiftlab.papers.declare import Item, Need
from shiftlab.papers.table import Column, Label, Row, Table
from shiftlab.report.words import spell
from shiftlab.study.study import Study


def citation(item: Item) -> str:
    """How a reader would cite it: `CFA Table 2`, `NHL Figure S1`. A user's has only a title."""
    if item.group not in PAPERS:
        return item.title
    kind = "Table" if isinstance(item, Table) else "Figure"
    number = item.stem.removeprefix(f"{item.group}_").lstrip("0")
    return f"{PAPERS[item.group].short} {kind} {number.upper()}"


def heading(item: Item) -> str:
    return f"{citation(item)}: {item.title}" if item.group in PAPERS else item.title


def row_labels(study: Study, table: Table, row: Row) -> list[str]:
    first_column = table.columns[0] if table.columns else None
    return [_fill(study, table, label, row, first_column) for label in row.labels]


def column_label(study: Study, table: Table, column: Column) -> str:
    return _fill(study, table, column.label, table.rows[0], column)


def _fill(study: Study, table: Table, label: Label, row: Row, column: Column | None) -> str:
    """Fill in a label's form, whose fields `papers.table.About` describes."""
    if isinstance(label, str):
        return label
    need = table.need(row, column)
    if column and label.topic in ("rival", "value"):
        rival = row_labels(study, table, table.rows[column.rival])[-1]
        value = _varied_value(study, table, column, need) if table.vary else ""
        return label.form.replace("{}", value, 1).replace("{rival}", rival, 1)
    text = _about(study, need, label.topic)
    if label.topic == "target" and _shares_its_data(study, table, need):
        text += f", {study.model_spec(need).label}"
    form = label.form
    if "{lr}" in form:
        form = form.replace("{lr}", _about(study, need, "lr"))
    return form.replace("{}", text, 1)


def _varied_value(study: Study, table: Table, column: Column, need: Need) -> str:
    """A column's value, such as "batch_size 16". It follows its target if there are several."""
    text = f"{table.vary} {spell(column.value)}"
    if table.vary == "model":
        labels = {each.model: study.model_spec(each).label for each in table.needs()}
        are_distinct = len(set(labels.values())) == len(labels)
        text = labels[need.model] if are_distinct else need.model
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
    match topic:
        case "model":
            return model.label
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
    for number, data in enumerate(study.targets(need), 1):
        if topic in ("target", f"target_{number}"):
            return study.data.spec(data).label
    return spell(study.settings(need)[topic])
