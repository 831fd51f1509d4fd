"""The files of `shiftlab adapt`. They appear together, once all are written."""

import csv
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from shiftlab.files import atomic
from shiftlab.photos import report
from shiftlab.photos.methods import Choice
from shiftlab.photos.request import PLOT, PREDICTIONS, REPORT, STATE, WEIGHTS, Request
from shiftlab.photos.result import Result

COLUMNS = ("path", "label", "prediction", "confidence", "class_name", "source_prediction")
COLUMNS_OF_METHOD = ("method_prediction", "method_confidence")


def write(
    request: Request, choices: Sequence[Choice], results: Sequence[Result], notes: Sequence[str]
) -> None:
    finished = [(c, each, each.weights()) for c, each in zip(choices, results, strict=True)]
    request.check_out()  # again, since the run may have taken hours
    with ExitStack() as stack:

        def scratch(path: Path) -> Path:
            return stack.enter_context(atomic(path))

        def page(folder: Path, text: str, shown: Sequence[Result]) -> None:
            scratch(folder / REPORT).write_text(text, encoding="utf-8", errors="backslashreplace")
            report.plot(scratch(folder / PLOT), shown)

        for choice, result, weights in finished:
            folder = request.folder_of(choice.name)
            write_predictions(scratch(folder / PREDICTIONS), result)
            weights.save(scratch(folder / WEIGHTS))
            choice.save(scratch(folder / STATE), result.adapted, result.photos.classifier.module)
            page(folder, report.markdown(request, result, weights, notes), [result])
        if results[1:]:
            page(request.out, report.comparison(request, results, notes), results)


def write_predictions(path: Path, result: Result) -> None:
    photos, classes = result.photos, result.photos.classes
    identifiers = classes.spelt(photos.spelling)
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        table = csv.writer(file)
        table.writerow([*COLUMNS, *COLUMNS_OF_METHOD])
        for row, image in enumerate(photos.folder.listing.paths):
            said = result.kept.predictions[row]
            cells = (
                image,
                "" if photos.labels is None else identifiers[photos.labels[row]],
                identifiers[said],
                f"{result.kept.confidences[row]:.4f}",
                classes.names[said],
                identifiers[result.before.predictions[row]],
                identifiers[result.after.predictions[row]],
                f"{result.after.confidences[row]:.4f}",
            )
            table.writerow(map(_inert, cells))


def _inert(cell: str) -> str:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks text."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
