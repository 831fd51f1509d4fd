"""A run's entry in the store, read as a `Record`.

An entry holds only what was computed. Errors and flags are derived here, outside every key, so a
change to their rules reaches old runs without computing them again.
"""

import json
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftlab.data.images import Indices
from shiftlab.engine.spec import Run
from shiftlab.engine.streams import arrival
from shiftlab.errors import ShiftlabError
from shiftlab.keys.key import Key
from shiftlab.store import flags
from shiftlab.store.entries import Entry, Store
from shiftlab.store.parts import labels_key

JSON = ("diagnostics", "versions")  # the measurements that the table of results holds as JSON


class Outputs(NamedTuple):
    """The arrays that a run stored. `store/table.py` describes each."""

    predictions: Indices
    confidences: NDArray[np.float16] | None = None
    first_layer: NDArray[np.float32] | None = None
    clean_predictions: Indices | None = None


class Measurements(NamedTuple):
    """What a run noted beside its predictions. One from an earlier release may lack some."""

    images: int
    diagnostics: dict[str, float]
    versions: dict[str, str]
    served: float | None = None
    forwards: float | None = None
    backwards: float | None = None
    flops: float | None = None
    seconds: float | None = None
    memory_mb: float | None = None
    hardware: str | None = None
    normalisation: str | None = None
    precision: str | None = None
    device: str | None = None


class Truth(NamedTuple):
    """The labels of a stream and the order of its images, which many runs share."""

    label_digests: tuple[str, ...]  # one for each of `Run.reads`
    labels: Indices  # one for each prediction
    pass_sizes: list[int]  # the images of each pass of one round
    order: Indices  # the images' numbers, as they arrived
    batch_sizes: Indices
    clean_labels: Indices | None  # of the images on which forgetting is measured


class Pass(NamedTuple):
    """A run's way through one data set, under one corruption at one severity."""

    data: str
    corruption: str  # empty for none
    misses: NDArray[np.bool_]  # rounds × images


@dataclass(frozen=True, eq=False)
class Record:
    """A finished run, with what it predicted and what that cost. Errors are top-1, in percent."""

    run: Run
    key: Key  # under which it was computed
    measured: Measurements
    outputs: Outputs
    truth: Truth
    source: Outputs | None = None  # what Source predicted on the same stream
    adopted: bool = False  # whether earlier code or libraries computed it

    @property
    def misses(self) -> NDArray[np.bool_]:
        """Whether each prediction is wrong."""
        return self.outputs.predictions != self.truth.labels

    @cached_property
    def error(self) -> float:
        return 100 * float(self.misses.mean())

    @property
    def source_error(self) -> float | None:
        if self.source is None:
            return None
        return 100 * float((self.source.predictions != self.truth.labels).mean())

    @cached_property
    def status(self) -> str | None:
        """The status is `ok` or a flag, or None if Source's run is not there to judge by."""
        if self.source is None:
            return None
        unadapted = None if self.run.method == "source" else self.source.predictions
        truth = self.truth
        return flags.status(self.outputs.predictions, unadapted, truth.labels, truth.order)

    @property
    def curve(self) -> NDArray[np.float32]:
        """The error of each batch, in the order of the stream."""
        sizes = self.truth.batch_sizes
        starts = np.cumsum(sizes) - sizes
        misses = np.add.reduceat(self.misses[self.truth.order].astype(int), starts)
        return (100 * (misses / sizes)).astype("f4")

    @property
    def passes(self) -> list[Pass]:
        stream = self.run.stream
        by_round = self.misses.reshape(stream.rounds, -1)
        by_pass = np.split(by_round, np.cumsum(self.truth.pass_sizes)[:-1], axis=1)
        return [
            Pass(data, corruption or "", misses)
            for (data, corruption, _), misses in zip(stream.passes, by_pass, strict=True)
        ]

    @property
    def round_errors(self) -> NDArray[np.float64]:
        return 100 * self.misses.reshape(self.run.stream.rounds, -1).mean(1)

    @cached_property
    def clean_error(self) -> float | None:
        """The mean error on clean images after each shift, if the run measured forgetting."""
        errors = self._clean_errors(self.outputs)
        return None if errors is None else float(errors.mean())

    @cached_property
    def forgetting(self) -> float | None:
        """The clean error less Source's, in points."""
        adapted = self._clean_errors(self.outputs)
        unadapted = self._clean_errors(self.source)
        if adapted is None or unadapted is None:
            return None
        return float((adapted - unadapted).mean())

    def summary(self) -> dict[str, object]:
        """The run's row of results, in the columns of `table.SUMMARY` and `table.COSTS`."""
        run = self.run
        return self.measured._asdict() | {
            "id": run.id,
            "model": run.model,
            "data": run.stream.data,
            "corruption": "+".join(run.stream.corruptions),
            "severity": run.stream.severity or 0,
            "order": run.stream.order,
            "concentration": run.stream.concentration,
            "batch_size": run.stream.batch_size,
            "rounds": run.stream.rounds,
            "deadline": run.stream.deadline,
            "imbalance": run.stream.imbalance,
            "stats_images": run.stats_images,
            "method": run.method,
            "settings": run.settings_json,
            "seed": run.seed,
            "error": self.error,
            "clean_error": self.clean_error,
            "forgetting": self.forgetting,
            "status": self.status,
            "diagnostics": json.dumps(self.measured.diagnostics, sort_keys=True),
            "checkpoint": self.key.parts["weights"],
            "versions": json.dumps(self.measured.versions, sort_keys=True),
            "key": json.dumps(self.key.stamp, sort_keys=True),
            "adopted": json.dumps({"from": self.key.maker._asdict()}) if self.adopted else None,
        }

    def arrays(self) -> dict[str, object]:
        """The run's arrays, in the columns of `table.BULKY`."""
        passes = self.passes
        errors_by_pass = [100 * each.misses.mean(1) for each in passes]
        clean = self.outputs.clean_predictions
        return {
            "curve": self.curve,
            "pass_data": [each.data for each in passes],
            "pass_corruptions": [each.corruption for each in passes],
            "pass_sizes": self.truth.pass_sizes,
            "pass_errors": np.transpose(errors_by_pass).ravel().tolist(),
            "round_errors": self.round_errors,
            "clean_errors": self._clean_errors(self.outputs),
            "clean_predictions": None if clean is None else clean.astype("i4"),
            "predictions": self.outputs.predictions.astype("i4"),
            "confidences": self.outputs.confidences,
            "labels": self.truth.labels.copy(),
            "first_layer": self.outputs.first_layer,
        }

    def _clean_errors(self, outputs: Outputs | None) -> NDArray[np.float64] | None:
        labels = self.truth.clean_labels
        if labels is None or outputs is None or outputs.clean_predictions is None:
            return None
        return 100 * (outputs.clean_predictions.reshape(-1, len(labels)) != labels).mean(1)


class Records:
    """Reads the runs of a store. It reads each file once, and runs share their labels and order."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._labels = cache(self._read_labels)
        self._contents = cache(Entry.read)
        self._truths: dict[object, Truth] = {}

    def find(self, key: Key) -> Entry | None:
        """The first undamaged entry of a run. The read that checks it serves `read` too."""
        for entry in self.store.find(key):
            try:
                self._contents(entry)
            except ShiftlabError:
                if entry.is_sound():  # then its format is newer, which the error says
                    raise
            else:
                return entry
        return None

    def error(self, entry: Entry) -> float:
        """The error of an entry's run, by which a sweep chooses."""
        return self.read(Run.from_json(entry.info["run"]), entry, None).error

    def read(
        self, run: Run, entry: Entry, source: Entry | None, today: Key | None = None
    ) -> Record:
        """Read a run. `source` is Source's entry on the same stream, which the status needs.
        `today` is the run's key under today's code, which may have adopted the entry."""
        _, info = self._contents(entry)
        assert entry.key is not None
        measured = {name: info[name] for name in Measurements._fields if name in info}
        return Record(
            run=run,
            key=entry.key,
            measured=Measurements(**measured),
            outputs=self._outputs(entry),
            truth=self._truth(run, tuple(info["label_digests"])),
            source=self._outputs(source) if source else None,
            adopted=today is not None and today.maker != entry.key.maker,
        )

    def _outputs(self, entry: Entry) -> Outputs:
        arrays, _ = self._contents(entry)
        return Outputs(**arrays)

    def _truth(self, run: Run, label_digests: tuple[str, ...]) -> Truth:
        # Images with the same labels arrive in the same order, however they are corrupted.
        stream = replace(run.stream, corruptions=(), severity=None)
        shared = (stream, run.seed, label_digests)
        if shared not in self._truths:
            labels = [self._labels(digest) for digest in label_digests]
            self._truths[shared] = _new_truth(run, labels, label_digests)
        return self._truths[shared]

    def _read_labels(self, digest: str) -> Indices:
        arrays, _ = self.store.get(labels_key(digest))
        return arrays["labels"].astype("i4")


def _new_truth(run: Run, labels: list[Indices], label_digests: tuple[str, ...]) -> Truth:
    """Lay out a run's labels. `labels` and their digests are those of each of `run.reads`."""
    by_pass = labels[: len(run.stream.passes)]
    batches = arrival(run, by_pass)
    return Truth(
        label_digests=label_digests,
        labels=np.tile(np.concatenate(by_pass), run.stream.rounds),
        pass_sizes=[len(each) for each in by_pass],
        order=np.concatenate(batches),
        batch_sizes=np.array([len(batch) for batch in batches]),
        clean_labels=labels[-1] if run.stream.clean else None,
    )
