"""Downloading a model's starting weights, from an address or from Hugging Face."""

from contextlib import suppress
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import (
    LocalEntryNotFoundError,
    OfflineModeIsEnabled,
    RemoteEntryNotFoundError,
)

from shiftlab.data.readers.download import Interrupted, Refused, fetch, is_temporary, persist
from shiftlab.errors import ShiftlabError
from shiftlab.files import writing
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.weights import hub_cache, references


def download(catalog: ModelCatalog, name: str, sha256: str | None) -> Path:
    """Download the model's starting weights, whose sum is `sha256` if that is known."""
    weights = catalog.spec(name).weights
    assert weights is not None
    by_hand = f"give its path as models.{name}.weights"
    if references.kind(weights) != "url":
        return _from_hub(references.repository(weights), hub_cache.folder(catalog.root), by_hand)
    path = catalog.path(name)
    assert path is not None
    if sha256:
        fetch(weights, path, f"sha256:{sha256}", by_hand=by_hand)
    else:
        fetch(weights, path, by_hand=by_hand)
        _discard_unless_whole(path, weights, by_hand)
    return path


def _discard_unless_whole(path: Path, url: str, by_hand: str) -> None:
    """With no sum to check a download by, it must at least hold tensors."""
    from shiftlab.models.weights.statedict import read_state  # which imports torch

    try:
        read_state(path)
    except ShiftlabError as error:
        path.unlink()
        raise ShiftlabError(
            f"{references.shown(url)} did not give a whole checkpoint, so nothing was kept. "
            f"Run again, or download it by hand and {by_hand}."
        ) from error


def _from_hub(repository: str, cache: Path, by_hand: str) -> Path:
    def attempt(_: str) -> Path:
        for file in hub_cache.WEIGHTS_FILES:
            try:
                with writing(cache), suppress(RemoteEntryNotFoundError):
                    return Path(hf_hub_download(repository, file, cache_dir=cache))
            except ShiftlabError:
                raise
            except Exception as error:  # the hub lets those of its HTTP library through
                raise _download_fault(error) from error
        raise Refused(f"it has neither {' nor '.join(hub_cache.WEIGHTS_FILES)}")

    try:
        return persist(attempt, [repository], repository)
    except Refused as cause:
        raise ShiftlabError(
            f"Cannot download {repository} from Hugging Face: {cause}. Check the name and the "
            f"connection, or download the file by hand and {by_hand}."
        ) from cause


def _download_fault(error: BaseException) -> Interrupted | Refused:
    """Tell an error of the hub that may pass from one that will last."""
    if isinstance(error, LocalEntryNotFoundError):  # it wraps the reason why nothing came
        error = error.__cause__ or error
    response = getattr(error, "response", None)
    if status := getattr(response, "status_code", None):
        cause = f"the server answered {status}"
        return Interrupted(cause) if is_temporary(status) else Refused(cause)
    if isinstance(error, OfflineModeIsEnabled | ValueError):
        return Refused(str(error).rstrip("."))
    return Interrupted(f"the connection failed ({type(error).__name__})")
