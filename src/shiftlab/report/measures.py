"""What a table's column can show of some runs, by the names in `papers/table.py`."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np
import pandas as pd

from shiftlab.papers.table import PEAK
from shiftlab.report.calibration import expected_calibration_error, has_confidence
from shiftlab.store.records import Measurements, Record


def mean_over_streams(records: Sequence[Record], measure: str) -> float:
    """The mean over the runs of one seed. It is NaN if one of them lacks the measure."""
    if measure == "class_mean":
        return class_errors(records).mean()
    if measure == "worst_class":
        return class_errors(records).max()
    values = [_measure(record, measure) for record in records]
    return fmean(math.nan if value is None else value for value in values)


def class_errors(records: Sequence[Record]) -> "pd.Series[float]":
    """The error of each class, over all the images of some runs."""
    misses = np.concatenate([record.misses for record in records])
    labels = np.concatenate([record.truth.labels for record in records])
    return pd.Series(100.0 * misses).groupby(labels).mean()


def _measure(record: Record, measure: str) -> float | None:
    measured = record.measured
    confidences = record.outputs.confidences
    match measure:
        case "error" | "clean_error" | "forgetting":
            return getattr(record, measure)
        case "ece" if confidences is not None and has_confidence(record.run):
            return expected_calibration_error(confidences, ~record.misses)
        case "pace" if measured.seconds is not None:  # the seconds for 1,000 images
            return 1000 * measured.seconds / measured.images
        case "flops" if measured.flops is not None:
            return measured.flops / 1e9
        case "stepped":
            return 100 * measured.diagnostics.get("stepped", math.nan)
    if measure in Measurements._fields:
        return getattr(measured, measure)
    return _errors_within(record).get(measure)


def _errors_within(record: Record) -> dict[str, float]:
    """The error of each part of a joined stream, under the names that `Column.within` takes."""
    passes = record.passes
    targets = list(dict.fromkeys(each.data for each in passes))
    by_part = defaultdict(list)
    for each in passes:
        error = 100 * each.misses.mean()
        by_part[each.corruption].append(error)
        by_part[f"target_{targets.index(each.data) + 1}"].append(error)
    # A gradual stream rises to its severity and falls again, so the peak is its middle pass.
    for corruption in record.run.stream.corruptions:
        errors = by_part[corruption]
        by_part[PEAK].append(errors[len(errors) // 2])
    for number, error in enumerate(record.round_errors, 1):
        by_part[f"round_{number}"].append(error)
    return {part: fmean(errors) for part, errors in by_part.items()}
