"""Finding or downloading a model's starting weights, and checking their sum.

What only a download needs is imported when there is one, so that a check of present files is quick.
"""

import sys
from pathlib import Path
from typing import NamedTuple, NotRequired, TypedDict

from shiftlab.errors import ShiftlabError
from shiftlab.files import atomic, file_digest
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.weights import references

MANIFEST_FORMAT = 1


class WeightsManifest(TypedDict):
    """What a study records of the file that a model starts from."""

    format: int
    weights: str | None  # None for a model that is trained from scratch
    sha256: NotRequired[str]


class WeightsFile(NamedTuple):
    path: Path
    sha256: str


def fetch_weights(catalog: ModelCatalog, name: str) -> WeightsManifest:
    """Find or download the model's starting weights, and return their manifest."""
    spec = catalog.spec(name)
    if spec.weights is None:
        return WeightsManifest(format=MANIFEST_FORMAT, weights=None)
    digest = locate(catalog, name).sha256
    if spec.checksum is None and references.kind(spec.weights) != "file":
        print(
            f"Warning: {name} is unverified, since it has no checksum. To hold others to the same "
            f"weights, set models.{name}.checksum to {digest}.",
            file=sys.stderr,
        )
    weights = references.shown(spec.weights)
    return WeightsManifest(format=MANIFEST_FORMAT, weights=weights, sha256=digest)


def locate(catalog: ModelCatalog, name: str) -> WeightsFile:
    """The file of the model's starting weights, downloaded if need be, and checked.

    Without a pinned sum, the first download that holds tensors sets it.
    """
    spec = catalog.spec(name)
    assert spec.weights is not None
    if problems := catalog.problems(name):
        raise ShiftlabError("\n".join(problems))
    kind = references.kind(spec.weights)
    checksum_file = catalog.checksum_file(name)
    expected = spec.checksum
    if expected is None and kind != "file" and checksum_file.exists():
        expected = checksum_file.read_text()

    path = catalog.path(name)
    if path and expected and path.is_file() and file_digest(path) == expected:
        return WeightsFile(path, expected)
    if path is None or kind == "url":
        from shiftlab.models.weights.downloading import download

        path = download(catalog, name, expected)

    digest = file_digest(path)
    if expected is not None and digest != expected:
        raise ShiftlabError(
            f"{path} has SHA-256 {digest}, but {name} should have {expected}. Delete the "
            f"file and get it again, or correct models.{name}.checksum."
        )
    if expected is None and kind != "file":
        with atomic(checksum_file) as scratch:
            scratch.write_text(digest)
    return WeightsFile(path, digest)
