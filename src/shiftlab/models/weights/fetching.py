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

from shiftlab.data.readers.download import Interrupted, Refused, fetch, is_temporary, persist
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
    """The file of the model's starting weights and its SHA-256, downloaded if need be.

    Without a pinned sum, the first download that holds tensors sets it.
    """
    spec, path, record = catalog.spec(name), catalog.path(name), catalog.checksum_file(name)
    assert spec.weights is not None
    if problems := catalog.problems(name):
        raise ShiftlabError("\n".join(problems))
    kind, by_hand = references.kind(spec.weights), f"give its path as models.{name}.weights"
    expected = spec.checksum or (record.read_text() if kind != "file" and record.exists() else None)
    path = path or _from_hub(spec.weights, catalog.root, by_hand)
    if kind == "url":
        fetch(spec.weights, path, expected and f"sha256:{expected}", by_hand=by_hand)
        if expected:
            return path, expected
        try:
            read_state(path)
        except ShiftlabError as error:
            path.unlink()
            raise ShiftlabError(
                f"{references.shown(spec.weights)} did not give a whole checkpoint, so nothing was "
                f"kept. Run again, or download it by hand and {by_hand}."
            ) from error
    digest = file_digest(path)
    if expected not in (None, digest):
        raise ShiftlabError(
            f"{path} has SHA-256 {digest}, but {name} should have {expected}. Delete the "
            f"file and get it again, or correct models.{name}.checksum."
        )
    if expected is None and kind != "file":
        with atomic(record) as scratch:
            scratch.write_text(digest)
    return path, digest


def _from_hub(weights: str, root: Path, by_hand: str) -> Path:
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
            f"connection, or download the file by hand and {by_hand}."
        ) from cause


def _fault(error: BaseException) -> Exception:
    if isinstance(error, LocalEntryNotFoundError):
        error = error.__cause__ or error
    if status := getattr(getattr(error, "response", None), "status_code", None):
        return (Interrupted if is_temporary(status) else Refused)(f"the server answered {status}")
    if isinstance(error, OfflineModeIsEnabled | ValueError):
        return Refused(str(error).rstrip("."))
    return Interrupted(f"the connection failed ({type(error).__name__})")
