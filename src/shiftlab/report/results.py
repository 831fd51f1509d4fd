"""A study's results, looked up by what a table or figure needs."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from shiftlab.errors import ShiftlabError
from shiftlab.models.weights.card import read_card
from shiftlab.papers.declare import Need
from shiftlab.runs import table
from shiftlab.study.study import Study


class Results:
    """`frame` has one row for each run, indexed by its id, with the columns of `table.SUMMARY`
    and `table.COSTS`."""

    def __init__(self, study: Study, frame: pd.DataFrame) -> None:
        self.study = study
        self.frame = frame
        self._rows = {run_id: row for row, run_id in enumerate(frame.index)}
        self._cards: dict[str, dict[str, Any]] = {}

    @classmethod
    def load(cls, study: Study, method: str | None = None) -> "Results":
        """The runs of the selected items, or one method's share. None may be missing."""
        runs = study.runs_of(study.items, method)
        parts = [
            table.read(study.layout.results(name), table.SUMMARY).merge(
                table.read(study.layout.costs(name)), on="id"
            )
            for name in sorted({run.method for run in runs})
        ]
        empty = pd.DataFrame(columns=table.SUMMARY + table.COSTS.names[1:])
        frame = (pd.concat(parts) if parts else empty).set_index("id")
        if stale := sorted({run.method for run in runs if run.id not in frame.index}):
            raise ShiftlabError(
                f"The results of {', '.join(stale)} do not match params.yaml. Run `dvc repro`."
            )
        return cls(study, frame.loc[[run.id for run in runs]])

    def of(self, need: Need) -> pd.DataFrame:
        """The need's runs: all of them, or none if it is off the grid or was not selected."""
        ids = [run.id for run in self.study.runs(need)]
        complete = all(run_id in self._rows for run_id in ids)
        return self.frame.iloc[[self._rows[run_id] for run_id in ids] if complete else []]

    def by_seed(self, need: Need, column: str = "error") -> "pd.Series[float]":
        """The mean over corruptions and severities within each seed, as the papers aggregate."""
        return self.of(need).groupby("seed")[column].mean()

    def arrays(self, need: Need, columns: Sequence[str] = table.BULKY) -> pd.DataFrame:
        """As `of`, with the curve, the predictions and the first layer of each run."""
        runs = self.of(need)
        if runs.empty:
            return runs.reindex(columns=[*runs.columns, *columns])
        path = self.study.layout.results(need.method)
        return runs.join(table.read(path, ["id", *columns], list(runs.index)).set_index("id"))

    def card(self, role: str) -> dict[str, Any]:
        """What the weights file says of the model that plays `role`."""
        model = self.study.bind(role)
        if model not in self._cards:
            self._cards[model] = read_card(self.study.layout.weights(model))
        return self._cards[model]
