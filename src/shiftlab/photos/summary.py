"""The sentences that say what adapting did. The command prints them, and its pages repeat them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from shiftlab.methods import AUTO
from shiftlab.methods.core.method import GradientMethod
from shiftlab.methods.source import Source
from shiftlab.photos.request import Request
from shiftlab.photos.result import Result, remedy
from shiftlab.report.words import listing

_AUTO_FOUND_NOTHING = (
    "The images may be too little shifted to gain. If they are shifted, try more images or a "
    "larger --batch-size, or give --source so that CFA is tried too."
)


def lines(request: Request, results: Sequence[Result]) -> list[str]:
    """A headline for each method, and then the warnings."""
    headlines = [_headline(result, auto=AUTO in request.methods) for result in results]
    return [*headlines, *warnings(results)]


def warnings(results: Sequence[Result]) -> list[str]:
    """Every warning of these results, once."""
    distinct = dict.fromkeys(warning for result in results for warning in result.warnings)
    return [f"Warning: {warning}" for warning in distinct]


def ranking(results: Sequence[Result], best: Result) -> list[str]:
    """Which methods `auto` tried, and why it passed over each but the `best`."""
    tried = listing(result.adapted.title for result in results)
    sentences = [f"Tried {tried}. Without labels, {best.adapted.title} ranks first."]
    for result in results:
        if result is not best:
            lower_score = (
                f"it scores {result.verdict.score:+.3f}, against {best.verdict.score:+.3f}"
            )
            reason = result.verdict.objection or lower_score
            sentences.append(f"{result.adapted.title} lost: {reason}.")
    return sentences


def percent(mask: NDArray[np.bool_]) -> str:
    """The share of `mask` that is true."""
    return f"{100 * mask.mean():.1f} %"


def _headline(result: Result, auto: bool) -> str:
    before = result.before.predictions
    after = result.after.predictions
    labels = result.photos.labels
    title = result.adapted.title
    changed = (before != after).sum()
    if labels is None:
        outcome = f"{title} changed {changed:,} of {len(after):,} predictions."
    else:
        errors = f"{percent(before != labels)} before, {percent(after != labels)} with {title}"
        outcome = f"Error on {len(after):,} images: {errors}."
    if objection := result.verdict.objection:
        cure = _AUTO_FOUND_NOTHING if auto else remedy(result.adapted)
        return (
            f"{outcome} The main predictions are the unadapted model's, since without labels the "
            f"evidence is against {title}: {objection}. {cure}"
        )
    if changed == 0 and not isinstance(result.adapted, Source):
        return f"{outcome} {_why_nothing_changed(result)}"
    return outcome


def _why_nothing_changed(result: Result) -> str:
    adapted = result.adapted
    predicts_first = isinstance(adapted, GradientMethod) and not adapted.updates_first
    if predicts_first and len(result.order) <= result.batch_size:
        return (
            f"No prediction changed, since all the images fit in one batch, and {adapted.title} "
            "predicts a batch before it learns from it. Try a smaller --batch-size."
        )
    if not adapted.diagnostics()["stepped"]:
        return f"No prediction changed, since {adapted.title} took no step. Try another --method."
    if isinstance(adapted, GradientMethod):
        cure = "a higher --lr, or a smaller --batch-size"
    else:
        cure = "another --method"
    return f"No prediction changed: its steps were too small. For shifted images, try {cure}."
