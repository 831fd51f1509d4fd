"""A study's runs as a data frame, for a user's own notebook."""

import json
import warnings
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import pandas as pd

from shiftlab.engine.spec import Run
from shiftlab.errors import ShiftlabError, suggest
from shiftlab.papers.table import Table
from shiftlab.report.labels import column_label, row_labels
from shiftlab.schema import fold
from shiftlab.store import table as schema
from shiftlab.store.entries import Entry, Key
from shiftlab.store.rows import Row, Rows
from shiftlab.study import released
from shiftlab.study.state import current_tasks
from shiftlab.study.study import Study
from shiftlab.study.tasks import Tasks, twin_key


def load_runs(
    folder: str | Path = ".",
    scale: str | None = None,
    arrays: bool = False,
    table: str | None = None,
) -> pd.DataFrame:
    """One row for each stored run of the study in `folder`, indexed by its id.

    `current` says whether today's code, weights and images would make it, and `tables` names the
    selected tables and figures that show it. Each setting has a column `setting.<name>`, and
    `held_out` marks the runs that only chose a sweep's setting. `arrays` adds each run's curve,
    predictions, confidences and labels.

    With the name of a `table`, it gives only that table's current runs. Each has the labels of a
    cell in `row` and `column`, and comes once for each cell that averages it.
    """
    study = Study.load(Path(folder).expanduser(), scale)
    item = None if table is None else table_named(study, table)
    columns = [*schema.SUMMARY, *(schema.BULKY if arrays else ())]
    wanted = [*columns, *schema.COSTS.names[1:], "current"]
    rows = [{name: row.get(name) for name in wanted} for row in _stored(current_tasks(study))]
    parts = [pd.DataFrame(rows)] if rows else []
    known = {row["id"] for row in rows}
    for path in released.results_files(study):
        if not known.issuperset(schema.read_arrow(path, ["id"])["id"].to_pylist()):
            parts.append(released.read_results(path, columns).assign(current=False))
    if not parts:
        raise ShiftlabError(f"The {study.name} scale has no results yet. Run `dvc repro`.")
    frame = pd.concat(parts).sort_values("current", ascending=False, kind="stable")
    frame = frame.drop_duplicates("id").set_index("id")
    if item:
        frame = labelled_runs(study, item, frame[frame["current"]])
    if outdated := int((~frame["current"]).sum()):
        warnings.warn(
            f"{outdated:,} of these {len(frame):,} runs are not what today's code, weights, images "
            "and params.yaml make, and have `current` false. Run `shiftlab adopt` or `dvc repro`.",
            stacklevel=2,
        )
    trials = [run.id for run in study.trial_runs(study.needs())]
    tables = _tables(study)
    frame = frame.assign(held_out=frame.index.isin(trials), tables=[tables[i] for i in frame.index])
    settings = pd.DataFrame(map(json.loads, frame["settings"]), frame.index)
    return frame.join(settings.add_prefix("setting."))


def table_named(study: Study, name: str) -> Table:
    """A comparison may go by its own name, without `own_`."""
    tables = {key: item for key, item in study.catalogue.items() if isinstance(item, Table)}
    found = tables.get(fold(name)) or tables.get(f"own_{fold(name)}")
    if found is None:
        raise ShiftlabError(f"There is no table '{name}'. {suggest(name, tables)}")
    return found


def labelled_runs(study: Study, table: Table, runs: pd.DataFrame) -> pd.DataFrame:
    """Those of `runs` behind the table's errors, in its order. A cell that lacks one has none."""
    columns = [each for each in table.columns if each.measure == "error" and not each.within]
    members = []
    for row, column in product(table.rows, columns):
        ids = [run.id for run in study.runs(table.need(row, column))]
        if ids and all(each in runs.index for each in ids):
            row_label = ", ".join(filter(None, row_labels(study, table, row)))
            members += [(each, row_label, column_label(study, table, column)) for each in ids]
    labels = pd.DataFrame(members, columns=["id", "row", "column"]).set_index("id")
    return runs.loc[labels.index].assign(row=labels["row"].array, column=labels["column"].array)


def _stored(tasks: Tasks) -> Iterator[Row]:
    """The selected runs that are done, and then all the others that the scale has committed."""
    store = tasks.store
    rows = Rows(store)
    seen = set()
    for task in map(tasks.adapting, tasks.study.all_runs()):
        if entry := store.entry(task.key):
            seen.add(entry.path)
            twin = store.entry(tasks.adapting(task.run.twin).key)
            yield rows.row(task.run, entry, twin, task.key) | {"current": True}
    for entry in store.entries("run", tasks.study.layout.committed):
        if entry.path not in seen:
            run = Run.from_json(entry.read()[1]["run"])
            assert entry.key is not None
            twin = next(iter(store.by_any_maker(twin_key(run, entry.key))), None)
            today = _key_today(tasks, run, entry)
            yield rows.row(run, entry, twin, today) | {"current": today is not None}


def _key_today(tasks: Tasks, run: Run, entry: Entry) -> Key | None:
    """The run's key, if that still leads to this entry."""
    try:
        key = tasks.adapting(run).key
    except ShiftlabError:  # the study no longer has its model, data or method
        return None
    return key if entry in tasks.store.find(key) else None


def _tables(study: Study) -> dict[str, tuple[str, ...]]:
    tables: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for item in study.items:
        for run in {run.id for need in item.needs() for run in study.runs(need)}:
            tables[run] += (item.name,)
    return tables
