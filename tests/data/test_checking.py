"""Fetching goes on past a failure, and checking looks only at what was read."""

import shutil

import numpy as np
import pytest
from PIL import Image
from torchvision.datasets.folder import pil_loader

from shiftlab.data.catalog import DataCatalog
from shiftlab.data.folders.photos import read_photo
from shiftlab.data.readers import fetched, imagenet_shifts
from shiftlab.errors import ShiftlabError
from shiftlab.stages import download
from tests import mirror, studies


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    mirror.build(folder := tmp_path_factory.mktemp("served"))
    return folder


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
        download.run(study)
        assert [name for name, _ in server.requests] == ["noise.tar"]


@pytest.mark.parametrize("name", ["imagenet_c", "cifar10_c"])
def test_checking_a_part_lists_and_hashes_nothing_until_that_part_changes(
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
        patch.delattr(imagenet_shifts, "scan")
        patch.delattr(fetched, "file_digest")
        catalog.verify(name, manifest, ("test", "snow", 3))
    with pytest.raises(ShiftlabError, match="has changed"):
        catalog.verify(name, manifest, ("test", "fog", 3))


@pytest.mark.parametrize("mode", ["CMYK", "RGBA", "L"])
def test_a_published_image_is_read_as_torchvision_reads_it_whatever_its_profile(tmp_path, mode):
    rng = np.random.default_rng(0)
    image = Image.frombytes(mode, (16, 16), rng.bytes(256 * len(mode)))
    image.save(tmp_path / "a.JPEG", "PNG" if mode == "RGBA" else "JPEG", icc_profile=b"odd" * 50)
    ours = read_photo(tmp_path / "a.JPEG", None, 16, upright=False)
    assert (ours == np.array(pil_loader(tmp_path / "a.JPEG"))).all()
