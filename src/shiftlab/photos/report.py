"""A page and a plot that say what adapting did."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle
from pathlib import Path
from urllib.parse import quote

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from scipy.stats import binomtest

from shiftlab import __version__
from shiftlab.data.classes import Classes
from shiftlab.engine.passes import Answers
from shiftlab.methods import AUTO
from shiftlab.methods.core.method import GradientMethod
from shiftlab.methods.core.stats import SourceStats
from shiftlab.methods.source import Source
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.weights.references import shown
from shiftlab.photos.request import PLOT, REPORT, WEIGHTS, Request, short_name
from shiftlab.photos.result import Result, remedy, uses_batch_stats
from shiftlab.report import style
from shiftlab.report.markup import escape, table
from shiftlab.report.words import counted

ROWS = 10  # of the table of classes or of changes
_AUTO_FOUND_NOTHING = (
    "The images may be too little shifted to gain. If they are shifted, try more images or a "
    "larger --batch-size, or give --source so that CFA is tried too."
)


def headline(result: Result, auto: bool) -> str:
    before, after = result.before.predictions, result.after.predictions
    title, labels = result.adapted.title, result.photos.labels
    line = f"{title} changed {(before != after).sum():,} of {len(after):,} predictions."
    if labels is not None:
        errors = f"{_percent(before != labels)} before, {_percent(after != labels)} with {title}"
        line = f"Error on {len(after):,} images: {errors}."
    if objection := result.verdict.objection:
        line += (
            f" The main predictions are the unadapted model's, since without labels the evidence "
            f"is against {title}: {objection}."
        )
        line += f" {_AUTO_FOUND_NOTHING if auto else remedy(result.adapted)}"
    elif (before == after).all() and not isinstance(result.adapted, Source):
        line += f" {_why_nothing_changed(result)}"
    return line


def _why_nothing_changed(result: Result) -> str:
    adapted = result.adapted
    learns = isinstance(adapted, GradientMethod)
    if learns and not adapted.updates_first and len(result.order) <= result.batch_size:
        return (
            f"No prediction changed, since all the images fit in one batch, and {adapted.title} "
            "predicts a batch before it learns from it. Try a smaller --batch-size."
        )
    if not adapted.diagnostics()["stepped"]:
        return f"No prediction changed, since {adapted.title} took no step. Try another --method."
    cure = "a higher --lr, or a smaller --batch-size" if learns else "another --method"
    return f"No prediction changed: its steps were too small. For shifted images, try {cure}."


def summary(request: Request, results: Sequence[Result]) -> list[str]:
    """The lines that the command prints."""
    notes = dict.fromkeys(note for result in results for note in result.warnings)
    headlines = [headline(result, AUTO in request.methods) for result in results]
    return [*headlines, *(f"Warning: {note}" for note in notes)]


def candidates(results: Sequence[Result], best: Result) -> Iterator[str]:
    """A sentence on each method that `auto` tried and passed over."""
    for result in (each for each in results if each is not best):
        verdict = result.verdict
        lower = f"it scores {verdict.score:+.3f}, against {best.verdict.score:+.3f}"
        yield f"{result.adapted.title} lost: {verdict.objection or lower}."


def coverage(stats: SourceStats) -> str:
    present, classes = int((stats.counts > 0).sum()), len(stats.counts)
    return f"{stats.images:,} images of {present:,} of the model's {classes:,} classes"


def markdown(request: Request, result: Result, weights: Classifier, notes: Sequence[str]) -> str:
    labelled = result.photos.labels is not None
    parts = [
        f"# {escape(result.adapted.title)} on {escape(request.target.path.resolve().name)}",
        *map(escape, summary(request, [result])),
        f"![The stream, and the model's confidence]({PLOT})",
        *(_errors if labelled else _changes)(result, result.photos.classes),
        "## The run",
        *map(escape, notes),
        _table(["What", "Value"], _facts(request, result, weights)),
    ]
    return "\n\n".join(parts) + "\n"


def comparison(request: Request, results: Sequence[Result], notes: Sequence[str]) -> str:
    """Several methods on the same images, in the same order."""
    labels, before = results[0].photos.labels, results[0].before

    def row(name: str, answers: Answers, verdict: str) -> list[str]:
        error = "no labels" if labels is None else _percent(answers.predictions != labels)
        changed = _percent(answers.predictions != before.predictions)
        sure, seconds = f"{answers.confidences.mean():.2f}", f"{answers.seconds:.1f}"
        return [name, error, changed, sure, seconds, verdict]

    rows = [row("Unadapted", before, "")]
    for name, result in zip(request.methods, results, strict=True):
        link = f"[{escape(result.adapted.title)}]({quote(short_name(name))}/{REPORT})"
        rows.append(row(link, result.after, escape(result.verdict.objection or "none")))
    headings = ["Method", "Error", "Changed", "Confidence", "Seconds", "Evidence against it"]
    parts = [
        f"# {len(results)} methods on {escape(request.target.path.resolve().name)}",
        table(headings, "lrrrrl", rows),
        "This is one order of the stream. A method that is picked by its error here will look "
        "better than it is.",
        *map(escape, [*summary(request, results)[len(results) :], *notes]),
        f"![The stream, and the models' confidence]({PLOT})",
    ]
    return "\n\n".join(parts) + "\n"


def _errors(result: Result, classes: Classes) -> list[str]:
    labels = result.photos.labels
    assert labels is not None
    before, after = result.before.predictions != labels, result.after.predictions != labels
    mended, spoilt = int((before & ~after).sum()), int((after & ~before).sum())
    chance = binomtest(mended, mended + spoilt).pvalue if mended + spoilt else 1.0
    change = np.abs(np.bincount(labels, after) - np.bincount(labels, before))
    present = sorted(np.unique(labels), key=lambda label: -change[label])
    members = {classes.names[label]: labels == label for label in present[:ROWS]}
    rows = [(n, m.sum(), _percent(before[m]), _percent(after[m])) for n, m in members.items()]
    return [
        f"Adapting mended {counted(mended, 'prediction')} and spoilt {spoilt:,} (sign test: "
        f"p = {chance:.2g}, for this one order of the stream).",
        "## Error by class" + (f": the {ROWS} that changed most" if len(present) > ROWS else ""),
        _table(["Class", "Images", "Before", "After"], rows),
    ]


def _changes(result: Result, classes: Classes) -> list[str]:
    pairs = list(zip(result.before.predictions, result.after.predictions, strict=True))
    changes = Counter((classes.names[a], classes.names[b]) for a, b in pairs if a != b)
    rows = [(*pair, count) for pair, count in changes.most_common(ROWS)]
    before, after = (len(set(side)) for side in zip(*pairs, strict=True))
    return [
        f"The predictions cover {before:,} classes before, and {after:,} after.",
        *(["## Commonest changes", _table(["Before", "After", "Images"], rows)] if rows else []),
    ]


def _facts(request: Request, result: Result, weights: Classifier) -> list[tuple[str, str]]:
    photos, adapted = result.photos, result.adapted
    source = photos.classifier.module.state_dict()
    moved = any(not value.equal(source[k]) for k, value in weights.module.state_dict().items())
    saved = "the weights at the end of the stream"
    if uses_batch_stats(adapted):
        saved += ", with BatchNorm statistics of your images"
    if not result.verdict.trusted:
        saved = f"the source's weights, since the evidence is against {adapted.title}"
    elif not moved:
        saved = f"the source's weights, since {adapted.title} leaves nothing that weights can hold"
    settings = adapted.settings.model_dump(mode="json")
    batches = -(-len(result.order) // result.batch_size)
    facts = {
        "Model": shown(request.model.model),
        "Settings": ", ".join(f"{key} = {v}" for key, v in settings.items()),
        "Stream": f"seed {adapted.seed}, batch size {result.batch_size}, batches: {batches:,}",
        WEIGHTS: saved,
        "Software": f"shiftlab {__version__}, on {adapted.device.type}",
    }
    if adapted.needs_stats:
        facts["Source statistics"] = f"{coverage(adapted.stats)}, from {adapted.stats.data}"
    if request.among:
        facts["Classes"] = f"only the {adapted.network.classes:,} in {request.among.name}"
    if request.resume:
        facts["Resumed"] = f"from {request.resume.resolve().name}"
    return list(facts.items())


def plot(path: Path, results: Sequence[Result]) -> None:
    result = results[0]
    order, labels = result.order, result.photos.labels
    seen, bins = np.arange(1, len(order) + 1), np.linspace(0, 1, 21).tolist()
    first = min(result.batch_size, len(order) // 4)  # a mean of very few images only jumps about
    sides = [("Before", result.before, style.GREY)] + [
        (f"With {style.literal(each.adapted.title)}", each.after, colour)
        for each, colour in zip(results, cycle(style.PALETTE[:-1]))
    ]
    with mpl.rc_context(style.RC):
        figure = Figure()
        running, spread = figure.subplots(1, 2)
        for name, answers, colour in sides:
            if labels is not None or answers is not result.before:
                reference = result.before.predictions if labels is None else labels
                share = 100 * (answers.predictions != reference)[order].cumsum() / seen
                running.plot(seen[first:], share[first:], color=colour)
            spread.hist(answers.confidences, bins, histtype="step", color=colour, label=name)
        measure = "Changed predictions" if labels is None else "Error"
        running.set(xlabel="Images seen", ylabel=f"{measure} so far (%)")
        running.set_ylim(0, max(5, 1.1 * running.get_ylim()[1]))
        running.locator_params("x", integer=True)
        spread.locator_params("y", integer=True)
        spread.set(xlabel="Confidence", ylabel="Images")
        figure.legend(loc="outside upper center", ncols=min(len(sides), 5))
        figure.savefig(path, format="png")


def _percent(which: np.ndarray) -> str:
    return f"{100 * which.mean():.1f} %"


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return table(headings, "l" * len(headings), ([escape(cell) for cell in row] for row in rows))
