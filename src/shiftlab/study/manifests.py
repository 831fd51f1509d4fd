"""What the `download` stage recorded, and whether the user's own files still match it.

DVC does not watch those files: they may be anywhere, and be millions. This imports no torch.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shiftlab.data.catalog import REDO
from shiftlab.data.specs import Local
from shiftlab.errors import ShiftlabError
from shiftlab.files import file_digest
from shiftlab.models.weights import references
from shiftlab.study.study import Study


def read_manifest(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise ShiftlabError(f"{path} is missing or damaged. {REDO}") from error


def other_weights(model: str) -> str:
    return f"The weights of '{model}' have changed since their manifest was written. {REDO}"


def changed_weights(study: Study) -> Iterator[str]:
    """A message for each local checkpoint that is no longer the one on record."""
    for name in study.models_of(study.items):
        weights, record = study.models.spec(name).weights, study.layout.weights_manifest(name)
        if not (weights and references.kind(weights) == "file" and record.is_file()):
            continue
        path, manifest = study.models.path(name), read_manifest(record)
        # DVC does see an edit of params.yaml, such as the name of another file.
        same_name = manifest.get("weights") == references.shown(weights)
        if same_name and path and path.is_file() and file_digest(path) != manifest.get("sha256"):
            yield other_weights(name)


def changed_data(study: Study) -> Iterator[str]:
    """The same for the user's own images. Sets that are not on this machine are passed over."""
    for name in study.datasets_of(study.items):
        own, record = isinstance(study.data.spec(name), Local), study.layout.data_manifest(name)
        if own and record.is_file() and study.data.present(name):
            manifest = read_manifest(record)
            if manifest.get("spec") == study.data.settings(name):
                try:
                    study.data.verify(name, manifest)
                except ShiftlabError as error:
                    yield str(error)


def changes(study: Study) -> list[str]:
    return [*changed_data(study), *changed_weights(study)]
