"""The files of `shiftlab adapt`. They appear together, once all are written."""

import csv
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from shiftlab.files import atomic
from shiftlab.photos import report
from shiftlab.photos.entrants import Entrant
from shiftlab.photos.outcome import Outcome, adapted_classifiers
from shiftlab.photos.request import PLOT, PREDICTIONS, REPORT, STATE, WEIGHTS, Request

COLUMNS = ("path", "label", "prediction", "confidence", "class_name", "source_prediction")


def write(request: Request, entrants: Sequence[Entrant], outcomes: Sequence[Outcome]) -> None:
    finished = zip(entrants, outcomes, adapted_classifiers(outcomes), strict=True)
    request.check_out()  # again, since the run may have taken hours
    with ExitStack() as stack:

        def scratch(path: Path) -> Path:
            return stack.enter_context(atomic(path))

        def page(folder: Path, text: str, shown: Sequence[Outcome]) -> None:
            scratch(folder / REPORT).write_text(text, encoding="utf-8", errors="backslashreplace")
            report.plot(scratch(folder / PLOT), shown)

        for entrant, outcome, weights in finished:
            folder = request.folder_of(entrant.name)
            write_predictions(scratch(folder / PREDICTIONS), outcome)
            weights.save(scratch(folder / WEIGHTS))
            entrant.save(scratch(folder / STATE), outcome.adapted, outcome.album.classifier.module)
            page(folder, report.markdown(request, outcome, weights), [outcome])
        if outcomes[1:]:
            page(request.out, report.comparison(request, outcomes), outcomes)


def write_predictions(path: Path, outcome: Outcome) -> None:
    album, classes = outcome.album, outcome.album.classes
    identifiers = classes.spelt(album.spelling)
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        table = csv.writer(file)
        table.writerow(COLUMNS)
        for row, image in enumerate(album.paths):
            said = outcome.after.predictions[row]
            cells = (
                image,
                "" if album.labels is None else identifiers[album.labels[row]],
                identifiers[said],
                f"{outcome.after.confidences[row]:.4f}",
                classes.names[said],
                identifiers[outcome.before.predictions[row]],
            )
            table.writerow(map(_inert, cells))


def _inert(cell: str) -> str:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks text."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
