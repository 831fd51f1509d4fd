"""How a claim is put to the results: a paired 95 % interval over streams."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from shiftlab.papers.declare import Need

if TYPE_CHECKING:
    from shiftlab.report.results import Results

Verdict = Literal["holds", "fails", "inconclusive", "not run"]
VERDICTS: tuple[Verdict, ...] = ("holds", "fails", "inconclusive", "not run")
LEVEL = 0.95
_STREAM = ["data", "corruption", "severity", "images"]


@dataclass(frozen=True)
class Check:
    """That `better` scores lower than `worse`, stream by stream.

    With `measure="error"`, the needs of a side are different streams. With `"spread"` they are
    settings tried on the same streams, and the score is the highest error less the lowest.
    """

    label: str
    better: tuple[Need, ...]
    worse: tuple[Need, ...]
    measure: Literal["error", "spread"] = "error"


@dataclass(frozen=True)
class Claim:
    """A sentence of a paper, which is true if all of its checks are."""

    name: str
    statement: str
    table: str  # the table that shows its runs
    checks: tuple[Check, ...]

    @property
    def group(self) -> str:
        return self.table.partition("_")[0]

    def needs(self) -> Iterator[Need]:
        return (need for check in self.checks for need in check.better + check.worse)


@dataclass(frozen=True)
class Gain:
    """The mean of paired differences in points, positive in the claim's favour."""

    streams: int
    mean: float | None = None
    interval: tuple[float, float] | None = None  # one stream gives none

    @property
    def verdict(self) -> Verdict:
        if not self.streams:
            return "not run"
        low, high = self.interval or (0, 0)
        return "holds" if low > 0 else "fails" if high < 0 else "inconclusive"


@dataclass(frozen=True)
class Finding:
    claim: Claim
    gains: tuple[Gain, ...]  # one for each check

    @property
    def verdict(self) -> Verdict:
        verdicts = {gain.verdict for gain in self.gains}
        if "fails" in verdicts:
            return "fails"
        return verdicts.pop() if len(verdicts) == 1 else "inconclusive"

    @property
    def weakest(self) -> tuple[Check, Gain] | None:
        """The check that decides the verdict, among those that were run."""
        ran = [pair for pair in zip(self.claim.checks, self.gains, strict=True) if pair[1].streams]
        rank = ("fails", "inconclusive", "holds")
        return min(ran, key=lambda p: (rank.index(p[1].verdict), p[1].mean), default=None)


def paired(differences: Sequence[float]) -> Gain:
    """Student's interval for the mean of `differences`."""
    n = len(differences)
    if n < 2:
        return Gain(n, float(differences[0]) if n else None)
    mean = float(np.mean(differences))
    half = float(stdtrit(n - 1, (1 + LEVEL) / 2) * np.std(differences, ddof=1) / np.sqrt(n))
    return Gain(n, mean, (mean - half, mean + half))


def judge(claim: Claim, results: "Results") -> Finding:
    return Finding(claim, tuple(_gain(check, results) for check in claim.checks))


def _gain(check: Check, results: "Results") -> Gain:
    sides = [[results.of(need) for need in side] for side in (check.worse, check.better)]
    if any(runs.empty for side in sides for runs in side):
        return Gain(0)
    worse, better = (_scores(side, check.measure) for side in sides)
    # Rounding keeps the float noise of averaging equal errors from passing for a difference.
    return paired((worse - better).dropna().round(9).tolist())


def _scores(side: list[pd.DataFrame], measure: str) -> "pd.Series[float]":
    """One score for each stream, with the seeds averaged first."""
    errors = pd.concat([runs.groupby(_STREAM)["error"].mean() for runs in side], axis=1)
    if measure == "spread":
        return errors.dropna().max(axis=1) - errors.dropna().min(axis=1)
    return errors.mean(axis=1)
