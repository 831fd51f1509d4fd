"""Checking notices any change to a set's files, and looks only at what was read."""

import hashlib
import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

from shiftlab.data.catalog import DataCatalog
from shiftlab.data.provider import Provider
from shiftlab.data.readers import digits
from shiftlab.errors import ShiftlabError
from shiftlab.report.results import Results
from shiftlab.stages import adapt, download
from shiftlab.study import manifests
from tests import miniatures, mirror, studies
from tests.data.helpers import write_files


def flip_one_bit(path):
    """Change a file, but keep its size and its time of modification."""
    before = path.stat()
    content = bytearray(path.read_bytes())
    content[len(content) * 3 // 4] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture
def catalog(mirror_folder, tmp_path, monkeypatch):
    """A catalogue with a set of every kind, whose files all lie under `tmp_path`."""
    installed_file = digits._package_file

    def copy_of_package_file(package, name):
        copy = tmp_path / Path(name).name
        if not copy.exists():
            shutil.copy(installed_file(package, name), copy)
        return copy

    monkeypatch.setattr(digits, "_package_file", copy_of_package_file)
    images = miniatures.pixels("test")
    np.savez(tmp_path / "own.npz", images=images, labels=miniatures.labels("test"))
    photos = {path: miniatures.photo(path) for path in miniatures.SKETCH_PATHS}
    write_files(tmp_path / "photos", photos)
    shutil.copytree(mirror_folder / "data" / "imagenet", tmp_path / "imagenet")

    with mirror.serve(mirror_folder) as server:
        datasets = mirror.overrides(server.url) | {
            "arrays": {"kind": "arrays", "test": "own.npz"},
            "folder": {"kind": "folder", "test": "photos"},
            "imagenet_r": {"path": "photos", "counts": {"test": len(photos)}},
            "mnist5k_blend": {"base": "uci_digits"},
        }
        for name in ("imagenet_c", "imagenet_c_5000"):
            datasets[name] |= {"corruptions": ["shot_noise"], "severities": [1]}
        yield DataCatalog(datasets, root=tmp_path, base=tmp_path, memory=tmp_path / "memory")


@pytest.mark.parametrize(
    ("name", "pattern"),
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
def test_one_changed_bit_counts_in_every_kind_of_set(catalog, tmp_path, name, pattern):
    manifest = catalog.prepare(name)
    catalog.verify(name, manifest)
    first_file = min(tmp_path.rglob(pattern))
    flip_one_bit(first_file)
    with pytest.raises(ShiftlabError, match="has changed"):
        catalog.verify(name, manifest)


@pytest.mark.parametrize("skew_seconds", [-300, 300])
def test_a_wrong_clock_neither_fakes_an_edit_nor_hides_one(
    catalog, tmp_path, monkeypatch, skew_seconds
):
    true_time_ns = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: true_time_ns() + skew_seconds * 10**9)
    monkeypatch.setattr(time, "time", lambda: time.time_ns() / 1e9)

    file_digest = hashlib.file_digest
    times_hashed = 0

    def edit_just_after_the_first_digest(*arguments):
        nonlocal times_hashed
        digest = file_digest(*arguments)
        times_hashed += 1
        if times_hashed == 1:
            flip_one_bit(tmp_path / "own.npz")
        return digest

    monkeypatch.setattr(hashlib, "file_digest", edit_just_after_the_first_digest)
    before_the_edit = catalog.prepare("arrays")
    after_the_edit = catalog.prepare("arrays")
    assert after_the_edit != before_the_edit
    assert catalog.prepare("arrays") == after_the_edit
    assert times_hashed == 2


def remove_a_class_from_fog(provider):
    shutil.rmtree(min(provider.get("fog/3").iterdir()))


def overwrite_fog(provider):
    provider.get("fog.npy").write_bytes(b"other")


@pytest.mark.parametrize(
    ("name", "change_fog"), [("imagenet_c", remove_a_class_from_fog), ("cifar10_c", overwrite_fog)]
)
def test_checking_a_part_hashes_nothing_until_that_part_changes(
    mirror_folder, tmp_path, monkeypatch, name, change_fog
):
    with mirror.serve(mirror_folder) as server:
        datasets = mirror.overrides(server.url)
        datasets[name]["corruptions"] = ["snow", "fog"]
        catalog = DataCatalog(datasets, tmp_path, memory=tmp_path / "memory")
        manifest = catalog.prepare(name)
    change_fog(catalog.provider(name))
    with monkeypatch.context() as patch:
        patch.delattr(hashlib, "file_digest")
        catalog.verify(name, manifest, part=("test", "snow", 3))
    with pytest.raises(ShiftlabError, match="has changed"):
        catalog.verify(name, manifest, part=("test", "fog", 3))


# Within a study


@pytest.mark.slow
def test_a_failed_download_names_its_key_and_folder_and_the_others_go_on(
    mirror_folder, tmp_path, monkeypatch
):
    monkeypatch.setenv("SHIFTLAB_DATA", str(tmp_path / "downloads"))
    with mirror.serve(mirror_folder, faults={"noise.tar": [403]}) as server:
        params = studies.params(datasets=mirror.overrides(server.url))
        params["comparisons"]["mini"] |= {"targets": ["imagenet_c_5000", "usps"], "images": None}
        study = studies.load(tmp_path, params)
        with pytest.raises(ShiftlabError, match=r"noise\.tar.*403") as refusal:
            download.run(study)
        assert f"{tmp_path}/downloads/imagenet_c" in str(refusal.value)
        assert "datasets.imagenet_c.path" in str(refusal.value)
        assert study.layout.data_manifest("usps").is_file()

        # Once every file is there, the stage gets as far as comparing the classes with the model's.
        server.requests.clear()
        with pytest.raises(ShiftlabError, match="which net does not know"):
            download.run(study)
        assert [request.file for request in server.requests] == ["noise.tar"]


def test_download_looks_at_each_file_once_and_a_stage_only_at_what_it_reads(tmp_path, monkeypatch):
    pixels = np.random.default_rng(0).integers(0, 256, (128, 32, 32, 3), np.uint8)
    labels = np.arange(128) % 10
    np.savez(tmp_path / "field.npz", images=pixels, labels=labels)
    np.savez(tmp_path / "lab.npz", images=255 - pixels, labels=labels)
    params = studies.params(
        datasets={
            "field": {"kind": "arrays", "test": "field.npz"},
            "lab": {"kind": "arrays", "test": "lab.npz"},
            "foggy": {"kind": "corrupted", "base": "field", "constants": 32},
        },
        comparisons={
            "a": {"model": "net", "targets": ["foggy"], "methods": ["source"]},
            "b": {"model": "net", "targets": ["lab"], "methods": ["pl"]},
        },
    )
    study = studies.load(tmp_path, params)
    studies.prepare(study)

    sets_looked_at = []
    watched_files = Provider.watched_files

    def note_the_set(provider, name):
        sets_looked_at.append(provider.name)
        return watched_files(provider, name)

    monkeypatch.setattr(Provider, "watched_files", note_the_set)
    download.run(study)
    assert sorted(sets_looked_at) == ["field", "lab", "mnist5k"]

    sets_looked_at.clear()
    studies.prepare(study)
    assert sorted(sets_looked_at) == ["field", "lab", "mnist5k"]

    sets_looked_at.clear()
    shutil.rmtree(tmp_path / ".store/pixels")
    adapt.run(study, "pl")
    Results.load(study, "pl")
    assert set(sets_looked_at) == {"lab"}


def test_an_unpacked_copy_is_called_unverified_and_an_archives_contents_are_not(
    mirror_folder, tmp_path
):
    with mirror.serve(mirror_folder) as server:
        datasets = mirror.overrides(server.url)
        downloaded = DataCatalog(datasets, tmp_path / "downloads")
        for name in ("cifar10", "cifar10_c", "mnist"):
            assert downloaded.prepare(name)["verified"]

    for name, file in {"cifar10": "test_batch.bin", "cifar10_c": "fog.npy"}.items():
        unpacked = downloaded.provider(name).get(file).parent
        shutil.copytree(unpacked, tmp_path / name)
        datasets[name]["path"] = str(tmp_path / name)
        copied = DataCatalog(datasets, tmp_path / "elsewhere")
        assert copied.prepare(name)["verified"] is False

    params = studies.params(datasets=datasets)
    params["comparisons"]["mini"] |= {"targets": ["cifar10_c"], "images": None}
    study = studies.load(tmp_path / "study", params)
    manifests.write_data(study, "cifar10_c", study.data.prepare("cifar10_c"))
    Results.load(study)
    assert study.data.spec("cifar10_c").label.endswith("CIFAR-10-C (unverified copy)")
