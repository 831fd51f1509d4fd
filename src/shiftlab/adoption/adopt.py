"""`shiftlab adopt`: probes where the earlier code is at hand, and else a sample of the work."""

from collections.abc import Iterator
from pathlib import Path

from shiftlab.adoption import replaying
from shiftlab.adoption.outdated import Finding, names_of_work
from shiftlab.adoption.probing import Probing
from shiftlab.report.words import counted, listing
from shiftlab.stages import compute, download
from shiftlab.study import outputs, released
from shiftlab.study.study import Study
from shiftlab.study.tasks import Tasks

MOST_LINES = 8  # named in one file


def adopt(study: Study, sample: int = 1, python: Path | None = None) -> Iterator[Finding | str]:
    """What was found of each kind of work, and sentences on what else was done."""
    outputs.restore(study.layout, study.store)
    probing = Probing(study)
    refused = set()
    for finding in probing.run(python):
        yield finding
        if finding.refused:
            refused.add(finding.work)
    if probing.for_users:
        yield f"For other studies, the ledger also adopts {listing(probing.for_users)}."
    yield from _unrun(probing.unrun_lines)

    earlier = released.unconverted(study)
    unread = _outdated_images(study)
    if not (earlier or unread or _has_predecessor(study, probing)):
        return
    download.write_outputs(study)
    if unread:
        yield f"{counted(unread, 'set')} of images were read again, with today's code."
    released.convert_weights(Tasks(study))
    yield from replaying.weights(study)
    tasks = Tasks(study)
    ready = [model for model in study.used_models() if study.store.knows(tasks.training(model).key)]
    compute.complete(tasks, map(tasks.scoring, ready), "clean errors")
    measurings = [task for task in tasks.measurings() if task.key.name in ready]
    compute.complete(tasks, measurings, "moment files")
    if earlier or released.results_files(study):
        before = _stored_runs(study)
        released.convert_runs(tasks)
        if converted := _stored_runs(study) - before:
            yield f"{counted(converted, 'run')} of an earlier release were filed in today's form."
    yield from replaying.runs(tasks, sample, refused)


def _stored_runs(study: Study) -> int:
    return len({entry.path.name for entry in study.store.entries("run")})


def _outdated_images(study: Study) -> int:
    """How many sets of images only other code has read. Those made from them follow."""
    store = study.store
    keys = (part.key for part in Tasks(study).parts())
    return sum(bool(store.by_any_maker(key)) for key in keys if not store.find(key))


def _has_predecessor(study: Study, probing: Probing) -> bool:
    """Whether some of the work that no probe has settled is still wanted."""
    names = names_of_work(study)
    return any(each.key.name in names for each in probing.unprobed)


def _unrun(lines: dict[Path, list[int]]) -> Iterator[str]:
    if lines:
        yield "No probe ran these changed lines, so read them with care:"
    for file, numbers in lines.items():
        more = f" and {len(numbers) - MOST_LINES} more" if len(numbers) > MOST_LINES else ""
        yield f"- {file}: {', '.join(map(str, numbers[:MOST_LINES]))}{more}"
