"""The container of weights, moment files and run records: safetensors, versioned and summed.

One metadata entry, `shiftlab`, holds a JSON header: the `format`, its `version`, the caller's
`info`, and a SHA-256 over that info and every array. Work of a study also has a `stamp`,
which says what it was made of. Equal contents give equal bytes. A file whose name ends in `.gz`
is the same, compressed.
"""

import gzip
import hashlib
import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load, save

from shiftlab.errors import ShiftlabError
from shiftlab.files import atomic

Arrays = Mapping[str, NDArray[Any]]
_DAMAGE = (SafetensorError, gzip.BadGzipFile, zlib.error, EOFError, KeyError, TypeError, ValueError)


def arrays_digest(arrays: Arrays, info: Any = None) -> str:
    digest = hashlib.sha256(json.dumps(info, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def pack(
    kind: str,
    version: int,
    arrays: Arrays,
    info: Mapping[str, Any],
    stamp: Mapping[str, Any] | None = None,
) -> bytes:
    packed = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    plain = json.loads(json.dumps(info))
    header = {"format": kind, "version": version, "info": plain}
    header["sha256"] = arrays_digest(packed, plain)
    if stamp:
        header["stamp"] = stamp
    return save(packed, {"shiftlab": json.dumps(header, sort_keys=True)})


def compress(content: bytes) -> bytes:
    return gzip.compress(content, mtime=0)


def write(
    path: Path,
    kind: str,
    version: int,
    arrays: Arrays,
    info: Mapping[str, Any],
    stamp: Mapping[str, Any] | None = None,
) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(pack(kind, version, arrays, info, stamp))


def peek(path: Path) -> dict[str, Any]:
    """The header alone, unchecked. It is empty if the file has none that can be read."""
    try:
        return _open(path, with_arrays=False)[0]
    except (OSError, *_DAMAGE):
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
        header, arrays = _open(path, with_arrays=True)
        found, newer = header["format"], header["version"] > version
        info, expected = header["info"], header["sha256"]
    except _DAMAGE as error:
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


def _open(path: Path, with_arrays: bool) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    if path.suffix == ".gz":
        content = gzip.decompress(path.read_bytes())
        end = 8 + int.from_bytes(content[:8], "little")
        metadata = json.loads(content[8:end])["__metadata__"]
        arrays = load(content) if with_arrays else {}
    else:
        with safe_open(path, framework="np") as file:
            metadata = file.metadata()
            names = file.offset_keys() if with_arrays else []
            arrays = {name: file.get_tensor(name) for name in names}
    return dict(json.loads(metadata["shiftlab"])), arrays
