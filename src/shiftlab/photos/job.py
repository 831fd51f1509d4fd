"""The two jobs. Each checks what is cheap first, and imports torch only after that."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from shiftlab.data.folders.labels import read_names
from shiftlab.errors import ShiftlabError
from shiftlab.photos.request import REPORT, Folder, Request, Subject, check_new


def adapt(request: Request) -> str:
    """Adapt to the target folder, write the outputs, and return a summary."""
    request.check_out()
    listing = request.target.scan()
    subset = read_names(request.among) if request.among else None

    from shiftlab.methods import METHODS
    from shiftlab.methods.core.stats import SourceStats
    from shiftlab.photos import outcome, outputs, report
    from shiftlab.photos.album import Album
    from shiftlab.photos.entrants import entrants
    from shiftlab.schema import fold

    chosen = entrants(request)
    request = replace(request, methods=[each.name for each in chosen])
    request.check_out()
    readers = [each for each in chosen if each.method.needs_stats]
    if readers and not (request.source or request.stats):
        raise ShiftlabError(
            f"{readers[0].method.title} needs source statistics. Give --source with a folder of "
            "training images, or --stats with a file from `shiftlab stats`. "
            "Tent and T3A need neither."
        )
    moments = SourceStats.load(request.stats) if readers and request.stats else None
    source = request.source if readers else None
    source_listing = source.scan_source() if source else None

    classifier, classes = outcome.open_subject(request.subject)
    resize = request.subject.resize
    among = None if subset is None else classes.subset(subset, request.among)
    album = Album(request.target.path, listing, classifier, classes, resize)
    if among and album.labels is not None and (outside := set(album.labels.tolist()) - set(among)):
        name = classes.spelt(album.spelling)[min(outside)]
        raise ShiftlabError(f"{request.among} lacks '{name}', which some images have. Add it.")
    if source and source_listing:
        # Fisher information costs backward passes, and of our methods only EATA reads it.
        fisher = any(fold(each.name) not in METHODS.keys() - {"eata"} for each in readers)
        training = Album(source.path, source_listing, classifier, classes, resize)
        moments = outcome.measure(training, request.subject, fisher, [e.method for e in readers])

    models = [each.make(classifier.module, moments, request.seed, among) for each in chosen]
    outcomes = outcome.stream(models, album, request.batch_size, request.seed, among)
    outputs.write(request, chosen, outcomes)
    return "\n".join([*report.summary(outcomes), f"See {request.out / REPORT}"])


def stats(subject: Subject, folder: Folder, out: Path, methods: Sequence[str] = ()) -> str:
    """Write the moment file of a labelled folder, and return a summary."""
    check_new([out])
    listing = folder.scan_source()

    from shiftlab.photos import outcome
    from shiftlab.photos.album import Album
    from shiftlab.photos.entrants import find

    readers = list(map(find, methods))
    classifier, classes = outcome.open_subject(subject)
    album = Album(folder.path, listing, classifier, classes, subject.resize)
    moments = outcome.measure(album, subject, True, readers)
    check_new([out])
    moments.save(out)
    return (
        f"Wrote {out}, from {moments.images:,} images of {int((moments.counts > 0).sum()):,} of "
        f"the model's {len(moments.counts):,} classes."
        + f"\nWarning: {album.dark}"
        * bool(album.dark)
    )
