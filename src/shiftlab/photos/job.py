"""The two jobs, once the command line has checked all that needs no torch."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from shiftlab.data.folders.labels import read_names
from shiftlab.data.folders.listing import Listing
from shiftlab.engine import passes
from shiftlab.errors import ShiftlabError
from shiftlab.methods import AUTO, METHODS, lookup
from shiftlab.methods.auto import candidates
from shiftlab.methods.core.batchnorm import batch_norms
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.stats import SourceStats
from shiftlab.models.weights.references import shown
from shiftlab.photos import methods, outputs, report, result
from shiftlab.photos.inputs import Photos, open_classifier, open_photos
from shiftlab.photos.methods import Choice
from shiftlab.photos.request import REPORT, Folder, ModelOptions, Request, check_new
from shiftlab.report import words
from shiftlab.schema import fold
from shiftlab.study import clean_error

FISHER_IMAGES = 2000
CHECKSUMS = 20_000  # source files that a moment file can recognise


def adapt(request: Request, listing: Listing) -> str:
    """Adapt to the listed images of the target folder, write the outputs, and return a summary."""
    choices = methods.choose(request)
    auto = not request.resume and set(map(fold, request.methods)) <= {AUTO}
    request = replace(request, methods=[AUTO] if auto else [each.name for each in choices])
    request.check_out()
    readers = [each.method for each in choices if each.method.needs_stats]
    if readers and not (request.source or request.stats):
        raise ShiftlabError(
            f"{readers[0].title} needs source statistics. Give --source with a folder of training "
            "images, or --stats with a file from `shiftlab stats`. Tent and T3A need neither."
        )
    moments = SourceStats.load(request.stats) if request.stats else None
    classifier, resize = open_classifier(request.model), request.model.resize
    photos = open_photos(request.target.path, listing, classifier, resize)
    among = _among(request.among, photos) if request.among else None
    notes = [photos.assumed]
    if moments:
        moments.check(classifier.module)
    if source := request.source:
        training = open_photos(source.path, source.scan_labelled(), classifier, resize)
        notes += [_clean_error(training), *(f"Warning: {note}" for note in training.warnings)]
    if source and readers:
        # Fisher information costs backward passes, and of our methods only EATA reads it.
        fisher = any(m is lookup("eata") or m not in map(lookup, METHODS) for m in readers)
        moments = _measure(training, request.model, fisher, readers)

    def make(choice: Choice) -> Method:
        return choice.make(classifier.module, moments, request.seed, among)

    refusals: list[str] = []
    if auto:
        in_batches = min(request.batch_size, len(photos.folder)) > 1
        wanted = candidates(in_batches and bool(batch_norms(classifier.module)), bool(moments))
        choices = [choice for choice in choices if choice.name in wanted]
        choices, refusals = _suitable(choices, make, photos, request.batch_size)
    results = result.run(request, photos, list(map(make, choices)), among)
    if auto:
        best = max(range(len(results)), key=lambda number: results[number].verdict)
        tried = words.listing(each.adapted.title for each in results)
        notes.append(f"Tried {tried}. Without labels, {results[best].adapted.title} ranks first.")
        notes += [*report.candidates(results, results[best]), *refusals]
        choices, results = [choices[best]], [results[best]]
    outputs.write(request, choices, results, notes)
    return "\n".join([*notes, *report.summary(request, results), f"See {request.out / REPORT}"])


def stats(
    model: ModelOptions, folder: Folder, listing: Listing, out: Path, names: Sequence[str]
) -> str:
    """Write the moment file of a labelled folder, and return a summary."""
    readers = list(map(methods.find, names))
    photos = open_photos(folder.path, listing, open_classifier(model), model.resize)
    notes = [photos.assumed, _clean_error(photos)]
    moments = _measure(photos, model, True, readers)
    check_new([out])  # again, since this may have taken hours
    moments.save(out)
    notes += [f"Warning: {note}" for note in photos.warnings]
    return "\n".join([*notes, f"Wrote {out}, from {report.coverage(moments)}."])


def _suitable(
    choices: list[Choice], make: Callable[[Choice], Method], photos: Photos, batch_size: int
) -> tuple[list[Choice], list[str]]:
    """The candidates that take a first small batch, and why each other does not."""
    first = np.arange(min(batch_size, len(photos.folder), 2))
    suitable = []
    refusals = []
    for choice in choices:
        try:
            passes.stream([make(choice)], photos.classifier, photos.images, [first], choice.name)
            suitable.append(choice)
        except ShiftlabError as refusal:
            refusals.append(f"{choice.method.title} was not tried: {refusal}")
    if not suitable:
        raise ShiftlabError("\n".join(["No candidate suits. Name a --method.", *refusals]))
    return suitable, refusals


def _among(file: Path, photos: Photos) -> tuple[int, ...]:
    among = photos.classes.subset(read_names(file), file)
    if photos.labels is not None and (outside := set(photos.labels.tolist()) - set(among)):
        name = photos.classes.spelt(photos.spelling)[min(outside)]
        raise ShiftlabError(f"{file} lacks '{name}', which some images have. Add it.")
    return among


def _clean_error(source: Photos) -> str:
    error, images = clean_error.check(source.classifier, source.images, source.folder.path)
    return f"Error on {images} source images: {error:.1f} %."


def _measure(
    photos: Photos, model: ModelOptions, fisher: bool, readers: Sequence[type[Method]]
) -> SourceStats:
    layers = [layer for method in readers for layer in method.inner_layers]
    names = shown(model.model), photos.folder.path.resolve().name
    fisher_images = FISHER_IMAGES if fisher else 0
    moments = passes.measure(photos.classifier, photos.images, fisher_images, *names, layers)
    return replace(moments, marks=torch.from_numpy(photos.checksums[:CHECKSUMS]))
