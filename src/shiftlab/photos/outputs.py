"""The files of `shiftlab adapt`. They appear together, once all are written."""

import csv
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from shiftlab.files import atomic
from shiftlab.photos import plot, report
from shiftlab.photos.request import PLOT, PREDICTIONS, REPORT, STATE, WEIGHTS, Request
from shiftlab.photos.result import Result


def write(request: Request, results: Sequence[Result], notes: Sequence[str]) -> None:
    """Write each method's files, and for several methods a page that compares them."""
    classifiers = [result.final_classifier() for result in results]
    request.check_out()  # again, since the run may have taken hours
    with ExitStack() as stack:

        def scratch(path: Path) -> Path:
            return stack.enter_context(atomic(path))

        def write_page(folder: Path, text: str, plotted: Sequence[Result]) -> None:
            scratch(folder / REPORT).write_text(text, encoding="utf-8", errors="backslashreplace")
            plot.draw(scratch(folder / PLOT), plotted)

        for result, classifier in zip(results, classifiers, strict=True):
            folder = request.folder_of(result.choice.name)
            _write_predictions(scratch(folder / PREDICTIONS), result)
            classifier.save(scratch(folder / WEIGHTS))
            source = result.photos.classifier.module
            result.choice.save_state(scratch(folder / STATE), result.adapted, source)
            write_page(folder, report.of_method(request, result, classifier, notes), [result])
        if len(results) > 1:
            write_page(request.out, report.comparison(request, results, notes), results)


def _write_predictions(path: Path, result: Result) -> None:
    photos = result.photos
    names = photos.classes.names_in(photos.spelling)  # each class as the labels name it
    paths = photos.folder.listing.paths
    labels = [""] * len(paths)
    if photos.labels is not None:
        labels = [names[number] for number in photos.labels]
    columns = {
        "path": paths,
        "label": labels,
        "prediction": [names[number] for number in result.kept.predictions],
        "confidence": [f"{confidence:.4f}" for confidence in result.kept.confidences],
        "class_name": [photos.classes.names[number] for number in result.kept.predictions],
        "source_prediction": [names[number] for number in result.before.predictions],
        "method_prediction": [names[number] for number in result.after.predictions],
        "method_confidence": [f"{confidence:.4f}" for confidence in result.after.confidences],
    }
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        for row in zip(*columns.values(), strict=True):
            writer.writerow(_as_text(cell) for cell in row)


def _as_text(cell: str) -> str:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks text."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
