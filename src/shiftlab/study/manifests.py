"""What the `download` stage recorded of each data set and checkpoint. It imports no torch.

A manifest is true while the files match it. A committed one also stands for files that are not
on this machine, as long as params.yaml still names the same ones.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shiftlab.data.catalog import REDO
from shiftlab.errors import ShiftlabError
from shiftlab.files import file_digest, read_json, value_digest, write_json
from shiftlab.models.weights import references
from shiftlab.study.study import Study

Manifest = dict[str, Any]
ABSENT = False  # in place of the digest of a file that is not on this machine


def of_data(study: Study, name: str, base: Manifest | None = None) -> Manifest:
    """The manifest that stands for a data set, after a look at all its files. It is empty if there
    is none. `base` is that of the set that it is made from, whose files it then passes over."""
    path = study.layout.data_manifest(name)
    local = read_json(path)
    if describes_data(study, name, local, base):
        return local
    # A published set has the same images in every copy, which the next download will confirm.
    published = study.data.spec(study.data.lineage(name)[-1]).official
    present = study.data.present(name)
    for committed in _committed(study, path, _declared_data(study, name)):
        if published or not present or describes_data(study, name, committed, base):
            return committed
    return as_recorded(study, name) if published and not present else {}


def as_recorded(study: Study, name: str) -> Manifest:
    """The manifest that the `download` stage wrote, with no look at the files. The later stages go
    by this, and check just the files that they read."""
    local = read_json(study.layout.data_manifest(name))
    return local if local.get("spec") == study.data.settings(name) else {}


def describes_data(study: Study, name: str, manifest: Manifest, base: Manifest | None) -> bool:
    """Whether the set's files are here, and are as the manifest says."""
    try:
        study.data.verify(name, manifest, base=base)
    except ShiftlabError:
        return False
    return True


def is_unverified(manifest: Manifest) -> bool:
    """Whether the set, or one that it is made from, is a copy that no checksum vouches for."""
    if "base" in manifest:
        return is_unverified(manifest["base"])
    return manifest.get("verified") is False


def of_weights(study: Study, model: str) -> Manifest:
    """The manifest that stands for the files that a model starts from. It is empty if there is
    none. A download has its sum checked when it is used."""
    path = study.layout.weights_manifest(model)
    facts = _facts_of_weights(study, model)
    local = read_json(path)
    if _states(local, facts):
        return local
    known = {name: fact for name, fact in facts.items() if fact != ABSENT}
    for committed in _committed(study, path, _declared_weights(study, model)):
        if _states(committed, known):
            return committed
    return {}


def trained(study: Study, model: str) -> Manifest:
    """The part of a model's manifest that describes its `trained` file, if it has one."""
    path = study.models.trained(model)
    return {"trained": _digest_if_present(path) if path else None}


def write_data(study: Study, name: str, manifest: Manifest) -> None:
    _write(study, study.layout.data_manifest(name), manifest, _declared_data(study, name))


def write_weights(study: Study, model: str, manifest: Manifest) -> None:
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


def _states(manifest: Manifest, facts: Manifest) -> bool:
    """Whether the manifest has all these facts."""
    return facts.items() <= manifest.items()


def _digest_if_present(path: Path | None) -> str | bool:
    return file_digest(path) if path and path.is_file() else ABSENT


def _facts_of_weights(study: Study, model: str) -> Manifest:
    """The parts of a model's manifest that can be told without a download."""
    spec = study.models.spec(model)
    facts = trained(study, model)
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


def _committed(study: Study, local: Path, declared: str) -> Iterator[Manifest]:
    """The committed copies of a manifest that were written for what params.yaml declares now."""
    for folder in study.layout.committed_folders():
        note = read_json(folder / "manifests" / local.name)
        if note.get("declared") == declared:
            yield note["manifest"]


def _write(study: Study, local: Path, manifest: Manifest, declared: str) -> None:
    write_json(local, manifest)
    if study.store.committed:
        note = {"declared": declared, "manifest": manifest}
        write_json(study.store.committed / "manifests" / local.name, note)
