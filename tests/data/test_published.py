"""The published sets, as miniatures from a mirror or in a user's own copy."""

import hashlib
import io
import json
import os
import pickle
import shutil
import tarfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

from shiftlab.data.builtin import OFFICIAL
from shiftlab.data.catalog import DataCatalog
from shiftlab.data.corruptions import CORRUPTIONS
from shiftlab.data.readers import cifar
from shiftlab.data.readers.imagenet_classes import WNIDS
from shiftlab.errors import ShiftlabError
from tests import miniatures, mirror
from tests.data.helpers import read_all, touch_files, write_files

NEVER_DOWNLOADED = {"imagenet_r", "imagenet_a", "imagenet_v2"}
BILINEAR = Image.Resampling.BILINEAR


@pytest.fixture(scope="module")
def server(mirror_folder):
    with mirror.serve(mirror_folder) as server:
        yield server


@pytest.fixture(scope="module")
def manifests(server):
    """The manifest of each set, once it has been downloaded."""
    catalog = DataCatalog(mirror.overrides(server.url), server.folder / "data")
    names = [name for name in [*OFFICIAL, "imagenet_noise"] if name not in NEVER_DOWNLOADED]
    return {name: catalog.prepare(name) for name in names}


@pytest.fixture(scope="module")
def downloaded(server, manifests):
    """A catalogue whose root holds every set."""
    return DataCatalog(mirror.overrides(server.url), server.folder / "data")


@pytest.fixture
def fresh_catalog(server, make_catalog):
    """Make a catalogue with a root of its own. Each keyword gives further keys for one set."""

    def make(**further_keys):
        datasets = mirror.overrides(server.url)
        for name, keys in further_keys.items():
            datasets[name] |= keys
        server.requests.clear()
        return make_catalog(**datasets)

    return make


def order_by_checksum(pixels):
    """The order of every CIFAR split but CIFAR-10's test images."""
    planes = pixels.transpose(0, 3, 1, 2)
    return np.argsort([hashlib.md5(image.tobytes()).hexdigest() for image in planes])


def extract(archive, folder):
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")


def extract_set(name, folder):
    for archive in miniatures.published_files()[name].values():
        extract(archive, folder)


def write_photos(folder, paths):
    write_files(folder, {path: miniatures.photo(path) for path in paths})


def modification_times(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


def unverified(manifest):
    return manifest | {"verified": False}


# What the sets hold


def test_every_set_is_prepared_once_and_verifies(server, downloaded, manifests):
    server.requests.clear()
    for name, manifest in manifests.items():
        text = json.dumps(manifest)
        assert str(server.folder) not in text
        assert server.url not in text
        assert downloaded.present(name)
        assert not downloaded.spec(name).official
        assert manifest["splits"]["test"] == downloaded.count(name)
        downloaded.verify(name, json.loads(text))
    assert downloaded.prepare("cifar10") == manifests["cifar10"]
    assert downloaded.prepare("svhn") == manifests["svhn"]
    assert server.requests == []
    archives_left = (server.folder / "data" / "_shiftlab").rglob("[!.]*.tar*")
    assert list(archives_left) == []


@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize(
    ("name", "stored_side", "side", "grey", "classes"),
    [
        ("cifar10", 32, 32, False, 10),
        ("cifar100", 32, 32, False, 100),
        ("svhn", 32, 32, False, 10),
        ("mnist", 28, 28, True, 10),
        ("mnist_m", 28, 28, False, 10),
        ("usps", 16, 32, True, 10),
    ],
)
def test_small_sets_keep_pixels_and_labels(
    downloaded, name, stored_side, side, grey, classes, split
):
    stored = [Image.fromarray(image) for image in miniatures.pixels(split, stored_side, grey)]
    pixels = np.stack([image.convert("RGB").resize((side, side), BILINEAR) for image in stored])
    labels = miniatures.labels(split, classes)
    if (name, split) in {("cifar10", "train"), ("cifar100", "train"), ("cifar100", "test")}:
        order = order_by_checksum(pixels)
        pixels = pixels[order]
        labels = labels[order]

    images = downloaded.open(name, split)
    rows = np.random.default_rng(0).permutation(len(images))
    assert np.array_equal(images.read(rows), pixels[rows])
    assert images.labels.tolist() == labels.tolist()
    assert images.labels.dtype == np.int64
    assert len(images.classes) == classes


@pytest.mark.parametrize("classes", [10, 100])
def test_a_cifar_severity_is_its_fifth_of_the_rows(downloaded, classes):
    name = f"cifar{classes}_c"
    clean = downloaded.open(f"cifar{classes}")
    for severity in range(1, 6):
        images = downloaded.open(name, "test", "fog", severity)
        assert np.array_equal(read_all(images), miniatures.corrupted_pixels("fog", severity))
        assert images.labels.tolist() == miniatures.labels("test", classes).tolist()
        assert images.classes == clean.classes
    for severity in (0, 6):
        with pytest.raises(ShiftlabError, match=f"no severity {severity} .* 1, 2, 3, 4, 5"):
            downloaded.open(name, "test", "gaussian_noise", severity)


def test_memory_does_not_grow_with_the_corruptions(downloaded):
    tracemalloc.start()
    for corruption in CORRUPTIONS:
        read_all(downloaded.open("cifar10_c", "test", corruption, 5))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    bytes_of_one_corruption = 5 * miniatures.corrupted_pixels("fog", 5).nbytes
    assert peak_bytes < bytes_of_one_corruption


def as_in_imagenet(path):
    photo = Image.open(io.BytesIO(miniatures.photo(path)))
    return crop_224(photo.resize((341, 256), BILINEAR), left=58, top=16)


def as_in_sketch(path):
    photo = Image.open(io.BytesIO(miniatures.photo(path)))
    return crop_224(photo.resize((298, 224), BILINEAR), left=37, top=0)


def as_in_imagenet_c(path):
    return Image.open(io.BytesIO(miniatures.corrupted_photo(path, "shot_noise", 3)))


def as_in_robustbench(path):
    return crop_224(as_in_imagenet_c(path).resize((256, 256), BILINEAR), left=16, top=16)


def crop_224(image, left, top):
    return image.crop((left, top, left + 224, top + 224))


@pytest.mark.parametrize(
    ("name", "part", "paths", "expected_image"),
    [
        ("imagenet", ["train"], miniatures.TRAIN_PATHS, as_in_imagenet),
        ("imagenet", ["test"], miniatures.VAL_PATHS, as_in_imagenet),
        ("imagenet_sketch", ["test"], miniatures.SKETCH_PATHS, as_in_sketch),
        ("imagenet_c", ["test", "shot_noise", 3], miniatures.VAL_PATHS, as_in_imagenet_c),
        (
            "imagenet_c_5000",
            ["test", "shot_noise", 3],
            miniatures.ROBUSTBENCH_PATHS,
            as_in_robustbench,
        ),
    ],
)
def test_photographs_have_true_classes_and_geometry(downloaded, name, part, paths, expected_image):
    images = downloaded.open(name, *part)
    assert images.labels.tolist() == [WNIDS.index(miniatures.wnid_of(path)) for path in paths]
    assert images.classes == WNIDS
    for path, pixels in zip(paths, read_all(images), strict=True):
        assert np.array_equal(pixels, expected_image(path))


def test_generated_imagenet_noise_has_severities_six_to_eight(downloaded):
    noisy = downloaded.open("imagenet_noise", "test", "gaussian_noise", 8, images=2)
    clean = downloaded.open("imagenet", images=2)
    assert noisy.labels.tolist() == clean.labels.tolist()
    assert np.std(read_all(noisy) / 255 - read_all(clean) / 255) > 0.15
    sigmas = [downloaded.noise_sigma("imagenet_noise", severity) for severity in (6, 7, 8)]
    assert sigmas == [0.5, 0.6, 0.7]


# A user's copy of ImageNet


def write_flat_validation_folder(folder):
    for path in miniatures.VAL_PATHS:
        write_files(folder, {miniatures.file_name_of(path): miniatures.photo(path)})


def add_the_devkit(copy):
    devkit = miniatures.published_files()["imagenet"][miniatures.DEVKIT]
    (copy / miniatures.DEVKIT).write_bytes(devkit)


def add_the_unpacked_devkit(copy):
    extract(miniatures.published_files()["imagenet"][miniatures.DEVKIT], copy)


def add_kaggles_solution(copy):
    lines = ["ImageId,PredictionString"]
    for path in miniatures.VAL_PATHS:
        lines.append(f"{Path(path).stem},{miniatures.wnid_of(path)} 1 2 3 4 ")
    (copy / "LOC_val_solution.csv").write_text("\n".join(lines))


@pytest.fixture
def assert_copy_is_imagenet(downloaded, manifests, tmp_path):
    """Check that a catalogue reads the same set from `copy`, and writes nothing."""

    def check(catalog, copy):
        before = modification_times(copy)
        assert catalog.problems("imagenet") == []
        assert catalog.prepare("imagenet") == unverified(manifests["imagenet"])
        expected = read_all(downloaded.open("imagenet"))
        assert np.array_equal(read_all(catalog.open("imagenet")), expected)
        assert modification_times(copy) == before
        assert not (tmp_path / "root").exists()

    return check


def test_imagenet_in_class_folders_needs_no_devkit(
    fresh_catalog, assert_copy_is_imagenet, tmp_path
):
    copy = tmp_path / "copy"
    write_photos(copy / "train", miniatures.TRAIN_PATHS)
    write_photos(copy / "val", miniatures.VAL_PATHS)
    touch_files(copy / "val", ".DS_Store")
    assert_copy_is_imagenet(fresh_catalog(imagenet={"path": "copy"}), copy)


@pytest.mark.parametrize(
    ("folder_of_splits", "add_labels"),
    [
        (".", add_the_devkit),
        (".", add_the_unpacked_devkit),
        ("ILSVRC/Data/CLS-LOC", add_kaggles_solution),
    ],
)
def test_a_flat_validation_folder_gives_the_same_set_once_it_has_labels(
    fresh_catalog, assert_copy_is_imagenet, tmp_path, folder_of_splits, add_labels
):
    copy = tmp_path / "copy"
    splits = copy / folder_of_splits
    write_photos(splits / "train", miniatures.TRAIN_PATHS)
    write_flat_validation_folder(splits / "val")
    touch_files(splits / "val", ".DS_Store")
    catalog = fresh_catalog(imagenet={"path": "copy"})
    (problem,) = catalog.problems("imagenet")
    assert miniatures.DEVKIT in problem
    add_labels(copy)
    assert_copy_is_imagenet(catalog, copy)


def test_missing_imagenet_says_what_to_put_where(tmp_path):
    catalog = DataCatalog({}, tmp_path)
    (problem,) = catalog.problems("imagenet_noise")
    for file in miniatures.published_files()["imagenet"]:
        assert str(tmp_path / "imagenet" / file) in problem
    assert not catalog.present("imagenet")
    assert catalog.problems("imagenet_c") == []


# A user's copy of another set


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("cifar10", "."),
        ("cifar100_c", "."),
        ("mnist_m", "MNISTM/processed"),
        ("imagenet_c", "ImageNet-C"),
    ],
)
def test_an_unpacked_copy_in_a_read_only_root_is_used(
    server, fresh_catalog, manifests, tmp_path, name, folder
):
    root = tmp_path / "root"
    extract_set(name, root / folder)
    root.chmod(0o555)
    before = modification_times(root)
    assert fresh_catalog().prepare(name) == unverified(manifests[name])
    assert modification_times(root) == before
    assert server.requests == []


@pytest.mark.parametrize("name", ["cifar100", "svhn", "imagenet_sketch"])
def test_a_users_files_are_checked_and_left_alone(server, fresh_catalog, manifests, tmp_path, name):
    copy = shutil.copytree(server.folder / name, tmp_path / "mes données")
    catalog = fresh_catalog(**{name: {"path": str(copy)}})
    file = min(copy.iterdir())
    published = file.read_bytes()
    damaged = published[::-1]

    file.write_bytes(damaged)
    with pytest.raises(ShiftlabError, match="is not the published file"):
        catalog.prepare(name)
    assert file.read_bytes() == damaged

    file.write_bytes(published)
    before = modification_times(copy)
    assert catalog.prepare(name) == manifests[name]
    assert modification_times(copy) == before
    assert server.requests == []


def test_a_wrong_path_is_reported_and_nothing_is_downloaded(server, fresh_catalog, tmp_path):
    catalog = fresh_catalog(usps={"path": "copy"})
    with pytest.raises(ShiftlabError, match=r"datasets\.usps\.path: there is nothing at"):
        catalog.prepare("usps")
    (tmp_path / "copy").mkdir()
    with pytest.raises(ShiftlabError, match=r"neither usps\.bz2, usps\.t\.bz2"):
        catalog.prepare("usps")
    assert server.requests == []


def test_a_copy_that_lacks_an_image_is_refused(fresh_catalog, manifests, tmp_path):
    write_photos(tmp_path / "copy", miniatures.SKETCH_PATHS[1:])
    catalog = fresh_catalog(imagenet_sketch={"path": "copy"})
    with pytest.raises(ShiftlabError, match="has 7 images, not 8"):
        catalog.prepare("imagenet_sketch")
    with pytest.raises(ShiftlabError, match="has changed"):
        catalog.verify("imagenet_sketch", manifests["imagenet_sketch"])


def test_a_copy_with_a_cut_file_is_refused(fresh_catalog, tmp_path):
    extract_set("cifar10_c", tmp_path / "root")
    os.truncate(tmp_path / "root" / "CIFAR-10-C" / "fog.npy", 1000)
    with pytest.raises(ShiftlabError, match=r"fog\.npy is damaged"):
        fresh_catalog().prepare("cifar10_c")


@pytest.mark.parametrize("packed", [False, True])
def test_python_cifar_is_unpickled_only_with_its_checksum(
    fresh_catalog, tmp_path, monkeypatch, packed
):
    pickles = {}
    for split in ("train", "test"):
        labels = miniatures.labels(split, 100).tolist()
        batch = {"data": miniatures.cifar_rows(split), "fine_labels": labels}
        pickles[f"cifar-100-python/{split}"] = pickle.dumps(batch, protocol=2)
    archive = {"cifar-100-python.tar.gz": miniatures.tar(pickles, compress=True)}
    write_files(tmp_path / "root", archive if packed else pickles)
    catalog = fresh_catalog()

    with monkeypatch.context() as patch:
        patch.setattr(pickle, "loads", Mock())
        with pytest.raises(ShiftlabError, match="checksum"):
            catalog.prepare("cifar100")
        pickle.loads.assert_not_called()

    for path, content in (pickles | archive).items():
        monkeypatch.setitem(cifar.PYTHON_EDITION, Path(path).name, hashlib.md5(content).hexdigest())
    catalog.prepare("cifar100")
    images = catalog.open("cifar100")
    order = order_by_checksum(miniatures.pixels("test"))
    assert np.array_equal(read_all(images), miniatures.pixels("test")[order])
    assert images.labels.tolist() == miniatures.labels("test", 100)[order].tolist()


def test_a_copy_of_cifar_in_another_order_gives_the_same_images_in_the_same_order(tmp_path):
    def open_copy(root, records):
        folder = root / "cifar-100-binary"
        write_files(folder, {"train.bin": records.tobytes(), "test.bin": records.tobytes()})
        return DataCatalog({}, root).provider("cifar100").open("test", "", 0)

    records = np.random.default_rng(0).integers(0, 100, (50, 2 + 3 * 32 * 32), np.uint8)
    fine_labels = records[:, 1]
    forwards = open_copy(tmp_path / "forwards", records)
    backwards = open_copy(tmp_path / "backwards", records[::-1])
    assert np.array_equal(read_all(forwards), read_all(backwards))
    assert forwards.labels.tolist() == backwards.labels.tolist()
    assert sorted(forwards.labels) == sorted(fine_labels)


# Downloads


def test_a_download_into_a_read_only_root_is_a_known_problem(fresh_catalog, tmp_path, monkeypatch):
    root = tmp_path / "root"
    root.mkdir(mode=0o555)
    if os.access(root, os.W_OK):  # the superuser may write anywhere
        monkeypatch.setattr(os, "access", lambda path, mode: path != root)
    (problem,) = fresh_catalog().problems("svhn")
    assert "read-only" in problem
    assert "SHIFTLAB_DATA" in problem


def test_two_preparations_at_once_download_once(server, fresh_catalog, manifests):
    catalog = fresh_catalog()
    with ThreadPoolExecutor(2) as pool:
        prepared = list(pool.map(catalog.prepare, ["cifar10", "cifar10"]))
    assert prepared == [manifests["cifar10"], manifests["cifar10"]]
    assert len(server.requests) == 1


def change_the_last_byte(path):
    path.write_bytes(path.read_bytes()[:-1] + b"\xff")


def test_a_changed_download_is_refused_and_then_downloaded_again(fresh_catalog, manifests):
    catalog = fresh_catalog()
    catalog.prepare("mnist")
    file = "t10k-labels-idx1-ubyte.gz"
    change_the_last_byte(catalog.provider("mnist").get(file))
    with pytest.raises(ShiftlabError, match=f"{file}.*dvc repro -f download"):
        catalog.verify("mnist", manifests["mnist"])
    assert catalog.prepare("mnist") == manifests["mnist"]


def test_a_changed_unpacked_folder_is_refused_until_it_is_deleted(fresh_catalog, manifests):
    catalog = fresh_catalog()
    catalog.prepare("cifar10")
    provider = catalog.provider("cifar10")
    change_the_last_byte(provider.get("test_batch.bin"))
    with pytest.raises(ShiftlabError, match=r"test_batch\.bin.*dvc repro -f download"):
        catalog.verify("cifar10", manifests["cifar10"])
    with pytest.raises(ShiftlabError, match="unpacked has changed"):
        catalog.prepare("cifar10")
    shutil.rmtree(provider.unpacked("cifar-10-binary.tar.gz"))
    assert catalog.prepare("cifar10") == manifests["cifar10"]
