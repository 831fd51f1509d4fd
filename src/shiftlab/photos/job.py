"""`shiftlab adapt`, once the command line has checked all that needs no torch."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from shiftlab.data.folders.labels import read_names
from shiftlab.data.folders.listing import Listing
from shiftlab.engine import passes
from shiftlab.errors import ShiftlabError
from shiftlab.methods import AUTO
from shiftlab.methods.auto import candidates
from shiftlab.methods.core.batchnorm import batch_norms
from shiftlab.methods.core.moments import SourceStats
from shiftlab.photos import outputs, source, summary
from shiftlab.photos.inputs import Photos, open_photos
from shiftlab.photos.methods import Choice, choose
from shiftlab.photos.model import open_classifier
from shiftlab.photos.request import REPORT, Request
from shiftlab.photos.result import Contender, predict, stream_order
from shiftlab.schema import fold
from shiftlab.workers.allocator import keep_all_freed_memory

TRIAL_IMAGES = 2  # on which `auto` sees whether a candidate can run at all


class _Shortlist(NamedTuple):
    contenders: list[Contender]
    refusals: list[str]  # why each other candidate cannot run


def adapt(request: Request, listing: Listing) -> str:
    """Adapt to the listed images of the target folder, write the outputs, and return a summary."""
    keep_all_freed_memory()
    choices = choose(request)
    auto = not request.resume and all(fold(name) == AUTO for name in request.methods)
    request = replace(request, methods=[AUTO] if auto else [choice.name for choice in choices])
    request.check_out()
    _require_stats(request, choices)
    stats = SourceStats.load(request.stats) if request.stats else None

    classifier = open_classifier(request.model)
    photos = open_photos(request.target.path, listing, classifier, request.model.resize)
    among = _read_among(request.among, photos) if request.among else None
    notes = [photos.assumptions]
    if stats:
        stats.check(classifier.module)
    if request.source:
        source_listing = request.source.scan_labelled()
        training = open_photos(
            request.source.path, source_listing, classifier, request.model.resize
        )
        notes += source.check_model(training)
        stats = _stats_for(choices, training, request)

    def make(choice: Choice) -> Contender:
        return Contender(choice, choice.make(classifier.module, stats, request.seed, among))

    if auto:
        choices = _auto_candidates(choices, request, photos, has_stats=stats is not None)
        shortlist = _shortlist(choices, make, request, photos)
        tried = predict(request, photos, shortlist.contenders, among)
        best = max(tried, key=lambda result: result.verdict)
        notes += [*summary.ranking(tried, best), *shortlist.refusals]
        results = [best]
    else:
        results = predict(request, photos, [make(choice) for choice in choices], among)
    outputs.write(request, results, notes)
    return "\n".join([*notes, *summary.lines(request, results), f"See {request.out / REPORT}"])


def _require_stats(request: Request, choices: Sequence[Choice]) -> None:
    if request.source or request.stats:
        return
    for choice in choices:
        if choice.method.needs_stats:
            raise ShiftlabError(
                f"{choice.method.title} needs source statistics. Give --source with a folder of "
                "training images, or --stats with a file from `shiftlab stats`. Tent and T3A need "
                "neither."
            )


def _read_among(file: Path, photos: Photos) -> tuple[int, ...]:
    """The numbers of the classes in the file of --among, which must include every label."""
    among = photos.classes.subset(read_names(file), file)
    if photos.labels is not None and (outside := set(photos.labels.tolist()) - set(among)):
        name = photos.classes.names_in(photos.spelling)[min(outside)]
        raise ShiftlabError(f"{file} lacks '{name}', which some images have. Add it.")
    return among


def _stats_for(choices: Sequence[Choice], training: Photos, request: Request) -> SourceStats | None:
    """As much of the source statistics as these methods read."""
    readers = [choice for choice in choices if choice.method.needs_stats]
    if not readers:
        return None
    methods = [choice.method for choice in readers]
    with_fisher = any(choice.may_read_fisher for choice in readers)
    return source.measure(training, request.model, methods, with_fisher)


def _auto_candidates(
    choices: Sequence[Choice], request: Request, photos: Photos, has_stats: bool
) -> list[Choice]:
    """The choices that are worth trying, given which statistics can be had."""
    has_batches = min(request.batch_size, len(photos.folder)) > 1
    has_batch_stats = has_batches and bool(batch_norms(photos.classifier.module))
    names = candidates(has_batch_stats, has_stats)
    return [choice for choice in choices if choice.name in names]


def _shortlist(
    choices: Sequence[Choice], make: Callable[[Choice], Contender], request: Request, photos: Photos
) -> _Shortlist:
    """Keep the candidates that take the first images of the stream, and reset them."""
    trial = stream_order(request, photos)[: min(request.batch_size, TRIAL_IMAGES)]
    contenders = []
    refusals = []
    for choice in choices:
        try:
            contender = make(choice)
            passes.stream(
                [contender.adapted], photos.classifier, photos.images, [trial], choice.name
            )
        except ShiftlabError as refusal:
            refusals.append(f"{choice.method.title} was not tried: {refusal}")
        else:
            contender.adapted.reset()
            contenders.append(contender)
    if not contenders:
        raise ShiftlabError("\n".join(["No candidate suits. Name a --method.", *refusals]))
    return _Shortlist(contenders, refusals)
