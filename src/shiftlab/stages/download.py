"""Find or fetch every data set and checkpoint that the study needs, and write the manifests.

DVC cannot see into images, libraries or a user's imports. The manifests show it these, and stay
byte for byte the same while they do. So this stage always runs, and the others when they must.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pandas as pd

from shiftlab.errors import ShiftlabError
from shiftlab.files import write_json
from shiftlab.methods import METHODS
from shiftlab.models.weights.fetching import fetch_weights
from shiftlab.progress import progress
from shiftlab.stages import compute
from shiftlab.study import footprint, manifests, outputs
from shiftlab.study.keys import Tasks
from shiftlab.study.plan import obstacles
from shiftlab.study.study import Study


def run(study: Study) -> pd.DataFrame:
    """Returns one row for each data set."""
    if found := obstacles(study):
        lines = "\n".join(f"- {obstacle}" for obstacle in found)
        raise ShiftlabError(f"The study cannot start until these are mended:\n{lines}")
    for warning in footprint.warnings(study):
        print(f"Warning: {warning}", file=sys.stderr)
    study.store.sweep()
    for scale in study.params.scales:  # DVC may delete the outputs of those not selected
        outputs.absorb(replace(study.layout, scale=scale))

    data = _fetch(study)
    if compute.from_scratch():
        compute.complete(study, Tasks(study).parts(), "images")
    compute.begin(study, [*METHODS, *study.params.own_methods])

    rows = {
        name: {
            "what it is": study.data.spec(name).label,
            "official": study.data.spec(name).official,
            "training images": manifest["splits"].get("train", 0),
            "test images": manifest["splits"].get("test", 0),
        }
        for name, manifest in data.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def _fetch(study: Study) -> dict[str, Any]:
    """Returns the manifest of each data set."""
    layout = study.layout
    data: dict[str, Any] = {}
    faults: list[str] = []
    for name in progress(study.used_datasets(), "data sets"):
        if all(base in data for base in study.data.lineage(name)[1:]):
            with _noting(faults):
                data[name] = manifests.of_data(study, name) or study.data.prepare(name, data)
                write_json(layout.data_manifest(name), data[name])
    for name in progress(models := study.used_models(), "checkpoints"):
        with _noting(faults):
            files = fetch_weights(study.models, name) | manifests.trained(study, name)
            write_json(layout.weights_manifest(name), files)
    if faults:
        raise ShiftlabError("\n".join(faults))
    wanted = {*map(layout.data_manifest, data), *map(layout.weights_manifest, models)}
    for path in set(layout.manifest("any").parent.glob("*_*.json")) - wanted:
        path.unlink()
    return data


@contextmanager
def _noting(faults: list[str]) -> Iterator[None]:
    """One download that fails must not keep the others waiting overnight."""
    try:
        yield
    except ShiftlabError as error:
        faults.append(str(error))
