"""The file formats of other people's checkpoints, read without running any of their code."""

import zipfile
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open

from shiftlab.errors import ShiftlabError

_NO_PICKLED_CODE = "shiftlab never runs pickled code"
_ZIP_MAGIC = b"PK"
_PICKLE_MAGIC = b"\x80"
_OTHER_FORMATS = {  # by their first bytes
    b"\x89HDF": "it is an HDF5 file, as Keras writes them",
    b"\x08": "it seems to be an ONNX file",
    b"version h": "it is a Git LFS pointer, and `git lfs pull` gets the weights",
    b"<": "it is a web page",
}


def is_ours(path: Path) -> bool:
    """Whether shiftlab wrote the file, which is then for `tensorfile` to read and check."""
    try:
        with safe_open(path, framework="pt") as tensors:
            return "shiftlab" in (tensors.metadata() or {})
    except (OSError, SafetensorError):
        return False


def read(path: Path) -> Any:
    """The content of a safetensors, npz or torch file, whatever its suffix."""
    try:
        return _read(path)
    except ShiftlabError:
        raise
    except Exception as error:  # torch's restricted unpickler can fail in almost any way
        raise _unreadable(path, _why_unreadable(path)) from error


def _read(path: Path) -> Any:
    start = _first_bytes(path)
    if start[8:] == b"{":  # safetensors begins with a length in eight bytes, and a JSON header
        with safe_open(path, framework="pt") as tensors:
            return {key: tensors.get_tensor(key) for key in tensors.offset_keys()}
    if start.startswith(_ZIP_MAGIC):
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
        if any(name.endswith("/constants.pkl") for name in names):
            raise _unreadable(path, "it is a TorchScript program, which shiftlab never runs")
        if all(name.endswith(".npy") for name in names):
            with np.load(path, allow_pickle=False) as arrays:
                return {key: torch.from_numpy(arrays[key]) for key in arrays}
    with torch.serialization.safe_globals(_harmless_globals()), path.open("rb") as file:
        return torch.load(file, map_location="cpu", weights_only=True)


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(9)


def _harmless_globals() -> list[Any]:
    """What a pickle may name besides tensors.

    Training scripts often store their arguments, and scores as NumPy numbers, beside the weights.
    Without the dtype `object`, an array holds numbers alone.
    """
    number_codes = "?" + np.typecodes["AllInteger"] + np.typecodes["Float"]
    number_dtypes = {type(np.dtype(code)) for code in number_codes}
    allowed: list[Any] = [Namespace, np.ndarray, np.dtype, *number_dtypes]
    unpickle_number = np.float64().__reduce__()[0]
    unpickle_array = np.empty(0).__reduce__()[0]
    for module in ("numpy.core.multiarray", "numpy._core.multiarray"):  # NumPy 1's, and 2's
        allowed.append((unpickle_number, f"{module}.scalar"))
        allowed.append((unpickle_array, f"{module}._reconstruct"))
    return allowed


def _why_unreadable(path: Path) -> str:
    with suppress(Exception), torch.serialization.safe_globals(_harmless_globals()):
        if unsafe := torch.serialization.get_unsafe_globals_in_checkpoint(path):
            return f"it holds Python objects, such as {min(unsafe)}, and {_NO_PICKLED_CODE}"
    try:
        start = _first_bytes(path)
    except OSError as error:
        return str(error.strerror).lower()
    if start.startswith(_PICKLE_MAGIC):
        return f"it is a pickle of more than torch's tensors, and {_NO_PICKLED_CODE}"
    for magic, cause in _OTHER_FORMATS.items():
        if start.startswith(magic):
            return cause
    return f"it is damaged, or holds more than tensors, and {_NO_PICKLED_CODE}"


def _unreadable(path: Path, cause: str) -> ShiftlabError:
    return ShiftlabError(
        f"Cannot read weights from {path}: {cause}. Save the model's state_dict() alone, with "
        "torch.save or safetensors, or get the file again."
    )
