"""Find or fetch the data sets and checkpoints that the study needs, and write the manifests.

The manifests stay byte for byte the same while the files do. So this stage always runs, and the
others when they must.
"""

import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from shiftlab.data.manifest import DataManifest
from shiftlab.data.specs import Published
from shiftlab.errors import ShiftlabError
from shiftlab.methods import METHODS
from shiftlab.progress import progress
from shiftlab.stages import compute
from shiftlab.store.parts import labels_key
from shiftlab.study import disk, manifests, memory, outputs
from shiftlab.study.layout import Layout
from shiftlab.study.plan import obstacles
from shiftlab.study.study import Study
from shiftlab.study.wanted import Wanted, everything, wanted

if TYPE_CHECKING:
    import pandas as pd

IN_AN_EXPERIMENT = (
    "This is an experiment's temporary copy, into which DVC checks out no images. If they are in "
    "your workspace, give `dvc exp run` the option `--copy-paths FOLDER`."
)


def run(study: Study) -> "pd.DataFrame":
    """Do the stage's work, and return one row for each data set."""
    import pandas as pd

    rows = {
        name: {
            "what it is": study.data.spec(name).label,
            "official": study.data.spec(name).official and name not in study.data.unverified,
            "training images": manifest["splits"].get("train", 0),
            "test images": manifest["splits"].get("test", 0),
        }
        for name, manifest in write_outputs(study).items()
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def write_outputs(study: Study) -> dict[str, DataManifest]:
    """Do the stage's work, and return each data set's manifest."""
    for scale in study.params.scales:  # DVC may delete the outputs of those not selected
        outputs.restore(Layout.of(study.layout.root, scale), study.store)
    files = wanted(study)
    _refuse_obstacles(study, files)
    for warning in [*disk.warnings(study, files), *memory.warnings(study)]:
        print(f"Warning: {warning}", file=sys.stderr)
    study.store.sweep()

    data = _fetch(study, files)
    tasks = compute.begin(study, [*METHODS, *study.params.own_methods])
    parts = tasks.parts()
    labels = [labels_key(tasks.image_info(part).labels_digest) for part in parts]
    keys = [*(part.key for part in parts), *labels]
    outputs.export(study.store, keys, study.layout.entries("download"))
    return data


def fetch_everything(study: Study) -> None:
    """Fetch the files of finished work too."""
    _fetch(study, everything(study))


def _refuse_obstacles(study: Study, files: Wanted) -> None:
    lines = [f"- {obstacle}" for obstacle in obstacles(study, files)]
    if not lines:
        return
    if ".dvc" in study.layout.root.parts:
        lines.append(IN_AN_EXPERIMENT)
    raise ShiftlabError("\n".join(["The study cannot start until these are mended:", *lines]))


def _fetch(study: Study, files: Wanted) -> dict[str, DataManifest]:
    """Fetch these files, write every manifest, and return those of the data sets."""
    faults: list[str] = []
    data = _fetch_data(study, files.data, faults)
    if not faults:
        compute.read_images(study, again=study.store.recompute)
    # Pixels that are as they were leave less to fetch, and changed ones more.
    if not faults and files != everything(study):
        fetched = files.data
        files = wanted(study)
        if not files.data <= fetched:
            data = _fetch_data(study, files.data, faults)
    _fetch_weights(study, files.models, faults)
    if faults:
        raise ShiftlabError("\n".join(faults))
    _remove_unused_manifests(study)
    return data


def _fetch_weights(study: Study, names: Collection[str], faults: list[str]) -> None:
    """Write the manifest of every model. Those outside `names` are not fetched."""
    for name in progress(study.used_models(), "checkpoints"):
        with _noting(faults):
            known = None if name in names else manifests.of_weights(study, name)
            manifests.write_weights(study, name, known or manifests.fetch_model(study, name))


def _remove_unused_manifests(study: Study) -> None:
    layout = study.layout
    written = {*layout.manifests.glob("data_*.json"), *layout.manifests.glob("weights_*.json")}
    of_data = set(map(layout.data_manifest, study.used_datasets()))
    of_models = set(map(layout.weights_manifest, study.used_models()))
    for path in written - of_data - of_models:
        path.unlink()


def _fetch_data(study: Study, names: Collection[str], faults: list[str]) -> dict[str, DataManifest]:
    """Write and return the manifest of every set. Those outside `names` are not looked at."""
    data: dict[str, DataManifest] = {}
    for name in progress(study.used_datasets(), "data sets"):
        bases = study.data.lineage(name)[1:]
        if not all(base in data for base in bases):
            continue
        base = data[bases[0]] if bases else None
        with _noting(faults):
            known = None if name in names else manifests.of_data(study, name, base)
            manifest = known or _renewed(study, name, base, data)
            manifests.write_data(study, name, manifest)
            data[name] = manifest
    return data


def _renewed(
    study: Study, name: str, base: DataManifest | None, done: dict[str, DataManifest]
) -> DataManifest:
    """The recorded manifest if it is whole and still true, and else a new one."""
    manifest = manifests.as_recorded(study, name)
    if manifest and "verified" not in manifest and isinstance(study.data.spec(name), Published):
        manifest = None  # an earlier release wrote it
    if not manifest or not manifests.describes_data(study, name, manifest, base):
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
