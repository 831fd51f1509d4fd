"""How a claim is put to the results: image by image, from the stored predictions."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

import numpy as np
from funcy import cat, group_by, mapcat, merge
from numpy.typing import NDArray

from shiftlab.papers.declare import Check, Claim, Need
from shiftlab.report.intervals import interval
from shiftlab.report.results import Results

Verdict = Literal["holds", "fails", "no effect", "inconclusive", "no verdict", "pending", "not run"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
NEGLIGIBLE = 0.5  # points
MAJORITY = 0.75  # the share of its streams that a side must win
_WEAKEST_FIRST = ("fails", "no effect", "inconclusive", "holds", "no verdict")


class Shift(NamedTuple):
    """The images that count as one stream in a verdict."""

    data: str
    images: int
    corruption: str
    severity: int


Misses = Mapping[Shift, NDArray[np.float64]]  # 100 where an image was missed, as seeds × images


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


class Outcome(NamedTuple):
    check: Check
    gain: Gain

    def strength(self) -> tuple[int, float | None]:
        return _WEAKEST_FIRST.index(self.gain.verdict), self.gain.mean


class Finding(NamedTuple):
    claim: Claim
    outcomes: list[Outcome]

    @property
    def ran(self) -> list[Outcome]:
        return [each for each in self.outcomes if each.gain.streams]

    @property
    def pending(self) -> bool:
        return any(each.gain.pending for each in self.outcomes)

    @property
    def weakest(self) -> Outcome | None:
        """The check that decides the verdict. None does while another is pending."""
        if self.pending or not self.ran:
            return None
        return min(self.ran, key=Outcome.strength)

    @property
    def verdict(self) -> Verdict:
        if self.weakest:
            return self.weakest.gain.verdict
        return "pending" if self.pending else "not run"


def judge(claim: Claim, results: Results) -> Finding:
    """Put a claim to the results. Checks that come to the same runs at this scale count once."""
    distinct: dict[object, Check] = {}
    for number, check in enumerate(claim.checks):
        runs = tuple(mapcat(results.study.runs, check.better + check.worse))
        distinct.setdefault(runs or number, check)
    finding = Finding(claim, [Outcome(check, gain(check, results)) for check in distinct.values()])
    # A check's subject is what its claim ranges over, such as a backbone.
    subjects = {check.subject or check.label for check, _ in finding.ran}
    if len(subjects) >= claim.least:
        return finding
    untried = [Outcome(each.check, Gain(0, pending=each.gain.pending)) for each in finding.outcomes]
    return Finding(claim, untried)


def gain(check: Check, results: Results) -> Gain:
    """The gain on the targets that ran. A range over settings needs them all."""
    better = [need for need in check.better if results.records(need) or results.is_pending(need)]
    worse = [need for need in check.worse if results.records(need) or results.is_pending(need)]
    is_whole = len(better + worse) == len(check.better + check.worse)
    if not better or not worse or (check.measure == "spread" and not is_whole):
        return Gain(0)
    if any(map(results.is_pending, better + worse)):
        return Gain(0, pending=True)
    combine = spread if check.measure == "spread" else merge
    # Only the seeds that both sides ran count. Source predicts the same under any seed.
    adapting = [need for need in better + worse if need.method != "source"]
    seeds = min((len(results.by_seed(need)) for need in adapting), default=1)
    ours = combine(*(misses(results, need, seeds) for need in better))
    theirs = combine(*(misses(results, need, seeds) for need in worse))
    control = merge({}, *(misses(results, need, seeds) for need in check.control))
    shifts = ours.keys() & theirs.keys()
    if not shifts <= control.keys():
        return paired(ours, theirs)
    control_gain = paired({shift: control[shift] for shift in sorted(shifts)}, theirs)
    return replace(paired(ours, theirs), control=control_gain.mean)


def paired(better: Misses, worse: Misses) -> Gain:
    """The gain over the streams that both sides ran. An image keeps its corruptions together."""
    shifts = [shift for shift in better if shift in worse]
    if not shifts:
        return Gain(0)
    # A side with one seed, as Source has, stands against each of the other's.
    seed_counts = {len(side[shift]) for shift in shifts for side in (better, worse)}
    seeds = min(seed_counts - {1}, default=1)
    by_data = defaultdict(list)
    for shift in shifts:
        difference = worse[shift][:seeds] - better[shift][:seeds]
        by_data[shift.data, shift.images].append(np.broadcast_to(difference, (seeds, shift.images)))
    mean, bounds = interval(
        gains=[np.mean(differences, axis=0) for differences in by_data.values()],
        weights=[len(differences) / len(shifts) for differences in by_data.values()],
    )
    totals = [float(difference.sum()) for difference in cat(by_data.values())]
    won = sum(total > 0 for total in totals)
    lost = sum(total < 0 for total in totals)
    return Gain(len(shifts), mean, bounds, won, lost, seeds)


def misses(results: Results, need: Need, seeds: int | None = None) -> Misses:
    """The images that the need's runs missed, under all its seeds or the first few.

    A run that joins several corruptions counts as a stream for each. An image's passes through
    the rounds, and through the severities of a gradual stream, count as one.
    """
    by_seed = defaultdict(list)
    for record in results.records(need):
        by_shift = group_by(lambda each: (each.data, each.corruption), record.passes)
        for (data, corruption), passes in by_shift.items():
            missed = 100.0 * np.concatenate([each.misses for each in passes])
            shift = Shift(data, missed.shape[1], corruption, record.run.stream.severity or 0)
            by_seed[shift].append(missed.mean(0))
    return {shift: np.array(rows[:seeds]) for shift, rows in by_seed.items()}


def spread(*settings: Misses) -> Misses:
    """On each stream that all the settings ran: the worst setting's misses less the best's."""
    ranges = {}
    for shift in settings[0]:
        tried = [each[shift] for each in settings if shift in each]
        if len(tried) == len(settings):
            ranges[shift] = max(tried, key=np.mean) - min(tried, key=np.mean)
    return ranges
