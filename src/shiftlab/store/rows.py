"""A run's entry in the store as a row of the results, and a row as an entry again.

An entry holds only what was computed. Errors and flags are derived here, outside every key, so a
change to their rules reaches old runs without computing them again.
"""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from shiftlab.engine.protocols import arrival
from shiftlab.engine.spec import Run
from shiftlab.errors import ShiftlabError
from shiftlab.store import flags, table
from shiftlab.store.entries import Key, Store

_ARRAYS = {"predictions": "i4", "confidences": "f2", "first_layer": "f4", "clean_predictions": "i4"}
_PLAIN = ("images", "pass_sizes", "normalisation", "precision", "device", "served", *table.COUNTS)
_JSON = ("diagnostics", "versions", "adopted")


def error(run: Run, key: Key, store: Store, labels: np.ndarray) -> float:
    """The error alone, as a sweep needs it. `labels` are as for `row`."""
    said = store.get(key)[0]["predictions"].reshape(run.stream.rounds, -1)
    return 100 * float((said != labels[: said.shape[1]]).mean())


def row(run: Run, key: Key, store: Store, labels: np.ndarray, twin_key: Key) -> dict[str, Any]:
    """`labels` are those of `run.reads`, laid end to end. `twin_key` is the key of `run.twin`."""
    stream, (arrays, info), source = run.stream, store.get(key), store.get(twin_key)[0]
    said, count = arrays["predictions"], len(stream.passes)
    sizes = info.get("pass_sizes") or [len(said) // count] * count  # which older entries lack
    *parts, clean = np.split(labels, np.cumsum(sizes))
    truth, batches = np.tile(np.concatenate(parts), stream.rounds), arrival(run, parts)
    wrong = said != truth
    unadapted = None if run.twin is run else source["predictions"]
    by_pass = np.split(wrong, np.cumsum(sizes * stream.rounds)[:-1])
    found = {
        **asdict(stream),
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
        "corruption": "+".join(stream.corruptions),
        "severity": stream.severity or 0,
        "labels": truth,
        "error": 100 * float(wrong.mean()),
        "status": flags.status(said, unadapted, truth, np.concatenate(batches)),
        "curve": np.array([100 * wrong[rows].mean() for rows in batches], "f4"),
        "pass_data": [data for data, _, _ in stream.passes],
        "pass_corruptions": [corruption or "" for _, corruption, _ in stream.passes],
        "pass_sizes": sizes,
        "pass_errors": [100 * each.mean() for each in by_pass],
        "round_errors": 100 * wrong.reshape(stream.rounds, -1).mean(1),
    }
    if stream.clean:
        ours, its = (
            100 * (each["clean_predictions"].reshape(-1, len(clean)) != clean).mean(1)
            for each in (arrays, source)
        )
        found |= {"clean_errors": ours, "clean_error": ours.mean()}
        found["forgetting"] = (ours - its).mean()
    return found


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
    if not (new := {run: k for run, k in keys(results).items() if not store.path(k).exists()}):
        return
    try:
        spent = {each.pop("id"): each for each in table.read_arrow(costs).to_pylist()}
    except ShiftlabError:
        return
    if ids := [run for run in new if run in spent]:
        found = table.read_arrow(results, ["id", *_ARRAYS, *_PLAIN, *_JSON], ids)
        for batch in found.to_batches(max_chunksize=1):
            each = {k: value for k, value in batch.to_pylist()[0].items() if value is not None}
            info = {name: each[name] for name in _PLAIN if name in each} | spent[each["id"]]
            info |= {name: json.loads(each[name]) for name in _JSON if name in each}
            arrays = {k: np.array(each[k], kind) for k, kind in _ARRAYS.items() if k in each}
            store.put(new[each["id"]], arrays, info)
