"""Fetching goes on past a failure, and checking looks only at what was read."""

import hashlib
import os
import shutil
import time

import numpy as np
import pytest
from PIL import Image
from torchvision.datasets.folder import pil_loader

from shiftlab.data.catalog import DataCatalog
from shiftlab.data.folders.photos import read_photo
from shiftlab.data.provider import Provider
from shiftlab.data.readers import digits
from shiftlab.errors import ShiftlabError
from shiftlab.report.results import Results
from shiftlab.stages import adapt, download
from shiftlab.study import manifests
from tests import mirror, studies


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    mirror.build(folder := tmp_path_factory.mktemp("served"))
    return folder


@pytest.mark.slow
def test_a_failed_download_names_its_key_and_folder_and_the_others_go_on(
    served, tmp_path, monkeypatch
):
    monkeypatch.setenv("SHIFTLAB_DATA", str(tmp_path / "downloads"))
    with mirror.serve(served, {"noise.tar": [403]}) as server:
        values = studies.params(datasets=mirror.overrides(server.url))
        values["comparisons"]["mini"] |= {"targets": ["imagenet_c_5000", "usps"], "images": None}
        study = studies.load(tmp_path, values)
        with pytest.raises(ShiftlabError, match=r"noise\.tar.*403") as error:
            download.run(study)
        assert f"{tmp_path}/downloads/imagenet_c" in str(error.value)
        assert "datasets.imagenet_c.path" in str(error.value)
        assert study.layout.data_manifest("usps").is_file()
        server.requests.clear()
        with pytest.raises(ShiftlabError, match="which net does not know"):  # once all is there
            download.run(study)
        assert [name for name, _ in server.requests] == ["noise.tar"]


@pytest.mark.parametrize("name", ["imagenet_c", "cifar10_c"])
def test_checking_a_part_hashes_nothing_until_that_part_changes(
    served, tmp_path, monkeypatch, name
):
    with mirror.serve(served) as server:
        catalog = DataCatalog(mirror.overrides(server.url), tmp_path, memory=tmp_path / "memory")
        manifest = catalog.prepare(name)
    if name == "imagenet_c":
        shutil.rmtree(next(catalog.provider(name).get("fog/3").iterdir()))
    else:
        catalog.provider(name).get("fog.npy").write_bytes(b"other")
    with monkeypatch.context() as patch:
        patch.delattr(hashlib, "file_digest")
        catalog.verify(name, manifest, ("test", "snow", 3))
    with pytest.raises(ShiftlabError, match="has changed"):
        catalog.verify(name, manifest, ("test", "fog", 3))


def forge(path):
    """Change one bit, and put the file's size and time back."""
    before, content = path.stat(), bytearray(path.read_bytes())
    content[len(content) * 3 // 4] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture
def everything(served, tmp_path, monkeypatch):
    """A catalogue with a set of every kind, whose files all lie under `tmp_path`."""

    def copied(package, name, inside=digits._inside):
        copy = tmp_path / name.rpartition("/")[2]
        return copy if copy.exists() else shutil.copy(inside(package, name), copy)

    monkeypatch.setattr(digits, "_inside", copied)
    np.savez(tmp_path / "own.npz", images=mirror.pixels("test"), labels=mirror.labels("test"))
    for path in mirror.SKETCHES:
        (tmp_path / "photos" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "photos" / path).write_bytes(mirror.photo(path))
    shutil.copytree(served / "data", tmp_path, dirs_exist_ok=True)
    with mirror.serve(served) as server:
        own = mirror.overrides(server.url) | {
            "arrays": {"kind": "arrays", "test": "own.npz"},
            "folder": {"kind": "folder", "test": "photos"},
            "imagenet_r": {"path": "photos", "counts": {"test": 8}},
            "mnist5k_blend": {"base": "uci_digits"},
        }
        own["imagenet_c"] |= {"corruptions": ["shot_noise"], "severities": [1]}
        own["imagenet_c_5000"] |= {"corruptions": ["shot_noise"], "severities": [1]}
        yield DataCatalog(own, tmp_path, tmp_path, tmp_path / "memory")


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("arrays", "own.npz"),
        ("folder", "sketch_1.JPEG"),
        ("cifar10_generated", "test_batch.bin"),
        ("cifar10_c", "fog.npy"),
        ("uci_digits_c", "digits.csv.gz"),
        ("mnist5k_blend", "china.jpg"),
        ("svhn", "test_32x32.mat"),
        ("imagenet", "ILSVRC2012_val_00000001.JPEG"),
        ("imagenet", "n*_2.JPEG"),
        ("imagenet_c_5000", "shot_noise/1/*/*.JPEG"),
        ("imagenet_sketch", "sketch/*/sketch_1.JPEG"),
        ("imagenet_r", "sketch_1.JPEG"),
    ],
)
def test_one_changed_bit_counts_in_every_kind_of_set(everything, tmp_path, name, file):
    manifest = everything.prepare(name)
    everything.verify(name, manifest)
    forge(min(tmp_path.rglob(file)))
    with pytest.raises(ShiftlabError, match="has changed"):
        everything.verify(name, manifest)


@pytest.mark.parametrize("skew", [-300, 300])
def test_a_wrong_clock_neither_fakes_an_edit_nor_hides_one(everything, tmp_path, monkeypatch, skew):
    now, file_digest, reads = time.time_ns, hashlib.file_digest, []
    monkeypatch.setattr(time, "time_ns", lambda: now() + skew * 10**9)
    monkeypatch.setattr(time, "time", lambda: time.time_ns() / 1e9)

    def edited_just_after_the_first(*arguments):
        reads.append(file_digest(*arguments))
        if len(reads) == 1:
            forge(tmp_path / "own.npz")
        return reads[-1]

    monkeypatch.setattr(hashlib, "file_digest", edited_just_after_the_first)
    first, second, third = (everything.prepare("arrays") for _ in range(3))
    assert first != second == third
    assert len(reads) == 2


@pytest.mark.parametrize("mode", ["CMYK", "RGBA", "L"])
def test_a_published_image_is_read_as_torchvision_reads_it_whatever_its_profile(tmp_path, mode):
    rng = np.random.default_rng(0)
    image = Image.frombytes(mode, (16, 16), rng.bytes(256 * len(mode)))
    image.save(tmp_path / "a.JPEG", "PNG" if mode == "RGBA" else "JPEG", icc_profile=b"odd" * 50)
    ours = read_photo(tmp_path / "a.JPEG", None, 16, upright=False)
    assert (ours == np.array(pil_loader(tmp_path / "a.JPEG"))).all()


def test_download_looks_at_each_file_once_and_a_stage_only_at_what_it_reads(tmp_path, monkeypatch):
    pixels = np.random.default_rng(0).integers(0, 256, (128, 32, 32, 3), np.uint8)
    for name in ("field", "lab"):
        np.savez(tmp_path / f"{name}.npz", images=pixels, labels=np.arange(128) % 10)
        pixels = 255 - pixels
    own = {name: {"kind": "arrays", "test": f"{name}.npz"} for name in ("field", "lab")}
    own["foggy"] = {"kind": "corrupted", "base": "field", "constants": 32}
    values = studies.params(datasets=own)
    values["comparisons"] = {
        "a": {"model": "net", "targets": ["foggy"], "methods": ["source"]},
        "b": {"model": "net", "targets": ["lab"], "methods": ["pl"]},
    }
    study = studies.load(tmp_path, values)
    studies.prepare(study)

    looks = []
    watched = Provider.watched

    def counted(provider, entry):
        looks.append(provider.name)
        return watched(provider, entry)

    monkeypatch.setattr(Provider, "watched", counted)
    download.run(study)
    assert sorted(looks) == ["field", "lab", "mnist5k"]
    looks.clear()
    studies.prepare(study)
    assert sorted(looks) == ["field", "lab", "mnist5k"]
    looks.clear()
    shutil.rmtree(tmp_path / ".store/pixels")
    adapt.run(study, "pl")
    Results.load(study, "pl")
    assert set(looks) == {"lab"}


def test_an_unpacked_copy_is_called_unverified_and_an_archives_contents_are_not(served, tmp_path):
    with mirror.serve(served) as server:
        own = mirror.overrides(server.url)
        catalog = DataCatalog(own, tmp_path / "downloads")
        for name in ("cifar10", "cifar10_c", "mnist"):
            assert catalog.prepare(name)["verified"]
    for name, file in {"cifar10": "test_batch.bin", "cifar10_c": "fog.npy"}.items():
        copy = shutil.copytree(catalog.provider(name).get(file).parent, tmp_path / name)
        own[name] |= {"path": str(copy)}
        assert DataCatalog(own, tmp_path / "elsewhere").prepare(name)["verified"] is False

    values = studies.params(datasets=own)
    values["comparisons"]["mini"] |= {"targets": ["cifar10_c"], "images": None}
    study = studies.load(tmp_path / "study", values)
    manifests.write_data(study, "cifar10_c", study.data.prepare("cifar10_c"))
    Results.load(study)
    assert study.data.spec("cifar10_c").label.endswith("CIFAR-10-C (unverified copy)")
