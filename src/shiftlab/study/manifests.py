"""What the `download` stage recorded, and whether the files still match it. It imports no torch."""

from typing import Any

from shiftlab.data.catalog import REDO
from shiftlab.errors import ShiftlabError
from shiftlab.files import file_digest, read_json
from shiftlab.models.weights import references
from shiftlab.study.study import Study

Manifest = dict[str, Any]


def of_data(study: Study, name: str) -> Manifest:
    """The set's manifest. It is empty if there is none, or if it is no longer true."""
    manifest = read_json(study.layout.data_manifest(name))
    try:
        study.data.verify(name, manifest)
    except ShiftlabError:
        return {}
    return manifest


def of_weights(study: Study, model: str) -> Manifest:
    """The same for the files that a model starts from. A download has its sum checked on use."""
    manifest, weights = read_json(study.layout.weights_manifest(model)), None
    now = trained(study, model)
    if (given := study.models.spec(model).weights) is not None:
        weights, path = references.shown(given), study.models.path(model)
        if references.kind(given) == "file":
            now["sha256"] = path and path.is_file() and file_digest(path)
    return manifest if manifest | now | {"weights": weights} == manifest else {}


def trained(study: Study, model: str) -> Manifest:
    path = study.models.trained(model)
    return {"trained": path and path.is_file() and file_digest(path)}


def require(study: Study) -> None:
    """Refuse to go on with files that the manifests do not describe."""
    data = [f"data of '{n}'" for n in study.used_datasets() if not of_data(study, n)]
    weights = [f"model '{n}'" for n in study.used_models() if not of_weights(study, n)]
    if changed := data + weights:
        said = "The {} has no manifest, or has changed since its manifest was written. " + REDO
        raise ShiftlabError("\n".join(map(said.format, changed)))
