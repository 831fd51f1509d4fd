"""Getting a weights file onto this machine, and checking that it is the one meant."""

from pathlib import Path
from typing import Any

from huggingface_hub import errors, hf_hub_download

from shiftlab.data.download import fetch
from shiftlab.errors import ShiftlabError
from shiftlab.files import atomic, file_digest, value_digest
from shiftlab.models import references
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.statedict import read_state


def from_hub(weights: str) -> Path:
    """The file of a timm tag or a hub repository, from Hugging Face's cache if it is there."""
    if path := references.cached(weights):
        return path
    repository = references.repository(weights)
    try:
        try:
            return Path(hf_hub_download(repository, references.HUB_FILES[0]))
        except errors.RemoteEntryNotFoundError:  # older repositories have no safetensors
            return Path(hf_hub_download(repository, references.HUB_FILES[1]))
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        raise ShiftlabError(
            f"Cannot download {repository} from Hugging Face ({type(error).__name__}). Check the "
            "name, the connection and the disk, or get the file by other means and give its path."
        ) from error


def checked_digest(path: Path, expected: str | None, cure: str) -> str:
    digest = file_digest(path)
    if expected not in (None, digest):
        raise ShiftlabError(f"{path} has the SHA-256 {digest}, not {expected}. {cure}")
    return digest


def _from_url(url: str, path: Path, checksum: str | None) -> None:
    try:
        fetch(url, path, checksum and f"sha256:{checksum}")
    except ShiftlabError as error:
        raise ShiftlabError(f"{error} A copy saved as {path} is also found.") from error
    if checksum is None:  # then being readable is the only sign of a whole file
        try:
            read_state(path)
        except ShiftlabError:
            path.unlink()
            raise


def fetch_weights(catalog: ModelCatalog, name: str) -> dict[str, Any]:
    """Download or find a model's starting weights, and return a manifest that identifies them.

    A download without a pinned checksum has one recorded, and must match it from then on.
    """
    spec = catalog.spec(name)
    if spec.weights is None:
        return {"weights": None, "sha256": None, "bytes": 0}
    if problems := catalog.problems(name):
        raise ShiftlabError("\n".join(problems))
    kind, expected = references.kind(spec.weights), spec.checksum
    record = catalog.root / "weights" / f"{value_digest(spec.weights)[:16]}.sha256"
    cure = f"Replace or delete the file, or set models.{name}.checksum if the change is meant."
    if expected is None and kind != "file" and record.is_file():
        expected = record.read_text().strip()
    path = catalog.path(name) or from_hub(spec.weights)
    if kind == "url":
        _from_url(spec.weights, path, expected)
    digest = checked_digest(path, expected, cure)
    if expected is None and kind != "file":
        with atomic(record) as scratch:
            scratch.write_text(f"{digest}\n")
    shown = references.shown(spec.weights)
    return {"weights": shown, "sha256": digest, "bytes": path.stat().st_size}
