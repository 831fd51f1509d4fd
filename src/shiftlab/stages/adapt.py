"""One method's share of the study: compute the runs that the store lacks, and table them all."""

import sys
from collections import defaultdict

import pandas as pd

from shiftlab.errors import ShiftlabError
from shiftlab.stages import schedule
from shiftlab.store import flags, rows, table
from shiftlab.store.tasks import Failure, Job
from shiftlab.study.study import Study
from shiftlab.study.work import Work, announce


def run(study: Study, name: str, work: Work | None = None) -> None:
    work, layout = work or Work(study), study.layout
    if layout.schedule(name).exists():  # DVC files the results under this list, so keep it true
        schedule.write(study, name, work.jobs(name, every_setting=True))
    if trials := work.trials(name):
        _compute(work, trials, name, f"{name} runs on held-out data")
        work.decide(trials)
    jobs = sorted(work.jobs(name), key=lambda job: job.run.id)
    fresh = {job.key.digest for job in trials}
    _compute(work, [job for job in jobs if job.key.digest not in fresh], name, f"{name} runs")

    twins = {job.run: job for job in work.jobs_of(job.run.twin for job in jobs)}
    if absent := [job for job in twins.values() if not study.store.holds(job.key)]:
        _compute(work, absent, "source", "Source's runs on the same streams")

    records = [
        rows.row(job.run, job.key, study.store, work.labels(job), twins[job.run.twin].key)
        for job in jobs
    ]
    table.write(layout.results(name), records, table.RESULTS)
    table.write(layout.costs(name), records, table.COSTS)
    for status in flags.FLAGS:
        if flagged := sum(record["status"] == status for record in records):
            print(
                f"{name}: {flagged} of {len(records)} runs are flagged as {status}, and stay in "
                f"the means. {flags.advice(status, jobs[0].run.settings)}",
                file=sys.stderr,
            )


def unadapted(study: Study, runs: pd.DataFrame, work: Work | None = None) -> "pd.Series[float]":
    """Source's error on the streams of `runs`, by the id of those.

    They come from the store, so that no method's stage depends on Source's.
    """
    work = work or Work(study)
    ours = [run for run in study.runs_of(study.items, *runs["method"][:1]) if run.id in runs.index]
    twins = {job.run: job for job in work.jobs_of(run.twin for run in ours)}
    errors = {r: rows.error(r, job.key, study.store, work.labels(job)) for r, job in twins.items()}
    return pd.Series({run.id: errors[run.twin] for run in ours}, dtype=float)


def _compute(work: Work, jobs: list[Job], name: str, what: str) -> None:
    distinct = {job.key.digest: job for job in jobs}.values()
    new = [job for job in distinct if work.store.lacks(job.key)]
    announce(what, len(distinct), len(new))
    if failures := work.perform(new, name):
        raise ShiftlabError(_account(failures, len(jobs)))


def _account(failures: list[Failure], total: int) -> str:
    by_cause = defaultdict(list)
    for failure in failures:
        by_cause[failure.cause].append(f"  - {failure.run}")
    lines = [f"{len(failures)} of {total} runs failed. The others are finished and kept."]
    return "\n".join([*lines, *("\n".join([cause, *runs]) for cause, runs in by_cause.items())])
