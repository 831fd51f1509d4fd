"""A study's results, looked up and averaged by what a table or figure needs."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np
import pandas as pd
from funcy import group_by

from shiftlab.engine.spec import Run
from shiftlab.papers.declare import Need
from shiftlab.report.measures import mean_over_streams
from shiftlab.store import table
from shiftlab.store.records import Record, Records
from shiftlab.study.state import current_tasks
from shiftlab.study.study import Study
from shiftlab.study.tasks import Tasks


class Estimate(NamedTuple):
    """The mean over seeds, and their sample deviation. Either is NaN where there is none."""

    mean: float
    deviation: float
    seeds: int


class Results:
    """The selected runs that have today's key. Any other selected run is *pending*.

    `read` gives a run's record if it is done, and is called when the run is first needed.
    """

    def __init__(
        self, study: Study, read: Callable[[Run], Record | None], method: str | None = None
    ) -> None:
        self.study = study
        self.clean_errors: Mapping[str, float | None] = {}  # by model
        self.manifests: Mapping[str, object] = {}  # by data set
        self._read = cache(read)
        self._selected = dict.fromkeys(study.all_runs(method))
        self._by_need: dict[str, list[Record]] = {}

    @classmethod
    def load(cls, study: Study, method: str | None = None) -> "Results":
        """Open the results of the selected items, or those of a method whose stage has just run."""
        tasks = current_tasks(study, method, check_files=method is None)
        results = cls(study, _reader(tasks), method)
        results.clean_errors = {
            model: study.store.info(tasks.scoring(model).key).get("clean_error")
            for model in study.used_models()
        }
        # Looking at a data set also marks an unverified copy as one.
        results.manifests = {name: tasks.dataset(name).manifest for name in study.used_datasets()}
        return results

    def record(self, run: Run) -> Record | None:
        return self._read(run) if run in self._selected else None

    @cached_property
    def done(self) -> list[Record]:
        return [record for run in self._selected if (record := self._read(run))]

    @property
    def pending(self) -> int:
        return len(self._selected) - len(self.done)

    @property
    def all_pending(self) -> bool:
        return bool(self._selected) and not any(map(self._read, self._selected))

    @cached_property
    def frame(self) -> pd.DataFrame:
        return as_frame(self.done)

    def is_pending(self, need: Need) -> bool:
        """Whether a selected run that the need rests on is not done."""
        if self.records(need):
            return False
        runs = self.study.runs(need)
        if runs and self._awaits_its_sweep(need):
            return True
        return any(run in self._selected and not self._read(run) for run in runs)

    def records(self, need: Need) -> list[Record]:
        """The need's runs: all of them, or none if some are pending or were not selected."""
        key = repr(need)  # a need holds mappings, and so has no hash
        if key not in self._by_need:
            runs = self.study.runs(need)
            done = [record for run in runs if (record := self.record(run))]
            is_complete = len(done) == len(runs) and not self._awaits_its_sweep(need)
            self._by_need[key] = done if is_complete else []
        return self._by_need[key]

    def by_seed(self, need: Need) -> list[list[Record]]:
        return list(group_by(lambda record: record.run.seed, self.records(need)).values())

    def estimate(self, need: Need, measure: str = "error") -> Estimate:
        """The mean over streams is taken within each seed first, as the papers do."""
        means = [mean_over_streams(records, measure) for records in self.by_seed(need)]
        mean = fmean(means) if means else math.nan
        deviation = float(np.std(means, ddof=1)) if len(means) > 1 else math.nan
        return Estimate(mean, deviation, len(means))

    def _awaits_its_sweep(self, need: Need) -> bool:
        return need.sweep is not None and not self.study.sweeps.errors(need)


def as_frame(records: Iterable[Record]) -> pd.DataFrame:
    """One row for each run, indexed by its id."""
    rows = [record.summary() for record in records]
    return pd.DataFrame(rows, columns=table.SUMMARY_AND_COSTS).set_index("id")


def _reader(tasks: Tasks) -> Callable[[Run], Record | None]:
    """A run counts as done once Source has run on its stream too."""
    records = Records(tasks.store)
    key_of = cache(lambda run: tasks.adapting(run).key)
    entry_of = cache(lambda run: records.find(key_of(run)))

    def read(run: Run) -> Record | None:
        entry = entry_of(run)
        source = entry_of(run.source_run)
        return records.read(run, entry, source, key_of(run)) if entry and source else None

    return read
