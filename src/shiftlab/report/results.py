"""A study's results, looked up and averaged by what a table or figure needs."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shiftlab.engine.spec import Run
from shiftlab.engine.streams import levels
from shiftlab.errors import ShiftlabError
from shiftlab.papers.declare import Need
from shiftlab.papers.table import PEAK
from shiftlab.report.calibration import expected_calibration_error
from shiftlab.report.kept import as_computed
from shiftlab.store import table
from shiftlab.study.study import Study

Summary = Mapping[str, Any]  # a run's row, without its arrays
LAYOUT = ("labels", "pass_data", "pass_corruptions", "pass_sizes")  # what `by_pass` reads


class Estimate(NamedTuple):
    """The mean over seeds, and their sample deviation. Either is NaN where there is none."""

    mean: float
    deviation: float
    seeds: int


class Results:
    """`frame` has one row for each run, indexed by its id, with the columns of `table.SUMMARY`
    and `table.COSTS`. With `kept`, the files are the report's own copies."""

    def __init__(self, study: Study, frame: pd.DataFrame, kept: bool = False) -> None:
        self.study, self.frame = study, frame
        self.layout = replace(study.layout, kept=kept)
        self._by_run: dict[Run, Summary | None] = {}
        self._measured: dict[str, dict[str, float]] = {}

    @classmethod
    def load(cls, study: Study, method: str | None = None, kept: bool = False) -> "Results":
        """The runs of the selected items, or one method's share. None may be missing."""
        study = as_computed(study) if kept else study
        runs, layout = study.all_runs(method), replace(study.layout, kept=kept)
        if kept and not layout.kept_cards.is_file():
            raise ShiftlabError(
                f"{layout.report} keeps no results. Set scales.{study.name}.keep_results to true, "
                "and run `dvc repro`."
            )
        parts = [
            table.read(layout.results(name), table.SUMMARY).merge(
                table.read(layout.costs(name)), on="id"
            )
            for name in sorted({run.method for run in runs})
        ]
        empty = pd.DataFrame(columns=table.SUMMARY + table.COSTS.names[1:])
        frame = (pd.concat(parts) if parts else empty).set_index("id")
        study.sweeps.decide(study.needs(), frame["error"].to_dict())
        runs = study.all_runs(method)
        if stale := sorted({run.method for run in runs if run.id not in frame.index}):
            raise ShiftlabError(
                f"The results of {', '.join(stale)} do not match params.yaml. Run `dvc repro`."
            )
        return cls(study, frame.loc[[run.id for run in runs]], kept)

    def summaries(self, need: Need) -> list[Summary]:
        """The need's runs: all of them, or none if it is off the grid or was not selected.

        They are plain mappings, as a table has too many cells for a data frame query each.
        """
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
        runs = self.arrays(need, ["predictions", "labels"]).dropna(subset="labels")
        errors = {}
        for seed, each in runs.groupby("seed"):
            said, truth = (np.concatenate(list(each[name])) for name in ("predictions", "labels"))
            errors[seed] = pd.Series(100.0 * (said != truth)).groupby(truth).mean()
        return pd.DataFrame(errors)

    def arrays(self, need: Need, columns: Sequence[str] = table.BULKY) -> pd.DataFrame:
        """The need's rows of `frame`, with some of their arrays."""
        return self.with_arrays(self.frame.loc[[s["id"] for s in self.summaries(need)]], columns)

    def with_arrays(self, runs: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
        """Rows of `frame`, joined by the arrays in their methods' files."""
        if runs.empty:
            return runs.reindex(columns=[*runs.columns, *columns])
        files = map(self.layout.results, runs["method"].unique())
        bulk = pd.concat(table.read(path, ["id", *columns], list(runs.index)) for path in files)
        return runs.join(bulk.set_index("id"))

    def held_out(self) -> np.ndarray:
        """Which rows of `frame` only chose a sweep's setting."""
        trials = self.study.sweeps.trial_runs(self.study.needs())
        return self.frame.index.isin([run.id for run in trials])

    def set_sizes(self, need: Need) -> list[int]:
        """The images of one pass. A stream through several data sets may have several sizes."""
        if need.then:
            return [int(n) for each in self.arrays(need, ["pass_sizes"]).pass_sizes for n in each]
        return [set_size(run) for run in self.summaries(need)]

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
    if run.get("pass_sizes") is None:  # before format 3
        names, severities = passes(run)
        corruptions = [name for name in names for _ in severities]
        data, sizes = [run["data"]] * len(corruptions), [set_size(run)] * len(corruptions)
    else:
        data, corruptions, sizes = run["pass_data"], run["pass_corruptions"], run["pass_sizes"]
    parts = np.split(values.reshape(run["rounds"], -1), np.cumsum(sizes)[:-1], axis=1)
    return list(zip(data, corruptions, parts, strict=True))


def _from_images(run: Mapping[Any, Any]) -> dict[str, float]:
    if run["labels"] is None:  # in format 1
        return {}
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
