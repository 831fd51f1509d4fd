"""Finding or downloading a model's starting weights, and checking their sum."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import (
    LocalEntryNotFoundError,
    OfflineModeIsEnabled,
    RemoteEntryNotFoundError,
)

from shiftlab.data.readers.download import Interrupted, Refused, fetch, may_pass, persist
from shiftlab.errors import ShiftlabError
from shiftlab.files import atomic, file_digest, writing
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.weights import references
from shiftlab.models.weights.statedict import read_state

MANIFEST_FORMAT = 1


def fetch_weights(catalog: ModelCatalog, name: str) -> dict[str, Any]:
    """Find or download the model's starting weights, and return their manifest."""
    weights = catalog.spec(name).weights
    if weights is None:
        return {"format": MANIFEST_FORMAT, "weights": None}
    _, digest = locate(catalog, name)
    if catalog.spec(name).checksum is None and references.kind(weights) != "file":
        print(
            f"Warning: {name} is unverified, since it has no checksum. To hold others to the same "
            f"weights, set models.{name}.checksum to {digest}.",
            file=sys.stderr,
        )
    return {"format": MANIFEST_FORMAT, "weights": references.shown(weights), "sha256": digest}


def locate(catalog: ModelCatalog, name: str) -> tuple[Path, str]:
    """The file of the model's starting weights and its SHA-256, downloaded if need be."""
    spec, path = catalog.spec(name), catalog.path(name)
    assert spec.weights is not None
    if problems := catalog.problems(name):
        raise ShiftlabError("\n".join(problems))
    if references.kind(spec.weights) == "url":
        assert path is not None
        return path, _download(name, spec.weights, path, spec.checksum)
    path = path or _from_hub(name, spec.weights, catalog.root)
    digest = file_digest(path)
    expected = spec.checksum
    if expected is None and references.kind(spec.weights) != "file":
        record = catalog.checksum_file(name)
        if not record.exists():
            with atomic(record) as scratch:
                scratch.write_text(digest)
        expected = record.read_text()
    if expected not in (None, digest):
        raise ShiftlabError(
            f"{path} has SHA-256 {digest}, but {name} should have {expected}. Delete the "
            f"file and get it again, or correct models.{name}.checksum."
        )
    return path, digest


def _download(name: str, url: str, path: Path, pinned: str | None) -> str:
    """Without a pinned sum, the first download that holds tensors sets it."""
    record, by_hand = path.with_suffix(".sha256"), f"give its path as models.{name}.weights"
    if known := pinned or (record.read_text() if record.exists() else None):
        fetch(url, path, f"sha256:{known}", by_hand=by_hand)
        return known
    fetch(url, path, by_hand=by_hand)
    try:
        read_state(path)
    except ShiftlabError as error:
        path.unlink()
        raise ShiftlabError(
            f"{references.shown(url)} did not give a whole checkpoint, so nothing was kept. Run "
            f"again, or download it by hand and {by_hand}."
        ) from error
    with atomic(record) as scratch:
        scratch.write_text(digest := file_digest(path))
    return digest


def _from_hub(name: str, weights: str, root: Path) -> Path:
    repository, folder = references.repository(weights), references.hub_folder(root)

    def attempt(_: str) -> Path:
        for file in references.HUB_FILES:
            try:
                with writing(folder), suppress(RemoteEntryNotFoundError):
                    return Path(hf_hub_download(repository, file, cache_dir=folder))
            except ShiftlabError:
                raise
            except Exception as error:  # the hub lets those of its HTTP library through
                raise _fault(error) from error
        raise Refused(f"it has neither {' nor '.join(references.HUB_FILES)}")

    try:
        return persist(attempt, [repository], repository)
    except Refused as cause:
        raise ShiftlabError(
            f"Cannot download {repository} from Hugging Face: {cause}. Check the name and the "
            f"connection, or download the file by hand and give its path as models.{name}.weights."
        ) from cause


def _fault(error: BaseException) -> Exception:
    if isinstance(error, LocalEntryNotFoundError):
        error = error.__cause__ or error
    if status := getattr(getattr(error, "response", None), "status_code", None):
        return (Interrupted if may_pass(status) else Refused)(f"the server answered {status}")
    if isinstance(error, OfflineModeIsEnabled | ValueError):
        return Refused(str(error).rstrip("."))
    return Interrupted(f"the connection failed ({type(error).__name__})")
