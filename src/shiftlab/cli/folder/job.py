"""The two jobs. Each checks what is cheap first, and imports torch only after that."""

from pathlib import Path

from shiftlab.cli.folder.request import REPORT, Folder, Request, Subject, check_new
from shiftlab.errors import ShiftlabError


def adapt(request: Request) -> str:
    """Adapt to the target folder, write the outputs, and return a summary."""
    request.check_out()
    listing = request.target.scan()

    from shiftlab.cli.folder import outcome, outputs, report
    from shiftlab.cli.folder.album import Album
    from shiftlab.methods import METHODS
    from shiftlab.methods.core.stats import SourceStats
    from shiftlab.schema import fold

    method = outcome.find_method(request.method, request.settings)
    if method.needs_stats and not (request.source or request.stats):
        raise ShiftlabError(
            f"{method.title} needs source statistics. Give --source with a folder of training "
            "images, or --stats with a file from `shiftlab stats`. Tent and T3A need neither."
        )
    moments = SourceStats.load(request.stats) if method.needs_stats and request.stats else None
    source = request.source if method.needs_stats else None
    source_listing = source.scan_source() if source else None

    classifier, classes = outcome.open_subject(request.subject)
    resize = request.subject.resize
    album = Album(request.target.path, listing, classifier, classes, resize)
    if source and source_listing:
        # Fisher information costs backward passes, and of our methods only EATA reads it.
        fisher = fold(request.method) not in METHODS.keys() - {"eata"}
        training = Album(source.path, source_listing, classifier, classes, resize)
        moments = outcome.measure(training, request.subject, fisher=fisher)

    adapted = method(classifier.module, stats=moments, seed=request.seed, **request.settings)
    result = outcome.stream(adapted, album, request.batch_size, request.seed)
    outputs.write(request, result, classes, outcome.adapted_classifier(result))
    return f"{report.headline(result)}\nSee {request.out / REPORT}"


def stats(subject: Subject, folder: Folder, out: Path) -> str:
    """Write the moment file of a labelled folder, and return a summary."""
    check_new([out])
    listing = folder.scan_source()

    from shiftlab.cli.folder import outcome
    from shiftlab.cli.folder.album import Album

    classifier, classes = outcome.open_subject(subject)
    album = Album(folder.path, listing, classifier, classes, subject.resize)
    moments = outcome.measure(album, subject, fisher=True)
    check_new([out])
    moments.save(out)
    return (
        f"Wrote {out}, from {moments.images:,} images of {int((moments.counts > 0).sum()):,} of "
        f"the model's {len(moments.counts):,} classes."
    )
