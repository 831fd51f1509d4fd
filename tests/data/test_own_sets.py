"""A user's own sets: arrays, folders of images, and generated corruptions of those."""

import numpy as np
import pytest
from PIL import Image

from shiftlab.data.readers.cifar_classes import CIFAR100
from shiftlab.errors import ShiftlabError
from tests.data.helpers import read_all

PIXELS = np.random.default_rng(0).integers(256, size=(100, 32, 32, 3), dtype=np.uint8)
LABELS = np.arange(100) % 4


@pytest.fixture
def toy_file(tmp_path):
    path = tmp_path / "toy.npz"
    np.savez(path, images=PIXELS, labels=LABELS)
    return path


@pytest.fixture
def catalog(make_catalog, toy_file):
    return make_catalog(
        toy={"kind": "arrays", "test": toy_file.name},
        toy_c={"kind": "corrupted", "base": "toy", "constants": 32},
    )


# Opening and verifying


def row_of(image):
    is_that_image = (image == PIXELS).all(axis=(1, 2, 3))
    (row,) = np.flatnonzero(is_that_image)
    return row


def test_a_subset_is_the_same_under_a_corruption(catalog):
    clean = catalog.open("toy", images=10)
    rows = np.array([row_of(image) for image in read_all(clean)])
    assert len(set(rows)) == 10
    assert rows.max() > 10  # they are not merely the first ones
    assert clean.labels.tolist() == LABELS[rows].tolist()

    faded_subset = catalog.open("toy_c", "test", "contrast", 1, images=10)
    faded = catalog.open("toy_c", "test", "contrast", 1)
    assert np.array_equal(read_all(faded_subset), faded.read(rows))


def test_a_subset_is_never_smaller_than_asked(catalog):
    with pytest.raises(ShiftlabError, match=r"101 images.* has 100"):
        catalog.open("toy", images=101)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("toy", "train"), "no 'train' split"),
        (("toy", "test", "fog", 1), "is a clean set"),
        (("toy_c",), "no corruption None"),
        (("toy_c", "test", "gaussian_noise", 9), "no severity 9"),
        (("mnist5k_strong", "test", "fog", 6), r"Choose from: 1, 2, 3, 4, 5\."),
    ],
)
def test_what_a_set_lacks_is_refused(catalog, arguments, message):
    with pytest.raises(ShiftlabError, match=message):
        catalog.open(*arguments)


def test_generated_noise_has_its_deviation_and_differs_by_row_and_seed(make_catalog, tmp_path):
    np.savez(tmp_path / "grey.npz", images=np.full((2, 32, 32), 128, np.uint8), labels=[0, 1])
    catalog = make_catalog(
        grey={"kind": "arrays", "test": "grey.npz"},
        noisy={"kind": "corrupted", "base": "grey", "constants": 32},
        reseeded={"kind": "corrupted", "base": "grey", "constants": 32, "seed": 1},
    )
    noisy = read_all(catalog.open("noisy", "test", "gaussian_noise", 5)) / 255
    reseeded = read_all(catalog.open("reseeded", "test", "gaussian_noise", 5)) / 255
    assert noisy.std() == pytest.approx(0.10, rel=0.03)
    correlations = np.corrcoef([image.ravel() for image in [*noisy, *reseeded]])
    assert np.abs(correlations - np.eye(4)).max() < 0.06
    assert catalog.spec("noisy").label == "grey with generated corruptions"


def test_a_manifest_that_cannot_be_read_is_refused(catalog):
    manifest = catalog.prepare("toy_c")
    with pytest.raises(ShiftlabError, match="new format"):
        catalog.verify("toy_c", manifest | {"format": 2})
    with pytest.raises(ShiftlabError, match="damaged"):
        catalog.verify("toy_c", {})


def test_a_manifest_notices_a_change_to_the_settings_of_its_base(make_catalog):
    manifest = make_catalog().prepare("mnist5k_c")
    with pytest.raises(ShiftlabError, match="settings of 'mnist5k'"):
        make_catalog(mnist5k={"seed": 1}).verify("mnist5k_c", manifest)


def test_a_manifest_notices_a_changed_or_lost_file_of_its_base(catalog, toy_file):
    manifest = catalog.prepare("toy_c")
    catalog.verify("toy_c", manifest)
    message = r"'toy' has changed.*dvc repro -f download"

    np.savez(toy_file, images=255 - PIXELS, labels=LABELS)
    with pytest.raises(ShiftlabError, match=message):
        catalog.verify("toy_c", manifest)

    toy_file.unlink()
    with pytest.raises(ShiftlabError, match=message):
        catalog.verify("toy_c", manifest)


# Arrays


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", ["C", "F"])
def test_arrays_are_read_however_they_were_saved(catalog, toy_file, save, order):
    classes = ("a", "b", "c", "d", "é")
    column_of_floats = LABELS[:, None].astype(float)
    save(toy_file, labels=column_of_floats, images=np.array(PIXELS, order=order), classes=classes)
    images = catalog.open("toy")
    assert np.array_equal(read_all(images), PIXELS)
    assert images.labels.tolist() == LABELS.tolist()
    assert images.classes == classes


def test_arrays_may_hold_one_hot_labels(catalog, toy_file):
    np.savez(toy_file, images=PIXELS[:2], labels=[[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]])
    assert catalog.open("toy").labels.tolist() == [2, 0]


@pytest.mark.parametrize(
    ("bad_arrays", "message"),
    [
        ({"images": PIXELS / 255}, "are float64"),
        ({"images": PIXELS.transpose(0, 3, 1, 2)}, "channels last"),
        ({"labels": LABELS[1:]}, "100 images but 99 labels"),
        ({"labels": LABELS - 1}, "not class numbers"),
        ({"labels": LABELS.astype(object)}, "as plain arrays"),
        ({"classes": ["a", "b"]}, "label 3 but 2 classes"),
    ],
)
def test_bad_arrays_are_named(catalog, toy_file, bad_arrays, message):
    arrays = {"images": PIXELS, "labels": LABELS} | bad_arrays
    np.savez(toy_file, **arrays)
    with pytest.raises(ShiftlabError, match=message):
        catalog.prepare("toy")


def test_a_cut_file_of_arrays_is_named(catalog, toy_file):
    toy_file.write_bytes(toy_file.read_bytes()[:5000])
    with pytest.raises(ShiftlabError, match=r"Cannot read .*toy\.npz"):
        catalog.prepare("toy")


def test_real_samples_open_as_own_sets(make_catalog, shared):
    catalog = make_catalog(
        my_usps={"kind": "arrays", "test": str(shared / "data" / "usps_test.npz")},
        my_cifar={"kind": "arrays", "test": str(shared / "data" / "cifar100_test.npz")},
    )
    usps = catalog.open("my_usps")
    assert np.bincount(usps.labels).tolist() == [359, 264, 198, 166, 200, 160, 170, 147, 166, 177]
    assert usps.read(np.arange(2)).shape == (2, 32, 32, 3)
    assert catalog.open("my_cifar").classes == CIFAR100


# Folders


def save_photos(folder, paths):
    """Save the first rows of `PIXELS`, one under each path."""
    for row, path in enumerate(paths):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(PIXELS[row]).save(folder / path)


@pytest.fixture
def with_pets(make_catalog, tmp_path):
    """A catalogue with the set `pets`, whose test split has no cat."""
    save_photos(tmp_path / "train", ["cat/1.png", "dog/1.png", "élan/1.png"])
    save_photos(tmp_path / "test", ["a.bmp", "b.bmp"])
    (tmp_path / "labels.csv").write_text("path,label\nb.bmp,dog\na.bmp,élan\n", encoding="utf-8")
    return make_catalog(
        pets={
            "kind": "folder",
            "train": "train",
            "test": "test",
            "test_labels": "labels.csv",
            "crop": 32,
        }
    )


def test_a_folders_test_classes_are_numbered_as_in_train(with_pets):
    images = with_pets.open("pets")
    assert images.classes == ("cat", "dog", "élan")
    assert images.labels.tolist() == [2, 1]
    assert np.array_equal(read_all(images), PIXELS[:2])


def test_a_manifest_notices_that_two_images_of_one_size_were_swapped(with_pets, tmp_path):
    manifest = with_pets.prepare("pets")
    save_photos(tmp_path / "test", ["b.bmp", "a.bmp"])
    with pytest.raises(ShiftlabError, match=r"has changed .*\(test\)"):
        with_pets.verify("pets", manifest)


def test_a_damaged_image_is_found_before_any_run(with_pets, tmp_path):
    (tmp_path / "train" / "cat" / "2.png").write_text("no picture")
    with pytest.raises(ShiftlabError, match=r"2\.png is damaged"):
        with_pets.prepare("pets")


def test_wnid_folders_keep_their_imagenet_numbers(make_catalog, tmp_path):
    save_photos(tmp_path / "val", ["n01440764/1.png", "n03888257/1.png"])
    images = make_catalog(few={"kind": "folder", "test": "val"}).open("few")
    assert images.labels.tolist() == [0, 701]
    assert len(images.classes) == 1000
    assert read_all(images).shape == (2, 224, 224, 3)
