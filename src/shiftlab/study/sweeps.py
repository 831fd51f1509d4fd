"""Which of a sweep's settings is reported: the one with the lowest error on held-out data."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import isclose

from shiftlab.papers.declare import Need


def candidates(need: Need) -> list[Need]:
    """The need under each of its sweep's settings."""
    if not need.sweep:
        return [need]
    return [
        replace(need, settings={**need.settings, **swept}, sweep=None)
        for swept in need.sweep.settings
    ]


def trials(need: Need) -> list[list[Need]]:
    """For each of a sweep's settings, the held-out needs that it is judged by."""
    if not need.sweep:
        return []
    by_setting = []
    for candidate in candidates(need):
        plain = replace(candidate, corruptions=None, then=(), forgetting=False)
        by_setting.append([replace(plain, target=data) for data in need.sweep.on])
    return by_setting


class Sweeps:
    """The held-out errors so far. A sweep counts as its first setting until its trials end."""

    def __init__(self) -> None:
        self._errors: dict[str, list[float]] = {}

    def note_errors(self, need: Need, errors: Sequence[float]) -> None:
        self._errors[_row_of(need)] = list(errors)

    def errors(self, need: Need) -> list[float]:
        """The held-out error of each setting, or nothing until all are known."""
        return self._errors.get(_row_of(need), [])

    def best(self, need: Need) -> list[int]:
        """The numbers of the settings that share the lowest held-out error."""
        errors = self.errors(need)
        return [number for number, error in enumerate(errors) if isclose(error, min(errors))]

    def choice(self, need: Need) -> int:
        return min(self.best(need), default=0)

    def settled(self, need: Need) -> Need:
        """The need with its chosen settings in place of its sweep."""
        return candidates(need)[self.choice(need)] if need.sweep else need

    def doubts(self, need: Need) -> Iterator[str]:
        """Sentences on why the choice may not be the method's best setting."""
        best = self.best(need)
        if not need.sweep or not best:
            return
        if len(best) > 1:
            yield f"It tied with {len(best) - 1} of the others, and is only the first listed."
        tried = need.sweep.settings
        for name in tried[0]:
            values = [settings[name] for settings in tried]
            winners = {repr(tried[number][name]) for number in best}
            are_numbers = all(type(value) in (int, float) for value in values)
            if not are_numbers or len(set(values)) == 1:
                continue
            for end, edge in (("lowest", min(values)), ("highest", max(values))):
                if edge != 0 and winners == {repr(edge)}:
                    yield f"Its {name} is the {end} tried, so a better one may lie beyond."


def _row_of(need: Need) -> str:
    """One choice serves all the targets and corruptions of a row."""
    return repr(replace(need, target="", corruptions=None))
