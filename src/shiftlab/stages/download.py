"""Find or fetch every data set and checkpoint that the study needs, and write their manifests."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd

from shiftlab.errors import ShiftlabError
from shiftlab.files import write_json, writing
from shiftlab.models.weights.fetching import fetch_weights
from shiftlab.progress import progress
from shiftlab.study import footprint as memory
from shiftlab.study import outputs
from shiftlab.study.plan import obstacles
from shiftlab.study.study import Study


@contextmanager
def _noting(faults: list[str]) -> Iterator[None]:
    """One download that fails must not keep the others waiting overnight."""
    try:
        yield
    except ShiftlabError as error:
        faults.append(str(error))


def run(study: Study) -> pd.DataFrame:
    """Returns one row for each data set."""
    if found := obstacles(study):
        lines = "\n".join(f"- {obstacle}" for obstacle in found)
        raise ShiftlabError(f"The study cannot start until these are mended:\n{lines}")
    for warning in memory.warnings(study):
        print(f"Warning: {warning}", file=sys.stderr)
    layout = study.layout
    study.store.sweep()
    outputs.absorb(layout)
    with writing(layout.outputs):
        (layout.outputs / "manifests").mkdir(parents=True, exist_ok=True)

    manifests: dict[str, Any] = {}
    faults: list[str] = []
    for name in progress(study.datasets_of(study.items), "data sets"):
        if all(base in manifests for base in study.data.lineage(name)[1:]):
            with _noting(faults):
                manifests[name] = study.data.prepare(name, manifests)
                write_json(layout.data_manifest(name), manifests[name])
    for name in progress(study.models_of(study.items), "checkpoints"):
        with _noting(faults):
            write_json(layout.weights_manifest(name), fetch_weights(study.models, name))
    if faults:
        raise ShiftlabError("\n".join(faults))

    rows = {
        name: {
            "what it is": study.data.spec(name).label,
            "official": study.data.spec(name).official,
            "training images": manifest["splits"].get("train", 0),
            "test images": manifest["splits"].get("test", 0),
        }
        for name, manifest in manifests.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index")
