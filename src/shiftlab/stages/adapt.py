"""One method's share of the study: compute the runs that the store lacks, and table them all."""

import sys
from collections.abc import Sequence

from funcy import group_values

from shiftlab.data.classes import refuse_shifted
from shiftlab.data.kinds import BUILT_IN
from shiftlab.errors import ShiftlabError
from shiftlab.stages import compute
from shiftlab.store import flags, table
from shiftlab.store.parts import labels_key
from shiftlab.store.records import Record, Records
from shiftlab.store.tasks import Adapting
from shiftlab.study import outputs
from shiftlab.study.study import Study
from shiftlab.study.tasks import Tasks


def run(study: Study, method: str) -> None:
    tasks = compute.begin(study, [method])
    store = study.store
    trials = tasks.trials(method)
    _compute(tasks, trials, f"{method} runs on held-out data")
    tasks.settle_sweeps(method)

    runs = sorted(tasks.runs(method), key=lambda task: task.run.id)
    # Each stage sees to Source's runs on its own streams, so that none depends on Source's stage.
    sources = [tasks.adapting(task.run.source_run) for task in runs]
    if method != "source":
        _compute(tasks, [task for task in sources if not store.holds(task.key)], "Source's runs")
    tried = {task.key.digest for task in trials}
    _compute(tasks, [task for task in runs if task.key.digest not in tried], f"{method} runs")

    reader = Records(store)
    records = [
        reader.read(task.run, store.whole(task.key), store.whole(source.key), task.key)
        for task, source in zip(runs, sources, strict=True)
    ]
    _refuse_shifted_labels(records)
    table.write(study.layout.results(method), records, table.RESULTS)
    table.write(study.layout.costs(method), records, table.COSTS)
    keys = [task.key for task in runs + sources]
    keys += [labels_key(digest) for record in records for digest in record.truth.label_digests]
    outputs.export(store, keys, study.layout.entries(f"adapt_{method}"))
    _tell_flags(method, records)


def _compute(tasks: Tasks, runs: list[Adapting], what: str) -> None:
    failures = compute.perform(tasks, compute.missing(tasks.study, runs, what), what)
    if not failures:
        return
    lines = [f"{len(failures)} of {len(runs)} runs failed. The others are finished and kept."]
    by_cause = group_values((failure.cause, failure.run) for failure in failures)
    for cause, failed in by_cause.items():
        lines.append(cause)
        lines += [f"  - {run}" for run in failed]
    raise ShiftlabError("\n".join(lines))


def _refuse_shifted_labels(records: Sequence[Record]) -> None:
    """A user's set may number its classes otherwise than the model does."""
    for record in records:
        data = record.run.stream.data
        if record.source and data not in BUILT_IN:
            refuse_shifted(record.truth.labels, record.source.predictions, data)


def _tell_flags(method: str, records: Sequence[Record]) -> None:
    for status in flags.FLAGS:
        flagged = [record for record in records if record.status == status]
        if flagged:
            print(
                f"{method}: {len(flagged)} of {len(records)} runs are flagged as {status}, and "
                f"stay in the means. {flags.advice(status, flagged[0].run.settings)}",
                file=sys.stderr,
            )
