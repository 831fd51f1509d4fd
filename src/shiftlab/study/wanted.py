"""The files that must be on this machine. Work that is done needs none."""

from typing import NamedTuple

from shiftlab.store.parts import Part
from shiftlab.store.tasks import Adapting
from shiftlab.study.state import states
from shiftlab.study.study import Study


class Wanted(NamedTuple):
    data: set[str]
    models: set[str]  # whose starting weights are wanted


def wanted(study: Study, all_of_them: bool = False) -> Wanted:
    """Those that are here already, and those that unfinished work or an undrawn figure reads."""
    everything = Wanted(set(study.used_datasets()), set(study.used_models()))
    data = set(filter(study.data.present, everything.data))
    models = set(filter(study.models.present, everything.models))
    if all_of_them or study.store.recompute or (data, models) == everything:
        return everything
    unfinished = set()
    for task in (state.task for state in states(study) if not state.done):
        if isinstance(task, Part):
            data.add(task.dataset.name)
        elif isinstance(task, Adapting):
            data.update(part.dataset.name for part in task.parts)
            unfinished.add(task.run.model)
        else:
            unfinished.add(task.key.name)
    for item in study.items:
        if item.shows_images and not study.layout.figure(item.stem).exists():
            data.update(study.only([item]).used_datasets())
            unfinished.update(study.only([item]).used_models())
    data.update(study.models.spec(model).source for model in unfinished)
    return Wanted(set(study.with_bases(data)) & everything.data, models | unfinished)
