"""The pages of `shiftlab adapt`, in Markdown: one for each method, and one that compares them."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from urllib.parse import quote

import numpy as np
from scipy.special import bdtr as binomial_cdf  # scipy.stats takes a second longer to import

from shiftlab import __version__
from shiftlab.data.images import Indices
from shiftlab.engine.answers import Answers
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.weights.references import shown
from shiftlab.photos import summary
from shiftlab.photos.request import PLOT, REPORT, WEIGHTS, Request, short_name
from shiftlab.photos.result import Result, uses_batch_stats
from shiftlab.photos.source import coverage
from shiftlab.photos.summary import percent
from shiftlab.report.markup import escape, table
from shiftlab.report.words import counted

ROWS = 10  # of the table of classes or of changes


def of_method(request: Request, result: Result, final: Classifier, notes: Sequence[str]) -> str:
    """The page of one method, whose saved weights are `final`."""
    labels = result.photos.labels
    details = _changes(result) if labels is None else _errors(result, labels)
    return _page(
        f"# {escape(result.adapted.title)} on {_folder_name(request)}",
        *map(escape, summary.lines(request, [result])),
        f"![The stream, and the model's confidence]({PLOT})",
        *details,
        "## The run",
        *map(escape, notes),
        _text_table(["What", "Value"], _facts(request, result, final).items()),
    )


def comparison(request: Request, results: Sequence[Result], notes: Sequence[str]) -> str:
    """The page of several methods that met the same images in the same order."""
    labels = results[0].photos.labels
    before = results[0].before

    def row(name: str, answers: Answers, objection: str) -> list[str]:
        error = "no labels" if labels is None else percent(answers.predictions != labels)
        changed = percent(answers.predictions != before.predictions)
        confidence = f"{answers.confidences.mean():.2f}"
        return [name, error, changed, confidence, f"{answers.seconds:.1f}", objection]

    rows = [row("Unadapted", before, "")]
    for result in results:
        folder = quote(short_name(result.choice.name))
        link = f"[{escape(result.adapted.title)}]({folder}/{REPORT})"
        rows.append(row(link, result.after, escape(result.verdict.objection or "none")))
    headings = ["Method", "Error", "Changed", "Confidence", "Seconds", "Evidence against it"]
    return _page(
        f"# {len(results)} methods on {_folder_name(request)}",
        table(headings, "lrrrrl", rows),
        "This is one order of the stream. A method that is picked by its error here will look "
        "better than it is.",
        *map(escape, summary.warnings(results)),
        *map(escape, notes),
        f"![The stream, and the models' confidence]({PLOT})",
    )


def sign_test(wins: int, losses: int) -> float:
    """The two-sided p-value of these counts, if a win is as likely as a loss."""
    if wins == losses:
        return 1.0
    return min(1.0, 2 * float(binomial_cdf(min(wins, losses), wins + losses, 0.5)))


def _errors(result: Result, labels: Indices) -> list[str]:
    """The paragraphs for labelled images: what was mended and spoilt, and in which classes."""
    wrong_before = result.before.predictions != labels
    wrong_after = result.after.predictions != labels
    mended = int((wrong_before & ~wrong_after).sum())
    spoilt = int((wrong_after & ~wrong_before).sum())
    change = np.abs(np.bincount(labels, wrong_after) - np.bincount(labels, wrong_before))
    by_change = sorted(np.unique(labels), key=lambda label: -change[label])
    rows = []
    for label in by_change[:ROWS]:
        members = labels == label
        before = percent(wrong_before[members])
        after = percent(wrong_after[members])
        rows.append([result.photos.classes.names[label], members.sum(), before, after])
    heading = "## Error by class"
    if len(by_change) > ROWS:
        heading += f": the {ROWS} that changed most"
    return [
        f"Adapting mended {counted(mended, 'prediction')} and spoilt {spoilt:,} (sign test: "
        f"p = {sign_test(mended, spoilt):.2g}, for this one order of the stream).",
        heading,
        _text_table(["Class", "Images", "Before", "After"], rows),
    ]


def _changes(result: Result) -> list[str]:
    """The paragraphs for images without labels: which predictions changed."""
    names = result.photos.classes.names
    before = result.before.predictions
    after = result.after.predictions
    paragraphs = [
        f"The predictions cover {len(set(before)):,} classes before, and {len(set(after)):,} after."
    ]
    changes = Counter((old, new) for old, new in zip(before, after, strict=True) if old != new)
    if changes:
        rows = [[names[old], names[new], count] for (old, new), count in changes.most_common(ROWS)]
        paragraphs += ["## Commonest changes", _text_table(["Before", "After", "Images"], rows)]
    return paragraphs


def _facts(request: Request, result: Result, final: Classifier) -> dict[str, str]:
    adapted = result.adapted
    settings = adapted.settings.model_dump(mode="json")
    batches = math.ceil(len(result.order) / result.batch_size)
    facts = {
        "Model": shown(request.model.model),
        "Settings": ", ".join(f"{name} = {value}" for name, value in settings.items()),
        "Stream": f"seed {adapted.seed}, batch size {result.batch_size}, batches: {batches:,}",
        WEIGHTS: _what_was_saved(result, final),
        "Software": f"shiftlab {__version__}, on {adapted.device.type}",
    }
    if adapted.needs_stats:
        facts["Source statistics"] = f"{coverage(adapted.stats)}, from {adapted.stats.data}"
    if request.among:
        facts["Classes"] = f"only the {adapted.network.classes:,} in {request.among.name}"
    if request.resume:
        facts["Resumed"] = f"from {request.resume.resolve().name}"
    return facts


def _what_was_saved(result: Result, final: Classifier) -> str:
    title = result.adapted.title
    if not result.verdict.trusted:
        return f"the source's weights, since the evidence is against {title}"
    source = result.photos.classifier.module.state_dict()
    if all(value.equal(source[name]) for name, value in final.module.state_dict().items()):
        return f"the source's weights, since {title} leaves nothing that weights can hold"
    if uses_batch_stats(result.adapted):
        return "the weights at the end of the stream, with BatchNorm statistics of your images"
    return "the weights at the end of the stream"


def _folder_name(request: Request) -> str:
    return escape(request.target.path.resolve().name)


def _page(*paragraphs: str) -> str:
    return "\n\n".join(paragraphs) + "\n"


def _text_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table whose cells are shown as they are written, and aligned left."""
    escaped = [list(map(escape, row)) for row in rows]
    return table(headings, "l" * len(headings), escaped)
