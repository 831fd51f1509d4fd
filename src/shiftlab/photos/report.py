"""A page and a plot that say what adapting did."""

from collections import Counter
from collections.abc import Iterable, Sequence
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
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.weights.references import shown
from shiftlab.photos.outcome import Outcome
from shiftlab.photos.request import PLOT, PREDICTIONS, REPORT, WEIGHTS, Request, short_name
from shiftlab.photos.signs import warnings
from shiftlab.report import style
from shiftlab.report.markup import escape, table

ROWS = 10  # of the table of classes or of changes


def headline(outcome: Outcome) -> str:
    before, after = outcome.before.predictions, outcome.after.predictions
    title, labels = outcome.adapted.title, outcome.album.labels
    if labels is None:
        changed = before != after
        return f"{title} changed {changed.sum():,} of {len(after):,} predictions."
    return (
        f"Error on {len(after):,} images: {_percent(before != labels)} before, "
        f"{_percent(after != labels)} with {title}."
    )


def summary(outcomes: Sequence[Outcome]) -> list[str]:
    """The lines that the command prints."""
    notes = dict.fromkeys(note for outcome in outcomes for note in warnings(outcome))
    return [*map(headline, outcomes), *(f"Warning: {note}" for note in notes)]


def markdown(request: Request, outcome: Outcome, weights: Classifier) -> str:
    labelled = outcome.album.labels is not None
    parts = [
        f"# {escape(outcome.adapted.title)} on {escape(request.target.path.resolve().name)}",
        *map(escape, summary([outcome])),
        f"![The stream, and the model's confidence]({PLOT})",
        *(_errors if labelled else _changes)(outcome, outcome.album.classes),
        "## The run",
        _table(["What", "Value"], _facts(request, outcome, weights)),
    ]
    return "\n\n".join(parts) + "\n"


def comparison(request: Request, outcomes: Sequence[Outcome]) -> str:
    """Several methods on the same images, in the same order."""
    labels, before = outcomes[0].album.labels, outcomes[0].before

    def line(name: str, answers: Answers, notes: int) -> list[str]:
        scored = [] if labels is None else [_percent(answers.predictions != labels)]
        changed = _percent(answers.predictions != before.predictions)
        return [
            name,
            *scored,
            changed,
            f"{answers.confidences.mean():.2f}",
            f"{answers.seconds:.1f}",
            str(notes),
        ]

    rows = [line("Unadapted", before, 0)]
    for name, outcome in zip(request.methods, outcomes, strict=True):
        link = f"[{escape(outcome.adapted.title)}]({quote(short_name(name))}/{REPORT})"
        rows.append(line(link, outcome.after, len(warnings(outcome))))
    headings = [
        "Method",
        *["Error"] * (labels is not None),
        "Changed",
        "Confidence",
        "Seconds",
        "Warnings",
    ]
    parts = [
        f"# {len(outcomes)} methods on {escape(request.target.path.resolve().name)}",
        table(headings, "l" + "r" * len(headings[1:]), rows),
        "Without labels, neither confidence nor agreement tells which method is best."
        if labels is None
        else "This is one order of the stream. The lowest error looks better than it is, since it "
        "was picked on these labels.",
        *map(escape, summary(outcomes)[len(outcomes) :]),
        f"![The stream, and the models' confidence]({PLOT})",
    ]
    return "\n\n".join(parts) + "\n"


def _errors(outcome: Outcome, classes: Classes) -> list[str]:
    labels = outcome.album.labels
    assert labels is not None
    before, after = outcome.before.predictions != labels, outcome.after.predictions != labels
    mended, spoilt = int((before & ~after).sum()), int((after & ~before).sum())
    chance = binomtest(mended, mended + spoilt).pvalue if mended + spoilt else 1.0
    change = np.abs(np.bincount(labels, after) - np.bincount(labels, before))
    present = sorted(np.unique(labels), key=lambda label: -change[label])
    members = {classes.names[label]: labels == label for label in present[:ROWS]}
    rows = [(n, m.sum(), _percent(before[m]), _percent(after[m])) for n, m in members.items()]
    return [
        f"Adapting mended {mended:,} predictions and spoilt {spoilt:,} (sign test: "
        f"p = {chance:.2g}, for this one order of the stream).",
        "## Error by class" + (f": the {ROWS} that changed most" if len(present) > ROWS else ""),
        _table(["Class", "Images", "Before", "After"], rows),
    ]


def _changes(outcome: Outcome, classes: Classes) -> list[str]:
    pairs = list(zip(outcome.before.predictions, outcome.after.predictions, strict=True))
    changes = Counter((classes.names[a], classes.names[b]) for a, b in pairs if a != b)
    rows = [(*pair, count) for pair, count in changes.most_common(ROWS)]
    before, after = (len(set(side)) for side in zip(*pairs, strict=True))
    return [
        f"The predictions cover {before:,} classes before, and {after:,} after. Without labels, "
        "neither a change nor a rise in confidence shows that they are better.",
        *(["## Commonest changes", _table(["Before", "After", "Images"], rows)] if rows else []),
    ]


def _facts(request: Request, outcome: Outcome, weights: Classifier) -> list[tuple[str, str]]:
    album, adapted, card = outcome.album, outcome.adapted, weights.card
    source = album.classifier.module.state_dict()
    moved = any(not value.equal(source[k]) for k, value in weights.module.state_dict().items())
    saved = "the weights at the end of the stream"
    if outcome.uses_batch_stats:
        saved += ", with BatchNorm statistics of your images"
    batches = -(-len(album) // outcome.batch_size)
    facts = {
        "Model": f"{shown(request.subject.model)}, with mean {card['mean']} and std {card['std']}",
        "Settings": ", ".join(f"{key} = {v}" for key, v in card["adapted"]["settings"].items()),
        "Stream": f"seed {adapted.seed}, batch size {outcome.batch_size}, batches: {batches:,}",
        "Geometry": f"{album.as_is.sum():,} images as they are; {(~album.as_is).sum():,} with the "
        f"short side taken to {album.resize} and a centre crop of {album.crop}",
        PREDICTIONS: f"classes are given as {album.spelling}",
        WEIGHTS: saved if moved else f"the source's weights: {adapted.title} changed none",
        "Software": f"shiftlab {__version__}, on {adapted.device.type}",
    }
    if adapted.needs_stats:
        counts = adapted.stats.counts
        facts["Source statistics"] = (
            f"{adapted.stats.images:,} images of {int((counts > 0).sum()):,} of the model's "
            f"{len(counts):,} classes" + f", from {adapted.stats.data}" * bool(adapted.stats.data)
        )
    if album.classifier.grey:
        facts["Input"] = "grey; --mean and --std set its normalisation"
    if request.among:
        facts["Classes"] = f"only the {adapted.network.classes:,} in {request.among.name}"
    if request.resume:
        facts["Resumed"] = f"from {request.resume.resolve().name}"
    if album.skipped:
        facts["Other files"] = album.left_out()
    return list(facts.items())


def plot(path: Path, outcomes: Sequence[Outcome]) -> None:
    outcome = outcomes[0]
    order, labels = outcome.order, outcome.album.labels
    seen, bins = np.arange(1, len(order) + 1), np.linspace(0, 1, 21).tolist()
    first = min(outcome.batch_size, len(order) // 4)  # a mean of very few images only jumps about
    sides = [("Before", outcome.before, style.GREY)] + [
        (f"With {style.literal(each.adapted.title)}", each.after, colour)
        for each, colour in zip(outcomes, cycle(style.PALETTE[:-1]))
    ]
    with mpl.rc_context(style.RC):
        figure = Figure()
        running, spread = figure.subplots(1, 2)
        for name, answers, colour in sides:
            if labels is not None or answers is not outcome.before:
                reference = outcome.before.predictions if labels is None else labels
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
