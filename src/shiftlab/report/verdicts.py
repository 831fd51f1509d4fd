"""How a claim is put to the results: image by image, from the stored predictions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
from funcy import group_values
from numpy.typing import NDArray

from shiftlab.papers.declare import Check, Claim, Need
from shiftlab.report.intervals import interval
from shiftlab.report.results import LAYOUT, Results, by_pass

Verdict = Literal["holds", "fails", "no effect", "inconclusive", "no verdict", "pending", "not run"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
NEGLIGIBLE = 0.5  # points
MAJORITY = 0.75  # the share of its streams that a side must win
_WEAKEST_FIRST = ("fails", "no effect", "inconclusive", "holds", "no verdict")

Stream = tuple[str, int, str, int]  # data set, images, corruption, severity
Misses = Mapping[Stream, NDArray[np.float64]]  # 100 where an image was missed, as seeds × images


@dataclass(frozen=True)
class Gain:
    """The mean of paired differences in points, positive in the claim's favour."""

    streams: int
    mean: float | None = None
    interval: tuple[float, float] | None = None
    won: int = 0  # the streams on which the claim's side had the lower score
    lost: int = 0
    seeds: int = 1
    control: float | None = None  # the mean gain of the check's control over the same rival
    pending: bool = False

    @property
    def verdict(self) -> Verdict:
        if not self.streams:
            return "pending" if self.pending else "not run"
        if self.streams == 1 and self.seeds == 1:  # nothing shows what another order would do
            return "no verdict"
        if self.interval is None:
            return "inconclusive"
        low, high = self.interval
        if max(-low, high) <= NEGLIGIBLE:
            return "no effect"
        if low > 0 and self.won >= MAJORITY * self.streams:
            return "holds"
        if high < 0 and self.lost >= MAJORITY * self.streams:
            return "fails"
        return "inconclusive"


@dataclass(frozen=True)
class Finding:
    claim: Claim
    gains: tuple[Gain, ...]  # one for each check

    @property
    def ran(self) -> list[tuple[Check, Gain]]:
        pairs = zip(self.claim.checks, self.gains, strict=True)
        return [(check, gain) for check, gain in pairs if gain.streams]

    @property
    def pending(self) -> bool:
        return any(gain.pending for gain in self.gains)

    @property
    def weakest(self) -> tuple[Check, Gain] | None:
        """The check that decides the verdict. None does while another is pending."""
        if self.pending or not self.ran:
            return None
        return min(self.ran, key=lambda pair: (_WEAKEST_FIRST.index(pair[1].verdict), pair[1].mean))

    @property
    def verdict(self) -> Verdict:
        if self.weakest:
            return self.weakest[1].verdict
        return "pending" if self.pending else "not run"


def judge(claim: Claim, results: Results) -> Finding:
    """Checks that come to the same runs at this scale count once."""
    distinct: dict[object, Check] = {}
    for number, check in enumerate(claim.checks):
        runs = tuple(run for need in check.better + check.worse for run in results.study.runs(need))
        distinct.setdefault(runs or number, check)
    checks = tuple(distinct.values())
    gains = tuple(gain(check, results) for check in checks)
    # A check's subject is what its claim ranges over, such as a backbone.
    pairs = zip(checks, gains, strict=True)
    subjects = {check.subject or check.label for check, each in pairs if each.streams}
    if len(subjects) < claim.least:
        gains = tuple(Gain(0, pending=each.pending) for each in gains)
    return Finding(replace(claim, checks=checks), gains)


def gain(check: Check, results: Results) -> Gain:
    """On the targets that ran. A range over settings needs them all."""
    sides = check.better, check.worse
    present = [[n for n in side if results.summaries(n) or results.is_pending(n)] for side in sides]
    whole = sum(map(len, present)) == len(check.better + check.worse)
    if not (whole if check.measure == "spread" else all(present)):
        return Gain(0)
    if any(results.is_pending(need) for side in present for need in side):
        return Gain(0, pending=True)
    scores = _spread if check.measure == "spread" else _together
    better, worse = (scores([misses(results, need) for need in side]) for side in present)
    found = paired(better, worse)
    control = _together([misses(results, need) for need in check.control])
    streams = better.keys() & worse.keys()
    if streams and streams <= control.keys():
        found = replace(found, control=paired({s: control[s] for s in sorted(streams)}, worse).mean)
    return found


def paired(better: Misses, worse: Misses) -> Gain:
    """Over the streams that both sides ran. An image keeps all its corruptions together."""
    pairs = {stream: (better[stream], worse[stream]) for stream in better if stream in worse}
    if not pairs:
        return Gain(0)
    # A side with one seed, as Source has, stands against each of the other's.
    seeds = min({len(side) for pair in pairs.values() for side in pair} - {1}, default=1)
    by_data = defaultdict(list)
    for (data, images, *_), (ours, theirs) in pairs.items():
        by_data[data, images].append(
            np.broadcast_to(theirs[:seeds] - ours[:seeds], (seeds, images))
        )
    mean, bounds = interval(
        [np.mean(gains, axis=0) for gains in by_data.values()],
        [len(gains) / len(pairs) for gains in by_data.values()],
    )
    totals = [float(one.sum()) for gains in by_data.values() for one in gains]
    won = sum(total > 0 for total in totals)
    lost = sum(total < 0 for total in totals)
    return Gain(len(pairs), mean, bounds, won, lost, seeds)


def misses(results: Results, need: Need) -> Misses:
    """A run that joins several corruptions counts as a stream for each. An image's passes through
    the rounds, and through the severities of a gradual stream, count as one."""
    found = defaultdict(list)
    runs = results.arrays(need, ["predictions", *LAYOUT]).sort_values("seed")
    for run in runs.to_dict("records"):
        passes = by_pass(run, 100.0 * (run["predictions"] != run["labels"]))
        level = run["severity"]
        parts = group_values(((data, x.shape[1], name, level), x) for data, name, x in passes)
        for stream, each in parts.items():
            found[stream].append(np.concatenate(each).mean(0))
    return {stream: np.array(rows) for stream, rows in found.items()}


def _together(side: Sequence[Misses]) -> Misses:
    return {stream: rows for need in side for stream, rows in need.items()}


def _spread(side: Sequence[Misses]) -> Misses:
    """On each stream that all the settings ran: the worst setting's misses less the best's."""
    shared = (stream for stream in side[0] if all(stream in need for need in side))
    tried = {stream: [need[stream] for need in side] for stream in shared}
    return {
        stream: max(each, key=np.mean) - min(each, key=np.mean) for stream, each in tried.items()
    }
