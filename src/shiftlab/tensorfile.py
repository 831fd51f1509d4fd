"""The container of weights, moment files and run records: safetensors, versioned and summed.

One metadata entry, `shiftlab`, holds a JSON header: the `format`, its `version`, the caller's
`info`, and a SHA-256 over that info and every array. Work of a study also has a `stamp`,
which says what it was made of. Equal contents give equal bytes.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from shiftlab.errors import ShiftlabError
from shiftlab.files import atomic

Arrays = Mapping[str, NDArray[Any]]


def arrays_digest(arrays: Arrays, info: Any = None) -> str:
    digest = hashlib.sha256(json.dumps(info, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def write(
    path: Path,
    kind: str,
    version: int,
    arrays: Arrays,
    info: Mapping[str, Any],
    stamp: Mapping[str, Any] | None = None,
) -> None:
    packed = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    plain = json.loads(json.dumps(info))
    header = {"format": kind, "version": version, "info": plain}
    header["sha256"] = arrays_digest(packed, plain)
    if stamp:
        header["stamp"] = stamp
    with atomic(path) as scratch:
        scratch.write_bytes(save(packed, {"shiftlab": json.dumps(header, sort_keys=True)}))


def peek(path: Path) -> dict[str, Any]:
    """The header alone, unchecked. It is empty if the file has none that can be read."""
    try:
        with safe_open(path, framework="np") as file:
            return dict(json.loads(file.metadata()["shiftlab"]))
    except (OSError, SafetensorError, KeyError, TypeError, ValueError):
        return {}


def read(
    path: Path, kind: str, version: int, cure: str
) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
    """The arrays and info of a `kind` file of format `version` or older.

    `cure` tells the user how to make the file again if it is absent or damaged.
    """
    if not path.is_file():
        raise ShiftlabError(f"There is no {kind} file at {path}. {cure}")
    damaged = ShiftlabError(f"{path} is damaged, cut short, or not a shiftlab {kind} file. {cure}")
    try:
        with safe_open(path, framework="np") as file:
            header = json.loads(file.metadata()["shiftlab"])
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
        found, newer = header["format"], header["version"] > version
        info, expected = header["info"], header["sha256"]
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise damaged from error
    if found != kind:
        raise ShiftlabError(f"{path} is a {found} file, not a {kind} file. {cure}")
    if newer:
        raise ShiftlabError(
            f"{path} has {kind} format {header['version']}, and this shiftlab reads up to "
            f"{version}. Upgrade shiftlab to open it."
        )
    if arrays_digest(arrays, info) != expected:
        raise damaged
    return arrays, info
