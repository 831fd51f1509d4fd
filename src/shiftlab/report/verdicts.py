"""How a claim is put to the results: image by image, from the stored predictions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

import numpy as np
from funcy import group_values
from numpy.typing import NDArray

from shiftlab.data.images import Indices
from shiftlab.engine.streams import arrange
from shiftlab.errors import ShiftlabError
from shiftlab.papers.declare import Check, Claim, Need
from shiftlab.report.intervals import interval
from shiftlab.report.results import LAYOUT, Results, by_pass

Verdict = Literal["holds", "fails", "no effect", "inconclusive", "not run"]
VERDICTS: tuple[Verdict, ...] = ("holds", "fails", "no effect", "inconclusive", "not run")
NEGLIGIBLE = 0.5  # points
_WEAKEST_FIRST = ("fails", "no effect", "inconclusive", "holds")

T = TypeVar("T")
Stream = tuple[str, int, str, int]  # data set, images, corruption, severity
Misses = Mapping[Stream, NDArray[np.float64]]  # 100 where an image was missed, as seeds × images
Arrivals = Mapping[Stream, Indices]  # the images in the order in which one run met them


@dataclass(frozen=True)
class Gain:
    """The mean of paired differences in points, positive in the claim's favour."""

    streams: int
    mean: float | None = None
    interval: tuple[float, float] | None = None
    won: int = 0  # the streams on which the claim's side had the lower score
    seeds: int = 1

    @property
    def verdict(self) -> Verdict:
        if not self.streams:
            return "not run"
        if self.interval is None:
            return "inconclusive"
        low, high = self.interval
        if max(-low, high) <= NEGLIGIBLE:
            return "no effect"
        return "holds" if low > 0 else "fails" if high < 0 else "inconclusive"


@dataclass(frozen=True)
class Finding:
    claim: Claim
    gains: tuple[Gain, ...]  # one for each check

    @property
    def ran(self) -> list[tuple[Check, Gain]]:
        return [pair for pair in zip(self.claim.checks, self.gains, strict=True) if pair[1].streams]

    @property
    def weakest(self) -> tuple[Check, Gain] | None:
        """The check that decides the verdict, among those that were run."""
        return min(
            self.ran, key=lambda p: (_WEAKEST_FIRST.index(p[1].verdict), p[1].mean), default=None
        )

    @property
    def verdict(self) -> Verdict:
        return self.weakest[1].verdict if self.weakest else "not run"


def judge(claim: Claim, results: Results) -> Finding:
    """Checks that come to the same runs at this scale count once."""
    distinct: dict[object, Check] = {}
    for number, check in enumerate(claim.checks):
        runs = tuple(run["id"] for n in check.better + check.worse for run in results.summaries(n))
        distinct.setdefault(runs or number, check)
    gains = tuple(gain(check, results) for check in distinct.values())
    if sum(each.streams > 0 for each in gains) < claim.least:
        gains = (Gain(0),) * len(gains)
    return Finding(replace(claim, checks=tuple(distinct.values())), gains)


def gain(check: Check, results: Results) -> Gain:
    """On the targets that ran. A range over settings needs them all."""
    sides = [[n for n in side if results.summaries(n)] for side in (check.better, check.worse)]
    whole = sum(map(len, sides)) == len(check.better + check.worse)
    if not (whole if check.measure == "spread" else all(sides)):
        return Gain(0)
    scores = _spread if check.measure == "spread" else _together
    better, worse = (scores([misses(results, need) for need in side]) for side in sides)
    alone = all(results.estimate(need).seeds == 1 for side in sides for need in side)
    orders = [_together([arrivals(results, need) for need in side]) for side in sides if alone]
    return paired(better, worse, orders)


def paired(better: Misses, worse: Misses, orders: Sequence[Arrivals] = ()) -> Gain:
    """Over the streams that both sides ran. An image keeps all its corruptions together.

    `orders` are those of the sides, where there is one seed. Equal ones count once.
    """
    pairs = {stream: (better[stream], worse[stream]) for stream in better if stream in worse}
    if not pairs:
        return Gain(0)
    # A side with one seed, as Source has, stands against each of the other's.
    seeds = min({len(side) for pair in pairs.values() for side in pair} - {1}, default=1)
    gains, by_data = {}, defaultdict(list)
    for stream, (ours, theirs) in pairs.items():
        gains[stream] = np.broadcast_to(theirs[:seeds] - ours[:seeds], (seeds, stream[1]))
        by_data[stream[:2]].append(gains[stream])
    along = {
        b"".join(order[stream].tobytes() for stream in pairs): [
            gains[stream][0, order[stream]] / len(pairs) for stream in pairs
        ]
        for order in orders
        if order
    }
    mean, bounds = interval(
        [np.mean(each, axis=0) for each in by_data.values()],
        [len(each) / len(pairs) for each in by_data.values()],
        list(along.values()),
    )
    won = sum(one.sum() > 0 for each in by_data.values() for one in each)
    return Gain(len(pairs), mean, bounds, int(won), seeds)


def misses(results: Results, need: Need) -> Misses:
    """A run that joins several corruptions counts as a stream for each, and an image's passes
    through the severities of a gradual stream count as one."""
    found = defaultdict(list)
    runs = results.arrays(need, ["predictions", *LAYOUT]).sort_values("seed")
    for run in runs.to_dict("records"):
        if run["labels"] is None:
            raise ShiftlabError(
                f"The results of {need.method} are in format 1, which has no labels to pair images "
                "by. Run `shiftlab adopt`, then `dvc repro`."
            )
        for stream, part in _by_stream(run, 100.0 * (run["predictions"] != run["labels"])).items():
            found[stream].append(part)
    return {stream: np.array(rows) for stream, rows in found.items()}


def arrivals(results: Results, need: Need, seed: int = 0) -> Arrivals:
    """For the need's `seed`-th seed. Source has none, since no order changes what it predicts."""
    if need.method == "source":
        return {}
    found, runs = dict[Stream, Indices](), results.arrays(need, LAYOUT)
    for run in runs[runs["seed"] == sorted(set(runs["seed"]))[seed]].to_dict("records"):
        labels = [part[0] for _, _, part in by_pass(run, run["labels"])]
        when = np.argsort(arrange(run["order"], labels, run["seed"], run["concentration"]))
        times = _by_stream(run, np.tile(when, run["rounds"]))
        found |= {stream: np.argsort(time) for stream, time in times.items()}
    return found


def _by_stream(run: Mapping[Any, Any], values: np.ndarray) -> dict[Stream, np.ndarray]:
    """Each image's mean value under each corruption, over its rounds and severities."""
    passes, level = by_pass(run, values), run["severity"]
    parts = group_values(((data, part.shape[1], name, level), part) for data, name, part in passes)
    return {stream: np.concatenate(each).mean(0) for stream, each in parts.items()}


def _together(side: Sequence[Mapping[Stream, T]]) -> Mapping[Stream, T]:
    return {stream: rows for need in side for stream, rows in need.items()}


def _spread(side: Sequence[Misses]) -> Misses:
    """On each stream that all the settings ran: the worst setting's misses less the best's."""
    shared = (stream for stream in side[0] if all(stream in need for need in side))
    tried = {stream: [need[stream] for need in side] for stream in shared}
    return {
        stream: max(each, key=np.mean) - min(each, key=np.mean) for stream, each in tried.items()
    }
