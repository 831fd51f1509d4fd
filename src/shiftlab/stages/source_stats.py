"""One pass of each model over its source's training images, kept as a moment file."""

from shiftlab.files import keep_folder
from shiftlab.stages import compute
from shiftlab.study import outputs
from shiftlab.study.study import Study


def run(study: Study) -> list[str]:
    """Returns the models whose moment file is on this machine."""
    tasks = compute.begin(study)
    measurings = {model: tasks.measuring(model) for model in study.measured_models()}
    compute.complete(tasks, measurings.values(), "moment files")
    written = []
    for model, task in measurings.items():
        study.store.commit(task.key)
        if study.store.holds(task.key):
            outputs.export_whole(study.store, task.key, study.layout.stats(model), checkpoint=model)
            written.append(model)
    keep_folder(study.layout.outputs / "stats")
    return written
