"""A study's runs as a data frame, for a user's own notebook."""

import json
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from shiftlab.engine.spec import Run
from shiftlab.errors import ShiftlabError
from shiftlab.store import table
from shiftlab.store.entries import Entry, Key
from shiftlab.store.rows import Row, Rows
from shiftlab.study import released
from shiftlab.study.keys import Tasks, twin_key
from shiftlab.study.state import current_tasks
from shiftlab.study.study import Study


def load_runs(
    folder: str | Path = ".", scale: str | None = None, arrays: bool = False
) -> pd.DataFrame:
    """One row for each stored run of the study in `folder`, indexed by its id.

    `current` says whether today's code, weights and images would make it, and `tables` names the
    selected tables and figures that show it. Each setting has a column `setting.<name>`, and
    `held_out` marks the runs that only chose a sweep's setting. `arrays` adds each run's curve,
    predictions, confidences and labels.
    """
    study = Study.load(Path(folder).expanduser(), scale)
    columns = [*table.SUMMARY, *(table.BULKY if arrays else ())]
    wanted = [*columns, *table.COSTS.names[1:], "current"]
    rows = [{name: row.get(name) for name in wanted} for row in _stored(current_tasks(study))]
    parts = [pd.DataFrame(rows)] if rows else []
    known = {row["id"] for row in rows}
    for path in released.results_files(study):
        if not known.issuperset(table.read_arrow(path, ["id"])["id"].to_pylist()):
            parts.append(released.read_results(path, columns).assign(current=False))
    if not parts:
        raise ShiftlabError(f"The {study.name} scale has no results yet. Run `dvc repro`.")
    frame = pd.concat(parts).sort_values("current", ascending=False, kind="stable")
    frame = frame.drop_duplicates("id").set_index("id")
    if outdated := int((~frame["current"]).sum()):
        warnings.warn(
            f"{outdated:,} of these {len(frame):,} runs are not what today's code, weights, images "
            "and params.yaml make, and have `current` false. Run `shiftlab adopt` or `dvc repro`.",
            stacklevel=2,
        )
    trials = [run.id for run in study.sweeps.trial_runs(study.needs())]
    tables = _tables(study)
    frame = frame.assign(held_out=frame.index.isin(trials), tables=[tables[i] for i in frame.index])
    settings = pd.DataFrame(map(json.loads, frame["settings"]), frame.index)
    return frame.join(settings.add_prefix("setting."))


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
