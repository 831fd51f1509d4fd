"""One method's share of the study: compute the runs that the store lacks, and table them all."""

import sys
from collections.abc import Sequence

from funcy import group_values

from shiftlab.data.classes import refuse_shifted
from shiftlab.data.kinds import BUILT_IN
from shiftlab.errors import ShiftlabError
from shiftlab.stages import compute
from shiftlab.store import flags, table
from shiftlab.store.entries import Key
from shiftlab.store.parts import labels_key
from shiftlab.store.rows import Record, Rows
from shiftlab.store.tasks import Adapting
from shiftlab.study import outputs
from shiftlab.study.study import Study
from shiftlab.study.tasks import Tasks


def run(study: Study, name: str) -> dict[str, float]:
    """Returns Source's error on the stream of each run, by the run's id."""
    tasks = compute.begin(study, [name])
    store = study.store
    trials = tasks.trials(name)
    _compute(tasks, trials, f"{name} runs on held-out data")
    tasks.settle_sweeps(name)
    runs = sorted(tasks.runs(name), key=lambda task: task.run.id)
    # Each stage sees to its own, so that no method's stage depends on Source's.
    twins = [tasks.adapting(task.run.twin) for task in runs]
    if name != "source":
        _compute(tasks, [twin for twin in twins if not store.holds(twin.key)], "Source's runs")
    tried = {task.key.digest for task in trials}
    _compute(tasks, [task for task in runs if task.key.digest not in tried], f"{name} runs")

    rows = Rows(store)
    records = []
    unadapted = {}
    for task, twin in zip(runs, twins, strict=True):
        source = store.whole(twin.key)
        record = rows.row(task.run, store.whole(task.key), source, task.key)
        if task.run.stream.data not in BUILT_IN:
            refuse_shifted(
                record.truth.labels, source.read()[0]["predictions"], task.run.stream.data
            )
        records.append(record)
        unadapted[task.run.id] = rows.error(source)
    table.write(study.layout.results(name), records, table.RESULTS)
    table.write(study.layout.costs(name), records, table.COSTS)
    keys: list[Key] = [task.key for task in (*runs, *twins)]
    keys += [labels_key(digest) for record in records for digest in record.truth.label_digests]
    outputs.export(store, keys, study.layout.entries(f"adapt_{name}"))
    _tell_flags(name, records, runs)
    return unadapted


def _compute(tasks: Tasks, runs: list[Adapting], what: str) -> None:
    if failures := compute.perform(tasks, compute.missing(tasks.study, runs, what), what):
        by_cause = group_values((failure.cause, f"  - {failure.run}") for failure in failures)
        lines = [f"{len(failures)} of {len(runs)} runs failed. The others are finished and kept."]
        causes = (line for cause, names in by_cause.items() for line in (cause, *names))
        raise ShiftlabError("\n".join([*lines, *causes]))


def _tell_flags(name: str, records: Sequence[Record], runs: Sequence[Adapting]) -> None:
    for status in flags.FLAGS:
        if flagged := sum(record.status == status for record in records):
            print(
                f"{name}: {flagged} of {len(records)} runs are flagged as {status}, and stay in "
                f"the means. {flags.advice(status, runs[0].run.settings)}",
                file=sys.stderr,
            )
