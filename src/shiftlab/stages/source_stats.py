"""One pass of each model over its source's training images, kept as a moment file."""

from shiftlab.files import keep_folder
from shiftlab.stages import compute
from shiftlab.study import outputs
from shiftlab.study.study import Study


def run(study: Study) -> list[str]:
    """Measure what the store lacks, and return the names of the moment files on this machine."""
    tasks = compute.begin(study)
    compute.complete(tasks, tasks.measurings(), "moment files")
    written = []
    for model, images in study.measurements():
        key = tasks.measuring(model, images).key
        study.store.commit(key)
        if study.store.holds(key):
            name = f"{model}-{images}" if images else model
            outputs.export_whole(study.store, key, study.layout.stats(name), checkpoint=model)
            written.append(name)
    keep_folder(study.layout.outputs / "stats")
    return written
