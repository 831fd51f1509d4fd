"""Which of a sweep's settings is reported: the one with the lowest error on held-out data."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from math import isclose
from statistics import fmean

from shiftlab.engine.spec import Run
from shiftlab.papers.declare import Need


def candidates(need: Need) -> list[Need]:
    """The need under each of its sweep's settings."""
    if not need.sweep:
        return [need]
    return [replace(need, settings={**need.settings, **s}, sweep=None) for s in need.sweep.settings]


def trials(need: Need) -> list[list[Need]]:
    """For each of a sweep's settings, the held-out runs that it is judged by."""
    if not need.sweep:
        return []
    on = need.sweep.on
    plain = (replace(c, corruptions=None, then=(), forgetting=False) for c in candidates(need))
    return [[replace(each, target=data) for data in on] for each in plain]


class Sweeps:
    """The choices so far. Until its trials have run, a sweep counts as its first setting."""

    def __init__(self, runs: Callable[[Need], list[Run]]) -> None:
        self._runs = runs
        self._errors: dict[str, list[float]] = {}

    def trial_runs(self, needs: Iterable[Need]) -> list[Run]:
        every = (trial for need in needs for each in trials(need) for trial in each)
        return list(dict.fromkeys(run for trial in every for run in self._runs(trial)))

    def decide(self, needs: Iterable[Need], errors: Mapping[str, float]) -> None:
        """`errors` is by run id. No run is looked up but the trials."""
        for need in needs:
            ids = [[run.id for trial in each for run in self._runs(trial)] for each in trials(need)]
            if ids and all(each and all(run in errors for run in each) for each in ids):
                self._errors[_name(need)] = [fmean(errors[run] for run in each) for each in ids]

    def errors(self, need: Need) -> list[float]:
        """The held-out error of each setting, once all are known."""
        return self._errors.get(_name(need), [])

    def best(self, need: Need) -> list[int]:
        """The settings that share the lowest held-out error."""
        errors = self.errors(need)
        return [number for number, error in enumerate(errors) if isclose(error, min(errors))]

    def choice(self, need: Need) -> int:
        return min(self.best(need), default=0)

    def doubts(self, need: Need) -> Iterator[str]:
        """Sentences on why the choice may not be the method's best setting."""
        if not need.sweep or not (best := self.best(need)):
            return
        if best[1:]:
            yield f"It tied with {len(best) - 1} of the others, and is only the first listed."
        tried = need.sweep.settings
        for name in tried[0]:
            values, winners = [each[name] for each in tried], [tried[n][name] for n in best]
            if values[1:] and all(type(value) in (int, float) for value in values):
                for end, edge in (("lowest", min(values)), ("highest", max(values))):
                    if edge != 0 and set(winners) == {edge} != set(values):
                        yield f"Its {name} is the {end} tried, so a better one may lie beyond."

    def settled(self, need: Need) -> Need:
        return candidates(need)[self.choice(need)] if need.sweep else need


def _name(need: Need) -> str:
    """One choice serves all the targets and corruptions of a row."""
    return repr(replace(need, target="", corruptions=None))
