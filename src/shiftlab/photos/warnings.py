"""Signs that adapting did harm, or could do no good. None of them reads a label."""

from statistics import fmean

import numpy as np

from shiftlab.data.images import Indices
from shiftlab.engine.feeding import in_batches
from shiftlab.engine.passes import Answers
from shiftlab.methods.core.method import GradientMethod, Method
from shiftlab.methods.lame import LAME
from shiftlab.methods.roid import ROID
from shiftlab.methods.t3a import T3A
from shiftlab.photos.result import Result
from shiftlab.report.words import counted
from shiftlab.store import flags

USUAL_BATCH = 64
FEWEST_BATCHES = 10
FALL = 0.05  # in mean confidence
_OWN_SCALE = (LAME, ROID, T3A)  # their confidences cannot be compared with the model's


def warnings(result: Result) -> list[str]:
    photos, adapted = result.photos, result.adapted
    batches = in_batches(result.order, result.batch_size)
    found = signs(adapted, result.uses_batch_stats, batches, result.before, result.after)
    marks = adapted.stats.marks if adapted.needs_stats else None
    if marks is not None and (shared := int(np.isin(photos.checksums, marks.numpy()).sum())):
        found["source"] = (
            f"At least {shared:,} of these images are among the source images, so {adapted.title} "
            "has seen their labels and looks better than it is. Use training images as the source."
        )
    return [*found.values(), *photos.warnings]


def signs(
    adapted: Method, batch_stats: bool, batches: list[Indices], before: Answers, after: Answers
) -> dict[str, str]:
    """The words for each sign that shows, by its name."""
    title, classes, found = adapted.title, adapted.network.classes, {}
    whole = batches[:-1] or batches
    present = fmean(flags.effective_classes(before.predictions[rows]) for rows in whole)
    if batch_stats and present < min(classes, USUAL_BATCH) / 2:
        found["few classes"] = (
            f"A batch seems to hold about {present:.0f} of the model's {classes:,} classes, which "
            "skews BatchNorm's batch statistics. If that is so, try --batch-stats false, or "
            "--method t3a."
        )
    last = flags.tail(np.concatenate(batches))
    sure, surer = after.confidences[last].mean(), before.confidences[last].mean()
    if sure < surer - FALL and not isinstance(adapted, _OWN_SCALE):
        found["falling confidence"] = (
            f"With {title}, mean confidence ends at {sure:.2f}, below the unadapted {surer:.2f}. "
            "It may be doing harm: try --batch-stats false, or a lower --lr."
        )
    if flags.collapsed(after.predictions[last], before.predictions[last]):
        found["collapse"] = (
            f"The last predictions of {title} fall into few classes: the run may have collapsed. "
            "Lower --lr, or set --clip 1."
        )
    learns_late = isinstance(adapted, GradientMethod) and not adapted.updates_first
    if learns_late and len(batches) < FEWEST_BATCHES:
        found["short stream"] = (
            f"{title} learns from a batch only after predicting it, and batches of "
            f"{len(batches[0])} leave it {counted(len(batches) - 1, 'update')} that can show. "
            "Give it more images, or a smaller --batch-size."
        )
    return found
