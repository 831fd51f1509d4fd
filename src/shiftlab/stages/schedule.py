"""List the keys of each method's runs. A method's stage depends on its list alone."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

from shiftlab.files import write_json
from shiftlab.methods import METHODS
from shiftlab.study.study import Study

if TYPE_CHECKING:
    from shiftlab.store.tasks import Job


def run(study: Study) -> None:
    from shiftlab.study.work import Work  # with torch, which a stage with nothing to do is spared

    work, shares = Work(study), defaultdict(list)
    for job in work.jobs(every_setting=True):
        shares[job.run.method].append(job)
    for method in [*METHODS, *study.params.own_methods]:
        write(study, method, shares[method])

    work.trials()  # which refuses held-out data that is not
    scores = [task.key for task in work.scorings(study.models_of(study.items))]
    work.measurings(study.stats_of(study.items))
    keys = filter(study.store.holds, [*scores, *(part.key for part in work.parts)])
    wanted = {study.layout.known / f"{key.digest[:32]}.safetensors": key for key in keys}
    for path in set(study.layout.known.glob("*")) - set(wanted):
        path.unlink()
    for path, key in wanted.items():
        study.store.export(key, path)


def write(study: Study, method: str, jobs: "Iterable[Job]") -> None:
    write_json(study.layout.schedule(method), {job.run.id: job.key.digest for job in jobs})
