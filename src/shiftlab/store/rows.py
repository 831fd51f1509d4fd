"""A run's record in the store as a row of the results, and a row as a record again."""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from shiftlab.engine.spec import Run
from shiftlab.errors import ShiftlabError
from shiftlab.store import table
from shiftlab.store.entries import Key, Store

_ARRAYS = {"predictions": "i4", "confidences": "f2", "curve": "f4", "first_layer": "f4"}
_PLAIN = ("images", "error", "status", "normalisation", "precision", "device")
_JSON = ("diagnostics", "versions", "adopted")

CURES = {
    "collapsed": "A lower `lr` or `clip` makes it rarer.",
    "diverged": "A lower `lr` or `clip` makes it rarer.",
    "inert": "Their updates changed no prediction. Raise `lr`, or use a longer stream.",
}


def row(run: Run, key: Key, store: Store, labels: np.ndarray) -> dict[str, Any]:
    arrays, info = store.get(key)
    return {
        **asdict(run.stream),
        **arrays,
        **info,
        **{name: json.dumps(info[name], sort_keys=True) for name in _JSON if name in info},
        "id": run.id,
        "key": json.dumps(key.stamp, sort_keys=True),
        "model": run.model,
        "checkpoint": key.parts["weights"],
        "method": run.method,
        "settings": run.settings_json,
        "seed": run.seed,
        "corruption": "+".join(run.stream.corruptions),
        "severity": run.stream.severity or 0,
        "labels": labels,
    }


def keys(results: Path) -> dict[str, Key]:
    """The key of each run in a results file, by its id. A damaged file has none."""
    found = {}
    with suppress(ShiftlabError):
        for each in table.read_arrow(results, ["id", "key"]).to_pylist():
            if key := Key.stamped("run", json.loads(each["key"] or "null")):
                found[each["id"]] = key
    return found


def absorb(results: Path, costs: Path, store: Store) -> None:
    """File the runs of a results file that the store lacks."""
    new = {run: key for run, key in keys(results).items() if not store.path(key).exists()}
    try:
        spent = (
            {each.pop("id"): each for each in table.read_arrow(costs).to_pylist()} if new else {}
        )
    except ShiftlabError:
        return
    if ids := [run for run in new if run in spent]:
        found = table.read_arrow(results, ["id", *_ARRAYS, *_PLAIN, *_JSON], ids)
        for batch in found.to_batches(max_chunksize=1):
            (each,) = batch.to_pylist()
            info = {name: each[name] for name in _PLAIN} | spent[each["id"]]
            info |= {name: json.loads(each[name]) for name in _JSON if each[name]}
            arrays = {
                k: np.array(each[k], kind) for k, kind in _ARRAYS.items() if each[k] is not None
            }
            store.put(new[each["id"]], arrays, info)
