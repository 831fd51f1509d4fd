"""The files of `shiftlab adapt`. They appear together, once all are written."""

import csv
from contextlib import ExitStack
from pathlib import Path

from shiftlab.cli.folder import report
from shiftlab.cli.folder.classes import Classes
from shiftlab.cli.folder.outcome import Outcome
from shiftlab.cli.folder.request import OUTPUTS, PLOT, PREDICTIONS, REPORT, WEIGHTS, Request
from shiftlab.files import atomic
from shiftlab.models.weights.checkpoint import Classifier

COLUMNS = ("path", "label", "prediction", "confidence", "class_name", "source_prediction")


def write(request: Request, outcome: Outcome, classes: Classes, weights: Classifier) -> None:
    request.check_out()  # again, since the run may have taken hours
    with ExitStack() as stack:
        scratch = {name: stack.enter_context(atomic(request.out / name)) for name in OUTPUTS}
        write_predictions(scratch[PREDICTIONS], outcome, classes)
        weights.save(scratch[WEIGHTS])
        report.plot(scratch[PLOT], outcome)
        text = report.markdown(request, outcome, classes, weights)
        scratch[REPORT].write_text(text, encoding="utf-8", errors="backslashreplace")


def write_predictions(path: Path, outcome: Outcome, classes: Classes) -> None:
    album, identifiers = outcome.album, classes.spellings[outcome.album.spelling]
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
