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

import numpy as np
import pytest
from PIL import Image

from shiftlab.data.catalog import DataCatalog
from shiftlab.data.corruptions import CORRUPTIONS
from shiftlab.data.kinds import OFFICIAL
from shiftlab.data.readers import cifar
from shiftlab.data.readers.imagenet_classes import WNIDS
from shiftlab.errors import ShiftlabError
from tests import mirror

USERS_COPIES = {"imagenet_r", "imagenet_a", "imagenet_v2"}  # no mirror serves these


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mirror")
    mirror.build(folder)
    with mirror.serve(folder) as server:
        yield server


@pytest.fixture(scope="module")
def catalog(server):
    return DataCatalog(mirror.overrides(server.url), server.folder / "data")


@pytest.fixture(scope="module")
def manifests(catalog):
    names = [name for name in [*OFFICIAL, "imagenet_noise"] if name not in USERS_COPIES]
    return {name: catalog.prepare(name) for name in names}


@pytest.fixture
def fresh(server, tmp_path):
    """A catalogue with an empty root, and with further keys for one set."""

    def make(name="cifar10", **keys):
        own = mirror.overrides(server.url)
        own[name] |= keys
        server.requests.clear()
        return DataCatalog(own, tmp_path / "root", tmp_path)

    return make


def by_checksum(pixels):
    """The order of every CIFAR split but CIFAR-10's test images."""
    sums = [hashlib.md5(image.transpose(2, 0, 1).tobytes()).hexdigest() for image in pixels]
    return np.argsort(sums)


def everything(images):
    return images.read(np.arange(len(images)))


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def extract(name, folder, only=""):
    for file, content in mirror.published()[name].items():
        if only in file:
            with tarfile.open(fileobj=io.BytesIO(content)) as archive:
                archive.extractall(folder, filter="data")


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


def test_every_set_is_prepared_once_and_verifies(server, catalog, manifests):
    server.requests.clear()
    for name, manifest in manifests.items():
        text = json.dumps(manifest)
        assert str(server.folder) not in text and server.url not in text
        assert catalog.present(name) and not catalog.spec(name).official
        assert manifest["splits"]["test"] == catalog.count(name)
        catalog.verify(name, json.loads(text))
    assert catalog.prepare("cifar10") == manifests["cifar10"]
    assert catalog.prepare("svhn") == manifests["svhn"]
    assert server.requests == []
    assert not list((server.folder / "data" / "_shiftlab").rglob("[!.]*.tar*"))


@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize(
    ("name", "side", "channels", "classes"),
    [
        ("cifar10", 32, (3,), 10),
        ("cifar100", 32, (3,), 100),
        ("svhn", 32, (3,), 10),
        ("mnist", 28, (), 10),
        ("mnist_m", 28, (3,), 10),
        ("usps", 16, (), 10),
    ],
)
def test_small_sets_keep_pixels_and_labels(
    catalog, manifests, name, side, channels, classes, split
):
    images = catalog.open(name, split)
    originals = [Image.fromarray(row) for row in mirror.pixels(split, side, channels)]
    size = (28, 28) if name.startswith("mnist") else (32, 32)  # the model resizes those, once
    expected = np.stack([o.convert("RGB").resize(size, Image.BILINEAR) for o in originals])
    order = np.arange(len(images))
    if name.startswith("cifar") and (name, split) != ("cifar10", "test"):
        order = by_checksum(expected)
    rows = np.random.default_rng(0).permutation(len(images))
    assert np.array_equal(images.read(rows), expected[order][rows])
    assert images.labels.tolist() == mirror.labels(split, classes)[order].tolist()
    assert images.labels.dtype == np.int64 and len(images.classes) == classes


@pytest.mark.parametrize("classes", [10, 100])
def test_a_cifar_severity_is_its_fifth_of_the_rows(catalog, manifests, classes):
    name = f"cifar{classes}_c"
    for severity in range(1, 6):
        images = catalog.open(name, "test", "fog", severity)
        assert np.array_equal(everything(images), mirror.corrupted("fog", severity))
        assert images.labels.tolist() == mirror.labels("test", classes).tolist()
        assert images.classes == catalog.open(f"cifar{classes}").classes
    for severity in (0, 6):
        with pytest.raises(ShiftlabError, match=f"no severity {severity} .* 1, 2, 3, 4, 5"):
            catalog.open(name, "test", "gaussian_noise", severity)


def test_memory_does_not_grow_with_the_corruptions(catalog, manifests):
    def peak(corruptions):
        tracemalloc.start()
        for corruption in corruptions:
            everything(catalog.open("cifar10_c", "test", corruption, 5))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    # One corruption's array is five times what is read of it.
    assert peak(CORRUPTIONS) < 5 * mirror.corrupted("fog", 5).nbytes


@pytest.mark.parametrize(
    ("arguments", "paths", "resize"),
    [
        (("imagenet", "train"), mirror.TRAIN, 256),
        (("imagenet", "test"), mirror.VAL, 256),
        (("imagenet_sketch",), mirror.SKETCHES, 224),
        (("imagenet_c", "test", "shot_noise", 3), mirror.VAL, None),
        (("imagenet_c_5000", "test", "shot_noise", 3), mirror.LISTED, None),
    ],
)
def test_photographs_have_true_classes_and_geometry(catalog, manifests, arguments, paths, resize):
    images = catalog.open(*arguments)
    assert images.labels.tolist() == [WNIDS.index(path[:9]) for path in paths]
    assert images.classes == WNIDS
    for path, pixels in zip(paths, everything(images), strict=True):
        if resize is None:
            expected = Image.open(io.BytesIO(mirror.photo(path, (224, 224), shift=8)))
            if arguments[0] == "imagenet_c_5000":
                expected = expected.resize((256, 256), Image.BILINEAR).crop((16, 16, 240, 240))
        else:
            width, left, top = {256: (341, 58, 16), 224: (298, 37, 0)}[resize]
            whole = Image.open(io.BytesIO(mirror.photo(path)))
            whole = whole.resize((width, resize), Image.BILINEAR)
            expected = whole.crop((left, top, left + 224, top + 224))
        assert np.array_equal(pixels, expected)


def test_generated_imagenet_noise_has_severities_six_to_eight(catalog, manifests):
    noisy = catalog.open("imagenet_noise", "test", "gaussian_noise", 8, images=2)
    clean = catalog.open("imagenet", images=2)
    assert noisy.labels.tolist() == clean.labels.tolist()
    assert np.std(everything(noisy) / 255 - everything(clean) / 255) > 0.15
    assert [catalog.noise_sigma("imagenet_noise", s) for s in (6, 7, 8)] == [0.5, 0.6, 0.7]


@pytest.mark.parametrize("layout", ["classes", "flat", "devkit_folder", "kaggle"])
def test_every_imagenet_layout_gives_the_same_set(fresh, catalog, manifests, tmp_path, layout):
    copy, inner = tmp_path / "copy", "ILSVRC/Data/CLS-LOC/" if layout == "kaggle" else ""
    write(copy, {f"{inner}train/{path}": mirror.photo(path) for path in mirror.TRAIN})
    start = 0 if layout == "classes" else 10
    write(copy, {f"{inner}val/{path[start:]}": mirror.photo(path) for path in mirror.VAL})
    write(copy, {f"{inner}val/.DS_Store": b""})
    own = fresh("imagenet", path="copy")
    assert ("devkit" in "".join(own.problems("imagenet"))) == (layout != "classes")
    if layout == "flat":
        write(copy, {n: c for n, c in mirror.published()["imagenet"].items() if "devkit" in n})
    elif layout == "devkit_folder":
        extract("imagenet", copy, only="devkit")
    elif layout == "kaggle":
        lines = ["ImageId,PredictionString", *(f"{p[10:-5]},{p[:9]} 1 2 3 4 " for p in mirror.VAL)]
        (copy / "LOC_val_solution.csv").write_text("\n".join(lines))
    before = snapshot(copy)
    assert own.prepare("imagenet") == manifests["imagenet"] | {"verified": False}
    assert np.array_equal(everything(own.open("imagenet")), everything(catalog.open("imagenet")))
    assert snapshot(copy) == before and not (tmp_path / "root").exists()


def test_missing_imagenet_says_what_to_put_where(tmp_path):
    catalog = DataCatalog({}, tmp_path)
    (problem,) = catalog.problems("imagenet_noise")
    for file in mirror.published()["imagenet"]:
        assert str(tmp_path / "imagenet" / file) in problem
    assert not catalog.present("imagenet") and catalog.problems("imagenet_c") == []


@pytest.mark.parametrize("name", ["cifar10", "cifar100_c", "mnist_m", "imagenet_c"])
def test_an_unpacked_copy_in_a_read_only_root_is_used(server, fresh, manifests, tmp_path, name):
    root = tmp_path / "root"
    extract(name, root / {"mnist_m": "MNISTM/processed", "imagenet_c": "ImageNet-C"}.get(name, ""))
    root.chmod(0o555)
    before = snapshot(root)
    assert fresh().prepare(name) == manifests[name] | {"verified": False}
    assert snapshot(root) == before and server.requests == []


@pytest.mark.parametrize("name", ["cifar100", "svhn", "imagenet_sketch"])
def test_a_users_files_are_checked_and_left_alone(server, fresh, manifests, tmp_path, name):
    copy = shutil.copytree(server.folder / name, tmp_path / "mes données")
    file = min(copy.iterdir())
    good = file.read_bytes()
    file.write_bytes(good[::-1])
    with pytest.raises(ShiftlabError, match="is not the published file"):
        fresh(name, path=str(copy)).prepare(name)
    assert file.read_bytes() == good[::-1]
    file.write_bytes(good)
    before = snapshot(copy)
    assert fresh(name, path=str(copy)).prepare(name) == manifests[name]
    assert snapshot(copy) == before and server.requests == []


def test_a_wrong_path_is_reported_and_nothing_is_downloaded(server, fresh, tmp_path):
    with pytest.raises(ShiftlabError, match=r"datasets\.usps\.path: there is nothing at"):
        fresh("usps", path="copy").prepare("usps")
    (tmp_path / "copy").mkdir()
    with pytest.raises(ShiftlabError, match=r"neither usps\.bz2, usps\.t\.bz2"):
        fresh("usps", path="copy").prepare("usps")
    assert server.requests == []


def test_a_download_into_a_read_only_root_is_a_known_problem(fresh, tmp_path, monkeypatch):
    (tmp_path / "root").mkdir(mode=0o555)
    if os.access(tmp_path / "root", os.W_OK):  # the superuser may write anywhere
        monkeypatch.setattr(os, "access", lambda path, mode: path != tmp_path / "root")
    (problem,) = fresh().problems("svhn")
    assert "read-only" in problem and "SHIFTLAB_DATA" in problem


def test_two_preparations_at_once_download_once(server, fresh, manifests):
    catalog = fresh()
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(catalog.prepare, ["cifar10"] * 2)) == [manifests["cifar10"]] * 2
    assert len(server.requests) == 1


def test_changed_downloads_are_refused_and_mended(fresh, manifests, tmp_path):
    catalog = fresh()
    for name, file in (("mnist", "t10k-labels-idx1-ubyte.gz"), ("cifar10", "test_batch.bin")):
        catalog.prepare(name)
        (path,) = tmp_path.rglob(file)
        path.write_bytes(path.read_bytes()[:-1] + b"\xff")
        with pytest.raises(ShiftlabError, match=f"{file}.*dvc repro -f download"):
            catalog.verify(name, manifests[name])
    assert catalog.prepare("mnist") == manifests["mnist"]
    with pytest.raises(ShiftlabError, match="unpacked has changed"):
        catalog.prepare("cifar10")
    shutil.rmtree(path.parents[1])
    assert catalog.prepare("cifar10") == manifests["cifar10"]


def test_an_incomplete_copy_is_refused(fresh, manifests, tmp_path):
    write(tmp_path / "copy", {path: mirror.photo(path) for path in mirror.SKETCHES[1:]})
    catalog = fresh("imagenet_sketch", path="copy")
    with pytest.raises(ShiftlabError, match="has 7 images, not 8"):
        catalog.prepare("imagenet_sketch")
    with pytest.raises(ShiftlabError, match="has changed"):
        catalog.verify("imagenet_sketch", manifests["imagenet_sketch"])
    extract("cifar10_c", tmp_path / "root")
    os.truncate(tmp_path / "root" / "CIFAR-10-C" / "fog.npy", 1000)
    with pytest.raises(ShiftlabError, match=r"fog\.npy is damaged"):
        catalog.prepare("cifar10_c")


@pytest.mark.parametrize("packed", [False, True])
def test_python_cifar_is_unpickled_only_with_its_checksum(fresh, tmp_path, monkeypatch, packed):
    files = {}
    for split in ("train", "test"):
        data = mirror.pixels(split).transpose(0, 3, 1, 2).reshape(-1, 3072)
        batch = {"data": data, "fine_labels": mirror.labels(split, 100).tolist()}
        files[f"cifar-100-python/{split}"] = pickle.dumps(batch, protocol=2)
    archive = {"cifar-100-python.tar.gz": mirror.tar(files, compress=True)}
    write(tmp_path / "root", archive if packed else files)
    with monkeypatch.context() as patch:
        patch.setattr(pickle, "loads", lambda *_, **__: pytest.fail("unpickled"))
        with pytest.raises(ShiftlabError, match="checksum"):
            fresh().prepare("cifar100")
    for name, content in (files | archive).items():
        monkeypatch.setitem(cifar.PYTHON_EDITION, Path(name).name, hashlib.md5(content).hexdigest())
    fresh().prepare("cifar100")
    images = fresh().open("cifar100")
    order = by_checksum(mirror.pixels("test"))
    assert np.array_equal(everything(images), mirror.pixels("test")[order])
    assert images.labels.tolist() == mirror.labels("test", 100)[order].tolist()


def test_a_copy_of_cifar_in_another_order_gives_the_same_images_in_the_same_order(tmp_path):
    records = np.random.default_rng(0).integers(0, 100, (50, 2 + 3072), np.uint8)
    opened = []
    for name, order in (("theirs", slice(None)), ("ours", slice(None, None, -1))):
        (folder := tmp_path / name / "cifar-100-binary").mkdir(parents=True)
        for split in ("train", "test"):
            records[order].tofile(folder / f"{split}.bin")
        images = DataCatalog({}, folder.parent).provider("cifar100").open("test", "", 0)
        opened.append((images.labels.tolist(), images.read(np.arange(50)).tolist()))
    assert opened[0] == opened[1]
    assert sorted(opened[0][0]) == sorted(records[:, 1])
