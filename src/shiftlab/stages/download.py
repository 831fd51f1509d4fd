"""Find or fetch the data sets and checkpoints that the study needs, and write the manifests.

DVC cannot see into images, libraries or a user's imports. The manifests show it these, and stay
byte for byte the same while they do. So this stage always runs, and the others when they must.
"""

import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace

import pandas as pd

from shiftlab.data.specs import Published
from shiftlab.errors import ShiftlabError
from shiftlab.methods import METHODS
from shiftlab.models.weights.fetching import fetch_weights
from shiftlab.progress import progress
from shiftlab.stages import compute
from shiftlab.store.parts import labels_key
from shiftlab.study import disk, footprint, manifests, outputs
from shiftlab.study.manifests import Manifest
from shiftlab.study.plan import obstacles
from shiftlab.study.study import Study
from shiftlab.study.wanted import wanted

IN_AN_EXPERIMENT = (
    "This is an experiment's temporary copy, into which DVC checks out no images. If they are in "
    "your workspace, give `dvc exp run` the option `--copy-paths FOLDER`."
)


def run(study: Study) -> pd.DataFrame:
    """Returns one row for each data set."""
    for scale in study.params.scales:  # DVC may delete the outputs of those not selected
        outputs.restore(replace(study.layout, scale=scale), study.store)
    if found := obstacles(study):
        lines = "\n".join(f"- {obstacle}" for obstacle in found)
        if ".dvc" in study.layout.root.parts:
            lines += f"\n{IN_AN_EXPERIMENT}"
        raise ShiftlabError(f"The study cannot start until these are mended:\n{lines}")
    for warning in [*disk.warnings(study), *footprint.warnings(study)]:
        print(f"Warning: {warning}", file=sys.stderr)
    study.store.sweep()

    data = fetch(study)
    tasks = compute.begin(study, [*METHODS, *study.params.own_methods])
    parts = tasks.parts()
    labels = [labels_key(tasks.image_info(part).labels_digest) for part in parts]
    keys = [*(part.key for part in parts), *labels]
    outputs.export(study.store, keys, study.layout.entries("download"))

    rows = {
        name: {
            "what it is": study.data.spec(name).label,
            "official": study.data.spec(name).official and name not in study.data.unverified,
            "training images": manifest["splits"].get("train", 0),
            "test images": manifest["splits"].get("test", 0),
        }
        for name, manifest in data.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def fetch(study: Study, everything: bool = False) -> dict[str, Manifest]:
    """The files that unfinished work reads, or `everything`. Returns each data set's manifest."""
    faults: list[str] = []
    first = wanted(study, everything)
    data = _fetch_data(study, first.data, faults)
    if not faults:
        compute.read_images(study, again=study.store.recompute)
    # Pixels that are as they were leave less to fetch, and changed ones more.
    files = first if faults else wanted(study, everything)
    if not files.data <= first.data:
        data = _fetch_data(study, files.data, faults)
    for name in progress(study.used_models(), "checkpoints"):
        with _noting(faults):
            if name in files.models:
                manifest = fetch_weights(study.models, name) | manifests.trained(study, name)
            else:
                manifest = manifests.of_weights(study, name)
            manifests.write_weights(study, name, manifest)
    if faults:
        raise ShiftlabError("\n".join(faults))
    layout = study.layout
    used = {*map(layout.data_manifest, data), *map(layout.weights_manifest, study.used_models())}
    for path in set(layout.manifest("any").parent.glob("*_*.json")) - used:
        path.unlink()
    return data


def _fetch_data(study: Study, names: Collection[str], faults: list[str]) -> dict[str, Manifest]:
    """The manifest of every set. Those outside `names` are not looked at."""
    data: dict[str, Manifest] = {}
    for name in progress(study.used_datasets(), "data sets"):
        bases = study.data.lineage(name)[1:]
        if not all(base in data for base in bases):
            continue
        base = data[bases[0]] if bases else None
        with _noting(faults):
            if name in names:
                manifest = _renewed(study, name, base, data)
            else:
                manifest = manifests.of_data(study, name, base)
            manifests.write_data(study, name, manifest)
            data[name] = manifest
    return data


def _renewed(study: Study, name: str, base: Manifest | None, done: dict[str, Manifest]) -> Manifest:
    """The recorded manifest if it is whole and still true, and else a new one."""
    manifest = manifests.as_recorded(study, name)
    whole = "verified" in manifest or not isinstance(study.data.spec(name), Published)
    if not (whole and manifests.describes_data(study, name, manifest, base)):
        manifest = study.data.prepare(name, done)
    if manifest.get("verified") is False:
        print(
            f"Warning: '{name}' is an unverified copy, since it was unpacked elsewhere, and the "
            "report will say so. To have it checked, give its archives in place of their contents.",
            file=sys.stderr,
        )
    return manifest


@contextmanager
def _noting(faults: list[str]) -> Iterator[None]:
    """One download that fails must not keep the others waiting overnight."""
    try:
        yield
    except ShiftlabError as error:
        faults.append(str(error))
