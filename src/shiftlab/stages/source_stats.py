"""One pass of each model over its source's training images, kept as a moment file."""

from shiftlab.files import keep_folder
from shiftlab.stages import compute
from shiftlab.study.study import Study


def run(study: Study) -> list[str]:
    """Returns the models that needed a moment file."""
    tasks, models = compute.begin(study), study.measured_models()
    compute.require(study, (tasks.training(name).key for name in models))
    compute.complete(study, measurings := list(map(tasks.measuring, models)), "moment files")
    for name, task in zip(models, measurings, strict=True):
        study.store.export(task.key, study.layout.stats(name), checkpoint=name)
    keep_folder(study.layout.outputs / "stats")
    return models
