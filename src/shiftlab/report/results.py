"""A study's results, looked up and averaged by what a table or figure needs."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shiftlab.engine.spec import Run
from shiftlab.engine.streams import levels
from shiftlab.papers.declare import Need
from shiftlab.papers.table import PEAK
from shiftlab.report.calibration import expected_calibration_error
from shiftlab.store import table
from shiftlab.store.rows import Row, Rows
from shiftlab.study.state import current_tasks
from shiftlab.study.study import Study

Summary = Mapping[str, Any]  # a run's row, without its arrays
LAYOUT = ("labels", "pass_data", "pass_corruptions", "pass_sizes")  # what `by_pass` reads
_REMEMBERED = 256  # runs whose arrays stay in memory


class Estimate(NamedTuple):
    """The mean over seeds, and their sample deviation. Either is NaN where there is none."""

    mean: float
    deviation: float
    seeds: int


class Results:
    """The selected runs that have today's key. Any other selected run is *pending*.

    `frame` has one row for each, indexed by its id, with the columns of `table.SUMMARY` and
    `table.COSTS`. `whole_row` gives a run's arrays too. `clean_errors` is by model.
    """

    def __init__(
        self,
        study: Study,
        frame: pd.DataFrame,
        whole_row: Callable[[str], Row],
        clean_errors: Mapping[str, float | None],
    ) -> None:
        self.study = study
        self.frame = frame
        self.whole_row = whole_row
        self.clean_errors = clean_errors
        self._by_run: dict[Run, Summary | None] = {}
        self._measured: dict[str, dict[str, float]] = {}

    @classmethod
    def load(cls, study: Study, method: str | None = None) -> "Results":
        """Those of the selected items, or the share of a method whose stage has just run."""
        tasks = current_tasks(study, method, check_files=method is None)
        store = study.store
        rows = Rows(store)
        finished = {}
        for task in map(tasks.adapting, study.all_runs(method)):
            entry = store.entry(task.key)
            twin = store.entry(tasks.adapting(task.run.twin).key)
            if entry and twin:
                finished[task.run.id] = (task.run, entry, twin, task.key)

        @lru_cache(_REMEMBERED)
        def whole_row(run_id: str) -> Row:
            return rows.row(*finished[run_id])

        columns = table.SUMMARY + table.COSTS.names[1:]
        summaries = [list(map(whole_row(run_id).get, columns)) for run_id in finished]
        frame = pd.DataFrame(summaries, columns=columns).set_index("id")
        scores = {model: store.info(tasks.scoring(model).key) for model in study.used_models()}
        clean_errors = {model: score.get("clean_error") for model, score in scores.items()}
        for name in study.used_datasets():
            tasks.dataset(name)  # which marks an unverified copy as one
        return cls(study, frame, whole_row, clean_errors)

    def is_pending(self, need: Need) -> bool:
        """Whether a selected run that the need rests on is not done."""
        runs = self.study.runs(need)
        if need.sweep and runs and not self.study.sweeps.errors(need):
            return True
        return any(run.id not in self._by_id and run.id in self._selected for run in runs)

    @property
    def pending(self) -> int:
        """How many of the selected runs are not done."""
        return len(self._selected - self._by_id.keys())

    def summaries(self, need: Need) -> list[Summary]:
        """The need's runs: all of them, or none if some are pending or were not selected.

        They are plain mappings, as a table has too many cells for a data frame query each.
        """
        if need.sweep and not self.study.sweeps.errors(need):
            return []
        runs = self.study.runs(need)
        for run in runs:
            if run not in self._by_run:
                self._by_run[run] = self._by_id.get(run.id)
        found = [summary for run in runs if (summary := self._by_run[run])]
        return found if len(found) == len(runs) else []

    def estimate(self, need: Need, column: str = "error") -> Estimate:
        """`column` is a table's measure, or a part of a joined stream as in `Column.within`."""
        if column in ("class_mean", "worst_class"):
            means = list(self.by_class(need).agg("mean" if column == "class_mean" else "max"))
        else:  # the mean over streams is taken within each seed, as the papers do
            values = defaultdict(list)
            for run in self.summaries(need):
                plain = column in run or column in ("stepped", "pace")
                value = _value(run, column) if plain else self._measures(need, run).get(column)
                values[run["seed"]].append(math.nan if value is None else value)
            means = [fmean(each) for each in values.values()]
        deviation = float(np.std(means, ddof=1)) if len(means) > 1 else math.nan
        return Estimate(fmean(means) if means else math.nan, deviation, len(means))

    def by_class(self, need: Need) -> pd.DataFrame:
        """Each class's error over all the need's streams, as classes × seeds."""
        runs = self.arrays(need, ["predictions", "labels"])
        errors = {}
        for seed, each in runs.groupby("seed"):
            said, truth = (np.concatenate(list(each[name])) for name in ("predictions", "labels"))
            errors[seed] = pd.Series(100.0 * (said != truth)).groupby(truth).mean()
        return pd.DataFrame(errors)

    def arrays(self, need: Need, columns: Sequence[str] = table.BULKY) -> pd.DataFrame:
        """The need's rows of `frame`, with some of their arrays."""
        return self.with_arrays(self.frame.loc[[s["id"] for s in self.summaries(need)]], columns)

    def with_arrays(self, runs: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
        """Rows of `frame`, joined by some of their arrays."""
        arrays = [list(map(self.whole_row(run_id).get, columns)) for run_id in runs.index]
        return runs.join(pd.DataFrame(arrays, runs.index, columns, dtype=object))

    def held_out(self) -> np.ndarray:
        """Which rows of `frame` only chose a sweep's setting."""
        trials = self.study.trial_runs(self.study.needs())
        return self.frame.index.isin([run.id for run in trials])

    def set_sizes(self, need: Need) -> list[int]:
        """The images of one pass. A stream through several data sets may have several sizes."""
        if need.then:
            return [int(n) for each in self.arrays(need, ["pass_sizes"]).pass_sizes for n in each]
        return [set_size(run) for run in self.summaries(need)]

    @cached_property
    def _selected(self) -> set[str]:
        return {run.id for run in self.study.all_runs()}

    @cached_property
    def _by_id(self) -> dict[str, Summary]:
        rows: Mapping[Any, Any] = self.frame.to_dict("index")
        return {run_id: row | {"id": run_id} for run_id, row in rows.items()}

    def _measures(self, need: Need, summary: Summary) -> dict[str, float]:
        if summary["id"] not in self._measured:
            runs = self.arrays(need, ["predictions", "confidences", *LAYOUT]).to_dict("index")
            self._measured |= {str(name): _from_images(run) for name, run in runs.items()}
        return self._measured[summary["id"]]


def passes(run: Mapping[Any, Any]) -> tuple[list[str], list[int | None]]:
    """The corruptions of a run, and the severities that each passes through."""
    return run["corruption"].split("+"), levels(run["order"], run["severity"])


def set_size(run: Summary) -> int:
    """The images of one pass."""
    names, severities = passes(run)
    return run["images"] // (len(names) * len(severities) * run.get("rounds", 1))


def batch_bounds(run: Mapping[Any, Any], batches: int) -> np.ndarray:
    """How many images had come before each batch of a run, and at its end."""
    images, size, rounds = run["images"], run["batch_size"], run["rounds"]
    stretches = [images // rounds] * rounds
    if batches != rounds * math.ceil(images / rounds / size):  # each pass ends on a short batch
        stretches = [part.shape[1] for _, _, part in by_pass(run, np.empty(images))] * rounds
    lengths = [min(size, each - start) for each in stretches for start in range(0, each, size)]
    return np.cumsum([0, *lengths])


def by_pass(run: Mapping[Any, Any], values: np.ndarray) -> list[tuple[str, str, np.ndarray]]:
    """The data set and corruption of each pass of a run, with its `values` as rounds × images."""
    parts = np.split(values.reshape(run["rounds"], -1), np.cumsum(run["pass_sizes"])[:-1], axis=1)
    return list(zip(run["pass_data"], run["pass_corruptions"], parts, strict=True))


def _from_images(run: Mapping[Any, Any]) -> dict[str, float]:
    wrong, groups = run["predictions"] != run["labels"], defaultdict(list)
    parts = by_pass(run, wrong)
    targets = list(dict.fromkeys(data for data, _, _ in parts))
    for data, corruption, part in parts:
        groups[corruption].append(100 * part.mean())
        groups[f"target_{targets.index(data) + 1}"].append(100 * part.mean())
    found = {name: fmean(errors) for name, errors in groups.items()}
    found[PEAK] = fmean(groups[name][len(groups[name]) // 2] for name in passes(run)[0])
    for turn, each in enumerate(wrong.reshape(run["rounds"], -1), 1):
        found[f"round_{turn}"] = 100 * each.mean()
    if run["confidences"] is not None:
        found["ece"] = expected_calibration_error(np.asarray(run["confidences"], float), ~wrong)
    return found


def _value(summary: Summary, column: str) -> float:
    if column == "pace":
        return 1000 * _value(summary, "seconds") / summary["images"]
    if column == "flops" and summary[column] is not None:
        return summary[column] / 1e9
    if column == "stepped":
        return 100 * float(json.loads(summary["diagnostics"]).get("stepped", math.nan))
    return math.nan if summary[column] is None else float(summary[column])
