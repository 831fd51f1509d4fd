"""Unpacking that stays inside its folder, and that finishes or leaves nothing."""

import gzip
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path
from typing import IO

from tqdm import tqdm

from shiftlab.data.folders.trees import bounded_digest, walk
from shiftlab.errors import ShiftlabError
from shiftlab.files import writing

_SEAL = ".seal"
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError)


def unpack(archive: Path, folder: Path) -> None:
    """Unpack a zip or tar file as the new `folder`. The caller keeps other processes out.

    A tar inside a tar becomes a folder of its name: ImageNet's training set has one for each class.
    """
    scratch = folder.with_name(f".{folder.name}.part")
    with writing(folder):
        shutil.rmtree(scratch, ignore_errors=True)  # left by a process that was killed
        scratch.mkdir(parents=True)
        try:
            size, title = archive.stat().st_size, f"Unpacking {archive.name}"
            with (
                archive.open("rb") as file,
                tqdm.wrapattr(file, "read", size, desc=title) as watched,
            ):
                (_unzip if archive.suffix == ".zip" else _untar)(watched, scratch)
            (scratch / _SEAL).write_text(_digest(scratch), encoding="ascii")
            scratch.rename(folder)
        except _DAMAGE as error:
            raise ShiftlabError(
                f"Cannot unpack {archive}: {str(error).splitlines()[0]}. Get a good copy of it."
            ) from error
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def check_seal(folder: Path) -> None:
    """Refuse a folder that is no longer what `unpack` left, since its archive is gone."""
    seal = folder / _SEAL
    if not seal.is_file() or seal.read_bytes() != _digest(folder).encode():
        raise ShiftlabError(
            f"{folder} has changed since it was unpacked. Delete that folder and run again."
        )


def _digest(folder: Path) -> str:
    return bounded_digest(folder, list(walk(folder)))


def _unzip(file: IO[bytes], folder: Path) -> None:
    with zipfile.ZipFile(file) as archive:
        archive.extractall(folder)  # zipfile strips `..` and leading slashes, and makes no links


def _untar(file: IO[bytes], folder: Path, nested: bool = False) -> None:
    with tarfile.open(fileobj=file) as archive:
        while member := archive.next():
            if not nested and member.name.endswith(".tar") and member.isfile():
                if inner := archive.extractfile(member):
                    _untar(inner, folder / Path(member.name).stem.lstrip("."), nested=True)
            else:
                archive.extract(member, folder, set_attrs=False, filter="data")
            archive.members.clear()  # type: ignore[attr-defined]  # or it keeps every header
