"""The pixel cache under several workers. Each open image set stands for one."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest

from shiftlab.data.cache import PixelCache
from shiftlab.data.images import ImageSet
from shiftlab.errors import ShiftlabError
from tests.data.helpers import read_all

PIXELS = np.random.default_rng(0).integers(256, size=(300, 8, 8, 3), dtype=np.uint8)
LABELS = np.arange(300) % 4


@pytest.fixture
def cache(tmp_path):
    """A cache with room for two entries."""
    return PixelCache(tmp_path, capacity=2 * PIXELS.nbytes)


def open_entry(cache, key, read=lambda rows: PIXELS[rows], check=lambda: None, if_room=False):
    def load():
        return ImageSet(LABELS, tuple("abcd"), read)

    return cache.open(key, load, check, if_room=if_room)


def stored_keys(cache):
    return {path.stem for path in cache.folder.glob("*.rows")}


def test_an_entry_stays_while_a_worker_has_it_open_and_no_longer(cache):
    oldest = open_entry(cache, "a")
    for key in ("b", "c", "d"):
        open_entry(cache, key)
    assert stored_keys(cache) == {"a", "d"}
    del oldest
    open_entry(cache, "e")
    assert stored_keys(cache) == {"d", "e"}


def test_images_that_are_read_once_never_take_the_cache_past_its_limit(cache):
    readers = [open_entry(cache, key, if_room=True) for key in ("a", "b", "c", "d")]
    assert stored_keys(cache) == {"a", "b"}
    for images in readers:
        assert np.array_equal(read_all(images), PIXELS)


def test_room_is_made_before_an_entry_is_written(cache):
    keys_at_each_read = []

    def read(rows):
        keys_at_each_read.append(stored_keys(cache))
        return PIXELS[rows]

    open_entry(cache, "a")
    open_entry(cache, "b")
    open_entry(cache, "c", read)
    # The first read only finds the size of an image. The two chunks are written after it.
    assert keys_at_each_read[1:] == [{"b", "c"}, {"b", "c"}]


def test_workers_that_evict_each_others_entries_read_the_right_pixels_within_the_limit(cache):
    workers = 3

    def work(turn):
        number = turn % 7
        images = open_entry(cache, str(number), read=lambda rows: PIXELS[rows] + number)
        assert np.array_equal(read_all(images), PIXELS + number)
        return len(stored_keys(cache))

    with ThreadPoolExecutor(workers) as pool:
        most_entries = max(pool.map(work, range(60)))
    assert most_entries <= 2 * workers  # each worker's own, and the one that it is about to replace


def delete(path):
    path.unlink()


def flip_the_last_bit(path):
    content = bytearray(path.read_bytes())
    content[-1] ^= 1
    path.write_bytes(content)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-1])


@pytest.mark.parametrize("damage", [delete, flip_the_last_bit, cut_short])
def test_a_lost_or_damaged_entry_is_made_again_once_for_all_its_readers(cache, monkeypatch, damage):
    local_pread = os.pread

    def pread_on_nfs(descriptor, size, offset):
        is_deleted = os.fstat(descriptor).st_nlink == 0
        if is_deleted:
            raise OSError(errno.ESTALE, "Stale file handle")
        return local_pread(descriptor, size, offset)

    check = Mock()  # it is called each time that the entry is made
    readers = [open_entry(cache, "a", check=check) for _ in range(2)]
    monkeypatch.setattr(os, "pread", pread_on_nfs)
    damage(cache.folder / "a.rows")
    for images in readers:
        assert np.array_equal(read_all(images), PIXELS)
    assert check.call_count == 2


def test_a_vetoed_entry_leaves_nothing(cache):
    def veto():
        raise ShiftlabError("changed")

    with pytest.raises(ShiftlabError, match="changed"):
        open_entry(cache, "a", check=veto)
    assert stored_keys(cache) == set()
