"""The images in a folder, and the classes that its subfolders give them."""

import unicodedata

import pytest

from shiftlab.data.folders.listing import scan
from shiftlab.errors import ShiftlabError
from tests.data.helpers import touch_files

CAFE_ON_MACOS = unicodedata.normalize("NFD", "café")


def test_class_folders_among_junk(tmp_path):
    images = [f"{CAFE_ON_MACOS}/a, b.JPG", "dog/2024/c.WebP", "dog/b.tiff"]
    junk = [".DS_Store", "dog/Thumbs.db", "dog/._b.tiff", ".git/x.png", "__MACOSX/dog/b.tiff"]
    touch_files(tmp_path, *reversed(images), *junk, "dog/d.heic")
    listing = scan(tmp_path)
    assert listing.paths == images
    assert listing.labels == ["café", "dog", "dog"]
    assert listing.skipped == ["dog/d.heic"]
    assert scan(tmp_path, classes=["Dog", "Café"]).labels == ["Café", "Dog", "Dog"]


def test_a_flat_folder_has_no_labels(tmp_path):
    touch_files(tmp_path, "b.png", "a.jpeg")
    assert scan(tmp_path).labels is None


def test_images_may_lie_beside_subfolders_only_if_those_are_not_classes(tmp_path):
    touch_files(tmp_path, "b.png", "a.jpeg", "dog/c.png")
    with pytest.raises(ShiftlabError, match=r"a\.jpeg lies beside the class folders"):
        scan(tmp_path)
    assert scan(tmp_path, labelled=False).paths == ["a.jpeg", "b.png", "dog/c.png"]


def test_links_are_followed_but_not_in_circles(tmp_path):
    touch_files(tmp_path, "store/a.png", "set/cat/b.png")
    (tmp_path / "set/dog").symlink_to(tmp_path / "store")
    (tmp_path / "set/cat/up").symlink_to(tmp_path / "set")
    assert scan(tmp_path / "set").paths == ["cat/b.png", "dog/a.png"]


def test_an_absent_folder_is_refused(tmp_path):
    with pytest.raises(ShiftlabError, match="absent is not a folder"):
        scan(tmp_path / "absent")


def test_a_folder_without_images_is_refused(tmp_path):
    touch_files(tmp_path, "a.heic", ".DS_Store")
    with pytest.raises(ShiftlabError, match=r"holds no images.*a\.heic"):
        scan(tmp_path)


def test_a_folder_of_an_unknown_class_is_refused(tmp_path):
    touch_files(tmp_path, "dgo/a.png")
    with pytest.raises(ShiftlabError, match=r"a\.png has the unknown class 'dgo'.*mean 'dog'"):
        scan(tmp_path, classes=["cat", "dog"])
