"""The container of weights, moment files and run records."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from shiftlab import tensorfile
from shiftlab.errors import ShiftlabError

ARRAYS = {"transposed": np.arange(6.0).reshape(2, 3).T, "labels": np.array([3, 1], np.int16)}
INFO = {"classes": ["cat", "élan"]}
STAMP = {"name": "a run"}
CURE = "Make it again."


@pytest.fixture(params=["run.safetensors", "run.safetensors.gz"])
def path(request, tmp_path):
    """A `run` file of format 2, plain or compressed."""
    path = tmp_path / request.param
    content = tensorfile.pack("run", 2, ARRAYS, INFO, STAMP)
    if path.suffix == ".gz":
        content = tensorfile.compress(content)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("readers_version", [2, 3])
def test_what_was_written_is_read_by_this_and_later_versions(path, readers_version):
    contents = tensorfile.read(path, "run", readers_version, CURE)
    np.testing.assert_equal(contents.arrays, ARRAYS)
    assert contents.info == INFO
    assert tensorfile.peek(path)["stamp"] == STAMP


def test_other_programs_can_read_the_arrays(tmp_path):
    tensorfile.write(tmp_path / "file", "run", 1, ARRAYS, INFO)
    np.testing.assert_equal(load_file(tmp_path / "file"), ARRAYS)


def test_equal_contents_give_equal_bytes_in_any_order():
    reordered = dict(reversed(ARRAYS.items()))
    first = tensorfile.pack("run", 1, ARRAYS, {"a": 1, "b": 2})
    second = tensorfile.pack("run", 1, reordered, {"b": 2, "a": 1})
    assert first == second


def test_another_kind_or_a_newer_format_is_refused(path):
    with pytest.raises(ShiftlabError, match="is a run file, not a weights file"):
        tensorfile.read(path, "weights", 2, CURE)
    with pytest.raises(ShiftlabError, match="Upgrade shiftlab"):
        tensorfile.read(path, "run", 1, CURE)


def test_one_changed_bit_is_noticed(path):
    content = bytearray(path.read_bytes())
    content[-1] ^= 1
    path.write_bytes(content)
    with pytest.raises(ShiftlabError, match=f"is damaged.*{CURE}"):
        tensorfile.read(path, "run", 2, CURE)


def test_a_cut_file_is_refused_and_has_no_header(path):
    path.write_bytes(path.read_bytes()[:50])
    assert tensorfile.peek(path) == {}
    with pytest.raises(ShiftlabError, match=f"is damaged.*{CURE}"):
        tensorfile.read(path, "run", 2, CURE)
