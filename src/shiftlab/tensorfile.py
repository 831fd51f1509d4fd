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
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load, save

from shiftlab.errors import ShiftlabError
from shiftlab.files import atomic

Arrays = Mapping[str, NDArray[Any]]

_HEADER_KEY = "shiftlab"
_LENGTH_BYTES = 8  # a safetensors file begins with the length of its JSON index
_DAMAGE = (SafetensorError, gzip.BadGzipFile, zlib.error, EOFError, KeyError, TypeError, ValueError)


class Contents(NamedTuple):
    arrays: dict[str, NDArray[Any]]
    info: dict[str, Any]


class File(NamedTuple):
    header: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


def arrays_digest(arrays: Arrays, info: Any = None) -> str:
    """The SHA-256 of `info` and of every array's name, type, shape and values."""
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
    """The bytes of a `kind` file of format `version`."""
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    info_as_read = json.loads(json.dumps(info))  # the digest must be of what a reader will see
    header = {
        "format": kind,
        "version": version,
        "info": info_as_read,
        "sha256": arrays_digest(contiguous, info_as_read),
    }
    if stamp:
        header["stamp"] = stamp
    return save(contiguous, {_HEADER_KEY: json.dumps(header, sort_keys=True)})


def compress(content: bytes) -> bytes:
    """Compress with gzip, leaving out the time so that equal contents give equal bytes."""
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
        return _open(path, with_arrays=False).header
    except (OSError, *_DAMAGE):
        return {}


def read(path: Path, kind: str, version: int, cure: str) -> Contents:
    """The arrays and info of a `kind` file of format `version` or older.

    `cure` tells the user how to make the file again if it is absent or damaged.
    """
    header, arrays = read_with_header(path, kind, version, cure)
    return Contents(arrays, header["info"])


def read_with_header(path: Path, kind: str, version: int, cure: str) -> File:
    """Read and check a file as `read` does, and keep its whole header."""
    if not path.is_file():
        raise ShiftlabError(f"There is no {kind} file at {path}. {cure}")
    damaged = ShiftlabError(f"{path} is damaged, cut short, or not a shiftlab {kind} file. {cure}")
    try:
        header, arrays = _open(path, with_arrays=True)
        stored_kind = header["format"]
        is_newer = header["version"] > version
        info = header["info"]
        stored_digest = header["sha256"]
    except _DAMAGE as error:
        raise damaged from error
    if stored_kind != kind:
        raise ShiftlabError(f"{path} is a {stored_kind} file, not a {kind} file. {cure}")
    if is_newer:
        raise ShiftlabError(
            f"{path} has {kind} format {header['version']}, and this shiftlab reads up to "
            f"{version}. Upgrade shiftlab to open it."
        )
    if arrays_digest(arrays, info) != stored_digest:
        raise damaged
    return File(header, arrays)


def _open(path: Path, with_arrays: bool) -> File:
    arrays = {}
    if path.suffix == ".gz":
        content = gzip.decompress(path.read_bytes())
        metadata = _metadata_in(content)
        if with_arrays:
            arrays = load(content)
    else:
        with safe_open(path, framework="np") as file:
            metadata = file.metadata()
            if with_arrays:
                arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
    header = dict(json.loads(metadata[_HEADER_KEY]))
    return File(header, arrays)


def _metadata_in(content: bytes) -> dict[str, str]:
    """The metadata of safetensors that are in memory. The library reads it only from a path."""
    length = int.from_bytes(content[:_LENGTH_BYTES], "little")
    index = json.loads(content[_LENGTH_BYTES : _LENGTH_BYTES + length])
    return index["__metadata__"]
