"""A model's input, its card, and the way of its weights from a file or a download."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from shiftlab.data.catalog import DataCatalog
from shiftlab.engine.training.finetune import error
from shiftlab.errors import ShiftlabError
from shiftlab.models import checkpoint
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.nets.architectures import build
from shiftlab.models.weights.card import warning
from shiftlab.models.weights.fetching import fetch_weights
from shiftlab.models.weights.pretrained import assemble, new_card, open_model
from tests import mirror


def preprocess(name, pixels):
    card = new_card(ModelCatalog({}, Path()).spec(name), 1000)
    return Classifier(torch.nn.Identity(), card).preprocess(torch.from_numpy(pixels))


def state(seed=5):
    spec = ModelCatalog({}, Path()).spec("tiny_resnet26")
    return build(spec.architecture, 10, seed=seed, **spec.options).state_dict()


def starting_from(weights, folder):
    own = {"net": {"like": "tiny_resnet26", "weights": str(weights), "recipe": None}}
    return ModelCatalog(own, folder, folder)


def test_normalisation_comes_from_the_checkpoints_record():
    pixels = np.zeros((2, 224, 224, 3), np.uint8)
    pixels[1] = 255
    assert preprocess("vit_b16", pixels)[:, :, 0, 0].tolist() == [[-1] * 3, [1] * 3]
    black = [-0.485 / 0.229, -0.456 / 0.224, -0.406 / 0.225]
    assert preprocess("resnet50", pixels)[0, :, 0, 0].tolist() == pytest.approx(black)


@pytest.mark.parametrize("side", [32, 300])
def test_resizing_is_pillows_bilinear(side):
    pixels = np.random.default_rng(0).integers(0, 256, (1, side, side, 3), dtype=np.uint8)
    resized = Image.fromarray(pixels[0]).resize((224, 224), Image.Resampling.BILINEAR)
    expected = np.array(resized)
    normalised = preprocess("vit_b16", pixels)[0].permute(1, 2, 0).numpy()
    ours = (normalised + 1) * 127.5
    assert np.abs(ours - expected).max() <= 1.01  # Pillow rounds after each axis


def test_a_bare_name_is_refused_with_its_tags():
    with pytest.raises(ShiftlabError, match=r"full tags: .*augreg2_in21k_ft_in1k"):
        open_model("vit_base_patch16_224")


def test_only_an_unchanged_paper_model_is_official():
    own = {"vit_b16": {"size": 96}, "vit_b16_svhn": {"recipe": {"micro_batch": 8}}}
    catalog = ModelCatalog(own, Path())
    names = ("vit_b16", "vit_b16_svhn", "tiny_vit_b16")
    assert [name for name in names if catalog.spec(name).official] == ["vit_b16_svhn"]


def test_a_clean_error_far_from_the_published_one_is_warned_of():
    card = {"label": "ViT", "published_error": 18.6}
    assert warning(card | {"clean_error": 19.4}) is None
    assert "25.0 %, and the published one is 18.6" in warning(card | {"clean_error": 25.0})


def test_a_training_that_barely_lowers_the_loss_is_warned_of():
    def card(last):
        return {"label": "Mine", "history": [{"step": 1, "loss": 6.9}, {"step": 6, "loss": last}]}

    assert "in 6 steps its loss went from 6.90 to 6.65" in warning(card(6.65))
    assert warning(card(6.1)) is None


def test_a_wrapped_state_dict_loads_and_survives_our_file(tmp_path):
    wrapped = {f"module.{key}": value for key, value in state().items()}
    torch.save({"state_dict": wrapped, "epoch": 3}, tmp_path / "theirs.pt")
    ours = tmp_path / "ours.safetensors"
    assemble(starting_from("theirs.pt", tmp_path), "net", 10).save(ours)
    torch.testing.assert_close(checkpoint.load(ours).module.state_dict(), state())
    torch.testing.assert_close(open_model(str(ours)).module.state_dict(), state())


def test_a_plain_state_dict_opens_with_a_tag_and_tells_its_own_classes(tmp_path):
    network = build("test_resnet.r160_in1k", 7, seed=1)
    torch.save(network.state_dict(), tmp_path / "mine.pth")
    with pytest.raises(ShiftlabError, match="Add --architecture"):
        open_model(str(tmp_path / "mine.pth"))
    opened = open_model(str(tmp_path / "mine.pth"), "test_resnet.r160_in1k")
    assert opened.card["classes"] == 7
    assert opened.card["mean"] == [0.5] * 3
    torch.testing.assert_close(opened.module.state_dict(), network.state_dict())


def test_pickled_code_is_never_run(tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state_dict": state(), "extra": Marker()}, tmp_path / "theirs.pt")
    with pytest.raises(ShiftlabError, match="never runs pickled code"):
        assemble(starting_from("theirs.pt", tmp_path), "net", 10)
    assert not (tmp_path / "ran").exists()


def test_weights_of_another_shape_are_refused(tmp_path):
    torch.save(state(), tmp_path / "theirs.pt")
    with pytest.raises(ShiftlabError, match=r"fc\.weight is \(10, 32\), not \(3, 32\)"):
        assemble(starting_from("theirs.pt", tmp_path), "net", 3)


def test_a_bad_download_is_never_kept_and_the_first_good_one_sets_the_sum(tmp_path, monkeypatch):
    monkeypatch.setattr("shiftlab.data.readers.download.PAUSE", 0)
    torch.save(state(), tmp_path / "net.pt")
    with mirror.serve(tmp_path, {"net.pt": ["html", "truncate"]}) as server:
        catalog = starting_from(f"{server.url}/net.pt", tmp_path)
        with pytest.raises(ShiftlabError, match="did not give a whole checkpoint"):
            for _ in range(2):
                fetch_weights(catalog, "net")
        assert not catalog.present("net")
        server.faults.clear()
        fetch_weights(catalog, "net")
        torch.testing.assert_close(assemble(catalog, "net", 10).module.state_dict(), state())

        catalog.path("net").unlink()
        torch.save(state(seed=6), tmp_path / "net.pt")
        with pytest.raises(ShiftlabError, match="checksum"):
            fetch_weights(catalog, "net")


def test_the_trained_resnet20_has_its_known_error(shared):
    own = {
        "architecture": "cifar_resnet20",
        "weights": "cifar10_resnet20_weights.npz",
        "source": "cifar10",
        "size": 32,
        "mean": [0.485, 0.456, 0.406],
        "std": [0.229, 0.224, 0.225],
    }
    models = ModelCatalog({"net": own}, shared, shared / "data")
    arrays = {"kind": "arrays", "test": "cifar10_test.npz"}
    data = DataCatalog({"test": arrays}, shared, shared / "data")
    images = data.open("test").take(np.arange(1000))
    assert error(assemble(models, "net", 10), images) == pytest.approx(8.5, abs=0.11)
