"""One pass of each model over its source's training images, kept as a moment file."""

from shiftlab.files import keep_folder
from shiftlab.study.study import Study
from shiftlab.study.work import Work


def run(study: Study) -> list[str]:
    """Returns the models that needed a moment file."""
    work, models = Work(study), study.stats_of(study.items)
    work.complete(tasks := work.measurings(models), "moment files")
    for name, task in zip(models, tasks, strict=True):
        study.store.export(task.key, study.layout.stats(name), checkpoint=name)
    keep_folder(study.layout.outputs / "stats")
    return models
