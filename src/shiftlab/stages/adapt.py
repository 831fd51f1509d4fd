"""One method's share of the study: compute the runs that the store lacks, and table them all."""

import sys

from funcy import group_values

from shiftlab.data.classes import refuse_shifted
from shiftlab.data.kinds import BUILT_IN
from shiftlab.errors import ShiftlabError
from shiftlab.stages import compute
from shiftlab.store import flags, rows, table
from shiftlab.store.tasks import Adapting
from shiftlab.study.study import Study


def run(study: Study, name: str) -> dict[str, float]:
    """Returns Source's error on the stream of each run, by the run's id."""
    tasks, store = compute.begin(study, [name]), study.store
    _compute(study, trials := tasks.trials(name), f"{name} runs on held-out data")
    tasks.settle_sweeps(name)
    runs = sorted(tasks.runs(name), key=lambda task: task.run.id)
    tried = {task.key.digest for task in trials}
    _compute(study, [task for task in runs if task.key.digest not in tried], f"{name} runs")
    # They come from the store, so that no method's stage depends on Source's.
    twins = {task.run: task for task in tasks.adapting(task.run.twin for task in runs)}
    _compute(study, [t for t in twins.values() if not store.holds(t.key)], "Source's runs")

    records = [rows.row(t.run, t.key, store, tasks.labels(t), twins[t.run.twin].key) for t in runs]
    for task, record in zip(runs, records, strict=True):
        if (data := task.run.stream.data) not in BUILT_IN:
            unadapted = store.get(twins[task.run.twin].key)[0]["predictions"]
            refuse_shifted(record["labels"], unadapted, data)
    table.write(study.layout.results(name), records, table.RESULTS)
    table.write(study.layout.costs(name), records, table.COSTS)
    for status in flags.FLAGS:
        if flagged := sum(record["status"] == status for record in records):
            print(
                f"{name}: {flagged} of {len(records)} runs are flagged as {status}, and stay in "
                f"the means. {flags.advice(status, runs[0].run.settings)}",
                file=sys.stderr,
            )
    errors = {run: tasks.error(task) for run, task in twins.items()}
    return {task.run.id: errors[task.run.twin] for task in runs}


def _compute(study: Study, runs: list[Adapting], what: str) -> None:
    compute.require(study, {k.digest: k for t in runs for k in (t.weights, t.stats) if k}.values())
    if failures := compute.perform(study, compute.missing(study, runs, what), what):
        by_cause = group_values((failure.cause, f"  - {failure.run}") for failure in failures)
        lines = [f"{len(failures)} of {len(runs)} runs failed. The others are finished and kept."]
        causes = (line for cause, names in by_cause.items() for line in (cause, *names))
        raise ShiftlabError("\n".join([*lines, *causes]))
