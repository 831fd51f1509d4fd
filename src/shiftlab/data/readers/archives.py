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

_SEAL = ".seal"  # a file in each unpacked folder, with the digest of all the others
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
            _extract(archive, scratch)
            (scratch / _SEAL).write_text(_folder_digest(scratch), encoding="ascii")
            scratch.rename(folder)
        except _DAMAGE as error:
            cause = str(error).splitlines()[0]
            raise ShiftlabError(
                f"Cannot unpack {archive}: {cause}. Get a good copy of it."
            ) from error
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def check_seal(folder: Path) -> None:
    """Refuse a folder that is no longer what `unpack` left, since its archive is gone."""
    seal = folder / _SEAL
    if not seal.is_file() or seal.read_bytes() != _folder_digest(folder).encode():
        raise ShiftlabError(
            f"{folder} has changed since it was unpacked. Delete that folder and run again."
        )


def _folder_digest(folder: Path) -> str:
    return bounded_digest(folder, list(walk(folder)))


def _extract(archive: Path, folder: Path) -> None:
    size = archive.stat().st_size
    with (
        archive.open("rb") as plain_file,
        tqdm.wrapattr(plain_file, "read", size, desc=f"Unpacking {archive.name}") as file,
    ):
        if archive.suffix == ".zip":
            _unzip(file, folder)
        else:
            _untar(file, folder)


def _unzip(file: IO[bytes], folder: Path) -> None:
    with zipfile.ZipFile(file) as archive:
        archive.extractall(folder)  # zipfile strips `..` and leading slashes, and makes no links


def _untar(file: IO[bytes], folder: Path, is_outermost: bool = True) -> None:
    with tarfile.open(fileobj=file) as archive:
        while member := archive.next():
            is_inner_tar = is_outermost and member.isfile() and member.name.endswith(".tar")
            if is_inner_tar and (inner_file := archive.extractfile(member)):
                name = Path(member.name).stem.lstrip(".")  # so that "...tar" cannot lead upwards
                _untar(inner_file, folder / name, is_outermost=False)
            else:
                archive.extract(member, folder, set_attrs=False, filter="data")
            # tarfile would otherwise keep the header of every member in memory.
            archive.members.clear()  # type: ignore[attr-defined]
