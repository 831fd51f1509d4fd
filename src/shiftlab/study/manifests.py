"""What the `download` stage recorded of each data set and checkpoint. It imports no torch.

A manifest is true while the files match it. A committed one also stands for files that are not
on this machine, as long as params.yaml still names the same ones.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, cast

from shiftlab.data.catalog import REDO
from shiftlab.data.manifest import DataManifest
from shiftlab.errors import ShiftlabError
from shiftlab.files import file_digest, read_json, value_digest, write_json
from shiftlab.models.weights import references
from shiftlab.models.weights.fetching import WeightsManifest, fetch_weights
from shiftlab.study.study import Study

ABSENT = False  # in place of the digest of a file that is not on this machine


class ModelManifest(WeightsManifest):
    """The files that a model is made from."""

    trained: str | bool | None  # the digest of its `trained` file, ABSENT, or None if it has none


def of_data(study: Study, name: str, base: DataManifest | None = None) -> DataManifest | None:
    """The manifest that stands for a data set, after a look at all its files. `base` is that of
    the set that it is made from, whose files it then passes over."""
    local = as_recorded(study, name)
    if local and describes_data(study, name, local, base):
        return local
    # A published set has the same images in every copy, which the next download will confirm.
    published = study.data.spec(study.data.lineage(name)[-1]).official
    present = study.data.present(name)
    path = study.layout.data_manifest(name)
    for committed in _committed(study, path, _declared_data(study, name)):
        if published or not present or describes_data(study, name, committed, base):
            return committed
    return local if published and not present else None


def as_recorded(study: Study, name: str) -> DataManifest | None:
    """The manifest that the `download` stage wrote, with no look at the files. The later stages go
    by this, and check just the files that they read."""
    local = read_json(study.layout.data_manifest(name))
    if local.get("spec") != study.data.settings(name):
        return None
    return cast(DataManifest, local)


def describes_data(
    study: Study, name: str, manifest: DataManifest, base: DataManifest | None
) -> bool:
    """Whether the set's files are here, and are as the manifest says."""
    try:
        study.data.verify(name, manifest, base=base)
    except ShiftlabError:
        return False
    return True


def is_unverified(manifest: DataManifest) -> bool:
    """Whether the set, or one that it is made from, is a copy that no checksum vouches for."""
    if "base" in manifest:
        return is_unverified(manifest["base"])
    return manifest.get("verified") is False


def of_weights(study: Study, model: str) -> ModelManifest | None:
    """The manifest that stands for the files that a model starts from. A download has its sum
    checked when it is used."""
    path = study.layout.weights_manifest(model)
    facts = _facts_of_weights(study, model)
    local = read_json(path)
    if _states(local, facts):
        return cast(ModelManifest, local)
    known = {name: fact for name, fact in facts.items() if fact != ABSENT}
    for committed in _committed(study, path, _declared_weights(study, model)):
        if _states(committed, known):
            return committed
    return None


def fetch_model(study: Study, model: str) -> ModelManifest:
    """Find or download the model's files, and describe them."""
    return {**fetch_weights(study.models, model), "trained": _trained(study, model)}


def write_data(study: Study, name: str, manifest: DataManifest) -> None:
    _write(study, study.layout.data_manifest(name), manifest, _declared_data(study, name))


def write_weights(study: Study, model: str, manifest: ModelManifest) -> None:
    _write(study, study.layout.weights_manifest(model), manifest, _declared_weights(study, model))


def require(study: Study) -> None:
    """Refuse to go on with a data set or a model that no manifest describes."""
    data = [f"data of '{name}'" for name in study.used_datasets() if not as_recorded(study, name)]
    models = [f"model '{name}'" for name in study.used_models() if not of_weights(study, name)]
    faults = [
        f"The {what} has no manifest, or has changed since its manifest was written. {REDO}"
        for what in data + models
    ]
    if faults:
        raise ShiftlabError("\n".join(faults))


def _states(manifest: Mapping[str, object], facts: Mapping[str, object]) -> bool:
    """Whether the manifest has all these facts."""
    return facts.items() <= manifest.items()


def _digest_if_present(path: Path | None) -> str | bool:
    return file_digest(path) if path and path.is_file() else ABSENT


def _trained(study: Study, model: str) -> str | bool | None:
    path = study.models.trained(model)
    return _digest_if_present(path) if path else None


def _facts_of_weights(study: Study, model: str) -> dict[str, object]:
    """The parts of a model's manifest that can be told without a download."""
    spec = study.models.spec(model)
    facts: dict[str, object] = {"trained": _trained(study, model)}
    if spec.weights is None:
        return facts | {"weights": None}
    facts["weights"] = references.shown(spec.weights)
    if references.kind(spec.weights) == "file":
        facts["sha256"] = _digest_if_present(study.models.path(model))
    elif spec.checksum:
        facts["sha256"] = spec.checksum
    return facts


def _declared_data(study: Study, name: str) -> str:
    """A digest of all that params.yaml says of a set, the places of a user's own files included."""
    unimportant = {"label", "path", "url", "unpacked_bytes", "among"}
    specs = map(study.data.spec, study.data.lineage(name))
    return value_digest([spec.model_dump(mode="json", exclude=unimportant) for spec in specs])


def _declared_weights(study: Study, model: str) -> str:
    spec = study.models.spec(model)
    return value_digest([spec.weights, spec.trained])


def _committed(study: Study, local: Path, declared: str) -> Iterator[Any]:
    """The committed copies of a manifest that were written for what params.yaml declares now."""
    for folder in study.layout.committed_folders():
        note = read_json(folder / "manifests" / local.name)
        if note.get("declared") == declared:
            yield note["manifest"]


def _write(study: Study, local: Path, manifest: Mapping[str, object], declared: str) -> None:
    write_json(local, manifest)
    if study.store.committed:
        note = {"declared": declared, "manifest": manifest}
        write_json(study.store.committed / "manifests" / local.name, note)
