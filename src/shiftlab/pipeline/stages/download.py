"""Find or fetch every data set and checkpoint that the study needs, and write their manifests."""

import pandas as pd

from shiftlab.errors import ShiftlabError
from shiftlab.files import write_json, writing
from shiftlab.models.pretrained import fetch_weights
from shiftlab.pipeline.plan import obstacles
from shiftlab.pipeline.stages import context
from shiftlab.pipeline.study import Study
from shiftlab.runs.progress import progress


def run(study: Study) -> pd.DataFrame:
    """Returns one row for each data set."""
    if found := obstacles(study):
        lines = "\n".join(f"- {obstacle}" for obstacle in found)
        raise ShiftlabError(f"The study cannot start until these are mended:\n{lines}")
    context.store(study).sweep()
    layout = study.layout
    with writing(layout.outputs):
        (layout.outputs / "manifests").mkdir(parents=True, exist_ok=True)

    sizes = {}
    for name in progress(study.datasets_of(study.items), "data sets"):
        manifest = study.data.prepare(name)
        write_json(layout.data_manifest(name), manifest)
        sizes[name] = manifest["splits"]
    for name in progress(study.models_of(study.items), "checkpoints"):
        write_json(layout.weights_manifest(name), fetch_weights(study.models, name))

    rows = {
        name: {
            "what it is": study.data.spec(name).label,
            "official": study.data.spec(name).official,
            "training images": splits.get("train", 0),
            "test images": splits.get("test", 0),
        }
        for name, splits in sizes.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index")
