"""A study's runs as a data frame, for a user's own notebook."""

import json
import warnings
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path

import pandas as pd
from funcy import mapcat

from shiftlab.engine.spec import Run
from shiftlab.errors import ShiftlabError, suggest
from shiftlab.keys.key import Key
from shiftlab.papers.table import Table
from shiftlab.report.labels import column_label, row_labels
from shiftlab.schema import fold
from shiftlab.store import table as schema
from shiftlab.store.entries import Entry
from shiftlab.store.records import Record, Records
from shiftlab.study import released
from shiftlab.study.state import current_tasks
from shiftlab.study.study import Study
from shiftlab.study.tasks import Tasks, source_key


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
    wanted = None if table is None else table_named(study, table)
    runs = _all_runs(study, arrays)
    if wanted:
        runs = labelled_runs(study, wanted, runs[runs["current"]])
    if outdated := int((~runs["current"]).sum()):
        warnings.warn(
            f"{outdated:,} of these {len(runs):,} runs are not what today's code, weights, images "
            "and params.yaml make, and have `current` false. Run `shiftlab adopt` or `dvc repro`.",
            stacklevel=2,
        )
    runs["held_out"] = runs.index.isin([run.id for run in study.trial_runs(study.needs())])
    shown_in = _items_by_run(study)
    runs["tables"] = [shown_in.get(run_id, ()) for run_id in runs.index]
    settings = pd.DataFrame(map(json.loads, runs["settings"]), runs.index)
    return pd.concat([runs, settings.add_prefix("setting.")], axis=1)


def table_named(study: Study, name: str) -> Table:
    """Find a table of the catalogue. A comparison may go by its own name, without `own_`."""
    tables = {key: item for key, item in study.catalogue.items() if isinstance(item, Table)}
    table = tables.get(fold(name)) or tables.get(f"own_{fold(name)}")
    if table is None:
        raise ShiftlabError(f"There is no table '{name}'. {suggest(name, tables)}")
    return table


def labelled_runs(study: Study, table: Table, runs: pd.DataFrame) -> pd.DataFrame:
    """Pick the runs behind the table's errors, in its order. A cell that lacks a run gets none."""
    columns = [each for each in table.columns if each.measure == "error" and not each.within]
    members = []
    for row, column in product(table.rows, columns):
        ids = [run.id for run in study.runs(table.need(row, column))]
        if ids and all(run_id in runs.index for run_id in ids):
            row_label = ", ".join(filter(None, row_labels(study, table, row)))
            members += [(run_id, row_label, column_label(study, table, column)) for run_id in ids]
    labels = pd.DataFrame(members, columns=["id", "row", "column"]).set_index("id")
    return runs.loc[labels.index].assign(row=labels["row"].array, column=labels["column"].array)


def _all_runs(study: Study, arrays: bool) -> pd.DataFrame:
    """The runs of the store, and those that only an earlier release's results files hold."""
    columns = [*schema.SUMMARY, *schema.BULKY] if arrays else schema.SUMMARY
    rows = []
    for record, is_current in _stored_records(current_tasks(study)):
        row = record.summary() | {"current": is_current}
        rows.append(row | record.arrays() if arrays else row)
    parts = []
    if rows:
        parts.append(pd.DataFrame(rows, columns=[*columns, *schema.COSTS.names[1:], "current"]))
    stored_ids = {row["id"] for row in rows}
    for path in released.results_files(study):
        if not stored_ids.issuperset(schema.read_arrow(path, ["id"])["id"].to_pylist()):
            parts.append(released.read_results(path, columns).assign(current=False))
    if not parts:
        raise ShiftlabError(f"The {study.name} scale has no results yet. Run `dvc repro`.")
    current_first = pd.concat(parts).sort_values("current", ascending=False, kind="stable")
    return current_first.drop_duplicates("id").set_index("id")


def _stored_records(tasks: Tasks) -> Iterator[tuple[Record, bool]]:
    """The selected runs, and then the others that are committed, with whether each is current."""
    store = tasks.store
    records = Records(store)
    source_entry = cache(lambda source: records.find(tasks.adapting(source).key))
    selected = set()
    for run in tasks.study.all_runs():
        key = tasks.adapting(run).key
        if entry := records.find(key):
            selected.add(entry)
            yield records.read(run, entry, source_entry(run.source_run), key), True
    for entry in store.entries("run", tasks.study.layout.committed):
        if entry not in selected:
            _, info = entry.read()
            run = Run.from_json(info["run"])
            assert entry.key is not None
            sources = store.by_any_maker(source_key(run, entry.key))
            today = _key_today(tasks, run, entry)
            record = records.read(run, entry, next(iter(sources), None), today)
            yield record, today is not None


def _key_today(tasks: Tasks, run: Run, entry: Entry) -> Key | None:
    """The run's key, if that still leads to this entry."""
    try:
        key = tasks.adapting(run).key
    except ShiftlabError:  # the study no longer has its model, data or method
        return None
    return key if entry in tasks.store.find(key) else None


def _items_by_run(study: Study) -> dict[str, tuple[str, ...]]:
    """The names of the selected tables and figures that show each run, by the run's id."""
    names: dict[Run, tuple[str, ...]] = {}
    for item in study.items:
        for run in set(mapcat(study.runs, item.needs())):
            names[run] = (*names.get(run, ()), item.name)
    return {run.id: each for run, each in names.items()}
