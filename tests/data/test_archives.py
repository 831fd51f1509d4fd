"""Unpacking stays inside its folder, and finishes or leaves nothing."""

import io
import random
import tarfile
import zipfile

import pytest

from shiftlab.data.readers import archives
from shiftlab.errors import ShiftlabError
from tests import miniatures
from tests.data.helpers import names_in


def file_outside():
    return tarfile.TarInfo("../escaped")


def link_to_outside():
    member = tarfile.TarInfo("link")
    member.type = tarfile.SYMTYPE
    member.linkname = "../escaped"
    return member


@pytest.mark.parametrize("make_member", [file_outside, link_to_outside])
def test_a_tar_cannot_write_outside_its_folder(tmp_path, make_member):
    with tarfile.open(tmp_path / "bad.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("fine"), io.BytesIO())
        archive.addfile(make_member(), io.BytesIO())
    with pytest.raises(ShiftlabError, match="outside the destination"):
        archives.unpack(tmp_path / "bad.tar", tmp_path / "out")
    assert names_in(tmp_path) == ["bad.tar"]


def test_a_zip_cannot_write_outside_its_folder(tmp_path):
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as archive:
        archive.writestr("../escaped", "text")
    archives.unpack(tmp_path / "bad.zip", tmp_path / "out")
    assert list(tmp_path.rglob("escaped")) == [tmp_path / "out" / "escaped"]


@pytest.mark.parametrize("compress", [False, True])
def test_a_cut_archive_leaves_nothing_and_a_killed_unpacking_is_redone(tmp_path, compress):
    incompressible = random.Random(0).randbytes(2**20)
    whole = miniatures.tar({"a": b"1", "b": incompressible}, compress)
    archive = tmp_path / "set.tar"
    archive.write_bytes(whole[:500_000])
    with pytest.raises(ShiftlabError, match="Cannot unpack"):
        archives.unpack(archive, tmp_path / "out")
    assert names_in(tmp_path) == ["set.tar"]

    left_by_a_killed_process = tmp_path / ".out.part" / "stale"
    left_by_a_killed_process.mkdir(parents=True)
    archive.write_bytes(whole)
    archives.unpack(archive, tmp_path / "out")
    assert names_in(tmp_path / "out") == [".seal", "a", "b"]
