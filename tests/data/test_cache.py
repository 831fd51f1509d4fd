"""The pixel cache under several workers. Each open image set stands for one."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from shiftlab.data.cache import PixelCache
from shiftlab.data.images import ImageSet
from shiftlab.errors import ShiftlabError

PIXELS = np.random.default_rng(0).integers(256, size=(300, 8, 8, 3), dtype=np.uint8)
IMAGES, ROWS = ImageSet(np.arange(300) % 4, tuple("abcd"), PIXELS.__getitem__), np.arange(300)


@pytest.fixture
def cache(tmp_path):
    return PixelCache(tmp_path, capacity=2 * PIXELS.nbytes)


def use(cache, key, images=IMAGES, check=lambda: None):
    return cache.open(key, lambda: images, check)


def held(cache):
    return "".join(sorted(path.stem for path in cache.folder.glob("*.rows")))


def test_an_entry_stays_while_a_worker_has_it_open_and_no_longer(cache):
    oldest = use(cache, "a")
    for key in "bcd":
        use(cache, key)
    assert held(cache) == "ad"
    del oldest
    use(cache, "e")
    assert held(cache) == "de"


def test_images_that_are_read_once_never_take_the_cache_past_its_limit(cache):
    readers = [cache.open(key, lambda: IMAGES, lambda: None, if_room=True) for key in "abcd"]
    assert held(cache) == "ab"
    assert all(np.array_equal(images.read(ROWS), PIXELS) for images in readers)


def test_room_is_made_before_an_entry_is_written(cache):
    seen = []
    use(cache, "a"), use(cache, "b")
    use(cache, "c", replace(IMAGES, read=lambda rows: seen.append(held(cache)) or PIXELS[rows]))
    assert seen[1:] == ["bc", "bc"]


def test_workers_that_evict_each_others_entries_read_the_right_pixels_within_the_limit(cache):
    def work(turn):
        key = turn % 7
        images = use(cache, str(key), replace(IMAGES, read=lambda rows: PIXELS[rows] + key))
        return np.array_equal(images.read(ROWS), PIXELS + key), len(held(cache))

    with ThreadPoolExecutor(3) as pool:
        right, entries = zip(*pool.map(work, range(60)), strict=True)
    assert all(right)
    assert max(entries) <= 2 * 3  # each worker's own, and the one that it is about to replace


@pytest.mark.parametrize("harm", ["stale handle", "flipped bit", "cut short"])
def test_a_lost_or_damaged_entry_is_made_again_once_for_all_its_readers(cache, monkeypatch, harm):
    checks, rows, pread = [], cache.folder / "a.rows", os.pread
    readers = [use(cache, "a", check=lambda: checks.append(1)) for _ in range(2)]

    def as_on_nfs(descriptor, *where):
        if not os.fstat(descriptor).st_nlink:
            raise OSError(errno.ESTALE, "Stale file handle")
        return pread(descriptor, *where)

    monkeypatch.setattr(os, "pread", as_on_nfs)
    if harm == "stale handle":
        rows.unlink()
    else:
        flipped = bytes([PIXELS.flat[-1] ^ 1])
        rows.write_bytes(PIXELS.tobytes()[:-1] + (b"" if harm == "cut short" else flipped))
    assert all(np.array_equal(images.read(ROWS), PIXELS) for images in readers)
    assert len(checks) == 2


def test_a_vetoed_entry_leaves_nothing(cache):
    def veto():
        raise ShiftlabError("changed")

    with pytest.raises(ShiftlabError, match="changed"):
        use(cache, "a", check=veto)
    assert held(cache) == ""
