"""What the `download` stage recorded, and whether the files still match it. It imports no torch."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shiftlab.data.catalog import REDO
from shiftlab.errors import ShiftlabError
from shiftlab.files import file_digest, read_json, value_digest
from shiftlab.models.weights import references
from shiftlab.study.study import Study


def read_manifest(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise ShiftlabError(f"{path} is missing or damaged. {REDO}") from error


def new_weights(study: Study, name: str) -> str | None:
    """The digest of a local checkpoint, if it is no longer the one on record."""
    weights, path = study.models.spec(name).weights, None
    manifest = read_json(study.layout.weights_manifest(name))
    if weights and references.kind(weights) == "file":
        path = study.models.path(name)
    if path and path.is_file() and manifest:
        digest = file_digest(path)
        return None if digest == manifest.get("sha256") else digest
    return None


def new_images(study: Study, name: str) -> str | None:
    """The same for a set's own files. One that is not on this machine has not changed."""
    manifest = read_json(study.layout.data_manifest(name))
    if not manifest or not study.data.present(name):
        return None
    contents = study.data.contents(name)
    return None if contents == manifest.get("files") else value_digest(contents)


def changed_weights(study: Study) -> Iterator[str]:
    for name in study.models_of(study.items):
        if new_weights(study, name):
            yield f"The weights of '{name}' have changed since their manifest was written. {REDO}"


def changes(study: Study) -> list[str]:
    """A message for each set and checkpoint that the results no longer describe."""
    data = (name for name in study.datasets_of(study.items) if new_images(study, name))
    said = "The data of '{}' has changed since its manifest was written. "
    return [*(said.format(name) + REDO for name in data), *changed_weights(study)]
