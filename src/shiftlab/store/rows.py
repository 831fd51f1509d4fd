"""A run's entry in the store as a row of the results.

An entry holds only what was computed. Errors and flags are derived here, outside every key, so a
change to their rules reaches old runs without computing them again.
"""

import json
from dataclasses import asdict
from functools import cache
from typing import Any

import numpy as np

from shiftlab.data.images import Indices
from shiftlab.engine.protocols import arrival
from shiftlab.engine.spec import Run
from shiftlab.store import flags
from shiftlab.store.entries import Entry, Key, Store
from shiftlab.store.parts import labels_key

Row = dict[str, Any]  # with the columns of `table.RESULTS` and `table.COSTS`
JSON = ("diagnostics", "versions")


class Rows:
    """Reads the runs of a store. It remembers the labels, which many runs share."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._labels = cache(self._read_labels)

    def error(self, entry: Entry) -> float:
        """The error alone, as a sweep needs it."""
        arrays, info = entry.read()
        truth, _ = self._truth(Run.from_json(info["run"]), info)
        return 100 * float((arrays["predictions"] != truth).mean())

    def row(self, run: Run, entry: Entry, twin: Entry | None, today: Key | None = None) -> Row:
        """`twin` is the entry of `run.twin`, and without it the run has no status. `today` is the
        run's key under today's code, which may have adopted the entry."""
        stream = run.stream
        arrays, info = entry.read()
        source = twin.read()[0] if twin else {}
        assert entry.key is not None
        said = arrays["predictions"].astype("i4")
        truth, passes = self._truth(run, info)
        batches = arrival(run, passes)
        wrong = said != truth
        sizes = [len(labels) for labels in passes]
        by_pass = np.split(wrong, np.cumsum(sizes * stream.rounds)[:-1])
        row = {
            **asdict(stream),
            **arrays,
            **info,
            **{name: json.dumps(info[name], sort_keys=True) for name in JSON},
            "id": run.id,
            "key": json.dumps(entry.key.stamp, sort_keys=True),
            "checkpoint": entry.key.parts["weights"],
            "model": run.model,
            "method": run.method,
            "settings": run.settings_json,
            "seed": run.seed,
            "stats_images": run.stats_images,
            "corruption": "+".join(stream.corruptions),
            "severity": stream.severity or 0,
            "predictions": said,
            "labels": truth,
            "error": 100 * float(wrong.mean()),
            "curve": _curve(wrong, batches),
            "pass_data": [data for data, _, _ in stream.passes],
            "pass_corruptions": [corruption or "" for _, corruption, _ in stream.passes],
            "pass_sizes": sizes,
            "pass_errors": [100 * each.mean() for each in by_pass],
            "round_errors": 100 * wrong.reshape(stream.rounds, -1).mean(1),
        }
        if today and today.maker != entry.key.maker:
            row["adopted"] = json.dumps({"from": entry.key.maker._asdict()})
        if source:
            unadapted = None if run.method == "source" else source["predictions"]
            row["status"] = flags.status(said, unadapted, truth, np.concatenate(batches))
        if stream.clean:
            clean = self._labels(info["label_digests"][-1])
            errors = _clean_errors(arrays, clean)
            row["clean_predictions"] = arrays["clean_predictions"].astype("i4")
            row["clean_errors"] = errors
            row["clean_error"] = errors.mean()
            row["forgetting"] = (errors - _clean_errors(source, clean)).mean() if source else None
        return row

    def _truth(self, run: Run, info: dict[str, Any]) -> tuple[Indices, list[Indices]]:
        """The label behind each prediction, and the labels of each pass of one round."""
        passes = [
            self._labels(digest) for digest in info["label_digests"][: len(run.stream.passes)]
        ]
        return np.tile(np.concatenate(passes), run.stream.rounds), passes

    def _read_labels(self, digest: str) -> Indices:
        arrays, _ = self.store.get(labels_key(digest))
        return arrays["labels"].astype("i4")


def _curve(wrong: np.ndarray, batches: list[Indices]) -> np.ndarray:
    """The error of each batch."""
    sizes = np.array([len(batch) for batch in batches])
    misses = np.add.reduceat(wrong[np.concatenate(batches)].astype(int), np.cumsum(sizes) - sizes)
    return (100 * (misses / sizes)).astype("f4")


def _clean_errors(arrays: dict[str, np.ndarray], labels: Indices) -> np.ndarray:
    return 100 * (arrays["clean_predictions"].reshape(-1, len(labels)) != labels).mean(1)
