"""The files that must be on this machine. Work that is done needs none."""

from collections.abc import Sequence
from typing import NamedTuple

from shiftlab.store.parts import Part
from shiftlab.store.tasks import Adapting
from shiftlab.study.state import State, states
from shiftlab.study.study import Study


class Wanted(NamedTuple):
    data: set[str]
    models: set[str]  # whose starting weights are wanted


def everything(study: Study) -> Wanted:
    return Wanted(set(study.used_datasets()), set(study.used_models()))


def wanted(study: Study, work: Sequence[State] | None = None) -> Wanted:
    """The files that are here already, and those that unfinished work or an undrawn figure reads.
    Give the states of the study's tasks as `work` if they are at hand."""
    used = everything(study)
    present = Wanted(
        data=set(filter(study.data.present, used.data)),
        models=set(filter(study.models.present, used.models)),
    )
    if study.store.recompute or present == used:
        return used

    data = set()
    models = set()
    for _, task, done in work or states(study):
        if done:
            continue
        if isinstance(task, Part):
            data.add(task.dataset.name)
        elif isinstance(task, Adapting):
            data.update(part.dataset.name for part in task.parts)
            models.add(task.run.model)
        else:
            models.add(task.key.name)
    for item in study.items:
        if item.shows_images and not study.layout.figure(item.stem).exists():
            data.update(study.only([item]).used_datasets())
            models.update(study.only([item]).used_models())
    data.update(study.models.spec(model).source for model in models)
    with_bases = set(study.with_bases(data | present.data))
    return Wanted(with_bases & used.data, models | present.models)
