"""Other people's checkpoints, as their scripts save them."""

import json

import numpy as np
import pytest
import timm
import torch
from torch import nn

import shiftlab
from benchmarks.timing import noise
from shiftlab import ShiftlabError
from shiftlab.models import checkpoint
from shiftlab.models.weights.pretrained import open_model

TAG = "test_resnet.r160_in1k"
X = noise(2, 3, 32, 32)


def opened(tmp_path, content, tag=TAG):
    torch.save(content, tmp_path / "weights.pt")
    return open_model(str(tmp_path / "weights.pt"), tag)


def prefixed(prefix, state):
    return {prefix + key: value for key, value in state.items()}


def dropout_head(model):
    model.fc = nn.Sequential(nn.Dropout(), nn.Linear(model.num_features, 3))
    return model.state_dict()


def normed_head(model):
    nn.utils.parametrizations.weight_norm(model.fc).parametrizations.weight.original0.data *= 3
    return model.state_dict()


def head_apart(model):
    state = {key: value for key, value in model.state_dict().items() if not key.startswith("fc.")}
    return prefixed("backbone.", state) | prefixed("classifier.", model.fc.state_dict())


@pytest.mark.parametrize(
    "save",
    [
        dropout_head,
        normed_head,
        head_apart,
        lambda m: {"state_dict": prefixed("net.body.", m.state_dict()) | {"criterion.weight": X}},
        lambda m: {"model": m.state_dict(), "best": np.float32(0.9), "losses": np.arange(3.0)},
    ],
)
def test_a_checkpoint_gives_the_logits_of_the_model_that_was_saved(tmp_path, save):
    model = timm.create_model(TAG, num_classes=3)
    classifier = opened(tmp_path, save(model))
    assert classifier.card["classes"] == 3
    torch.testing.assert_close(classifier.module(X), model.eval()(X))


def deep_head(model):
    model.fc = nn.Sequential(nn.Linear(model.num_features, 8), nn.ReLU(), nn.Linear(8, 3))
    return model.state_dict()


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (deep_head, "build the model in Python"),
        (lambda m: prefixed("a.", m.state_dict()) | prefixed("b.", m.state_dict()), "twice"),
        (
            lambda m: prefixed("net.", m.state_dict()) | {"neck.weight": X},
            "neck.weight has no place",
        ),
        (lambda m: {"model": m.state_dict(), "notes": np.array([{}])}, "never runs pickled code"),
    ],
)
def test_what_could_be_another_network_is_refused(tmp_path, save, message):
    with pytest.raises(ShiftlabError, match=message):
        opened(tmp_path, save(timm.create_model(TAG, num_classes=3)))


def test_a_grey_network_gets_the_luminance(tmp_path):
    opened(tmp_path, timm.create_model(TAG, in_chans=1).state_dict()).save(tmp_path / "ours")
    classifier = checkpoint.load(tmp_path / "ours")
    red = torch.tensor([255, 0, 0], dtype=torch.uint8).expand(1, 160, 160, 3)
    mean, std = classifier.card["mean"][0], classifier.card["std"][0]
    expected = torch.full((1, 1, 160, 160), (0.299 - mean) / std)
    torch.testing.assert_close(classifier.preprocess(red), expected)
    assert classifier.module(expected).shape == (1, 1000)


def test_a_hugging_face_classifier_works_as_an_object_and_by_name(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = transformers.ViTConfig(
        image_size=32, num_hidden_layers=1, id2label=dict(enumerate("bac")), **sizes
    )
    model = transformers.ViTForImageClassification(config).eval()
    adapted = shiftlab.adapt(model, "tent", lr=1)
    torch.testing.assert_close(adapted(X), model(X).logits)
    assert not adapted(X).allclose(model(X).logits)

    processor = transformers.ViTImageProcessor(size=32, image_mean=[0.1, 0.2, 0.3])
    for part in (model, processor):
        part.save_pretrained(tmp_path / "hub")
    open_model(str(tmp_path / "hub")).save(tmp_path / "ours")
    classifier = open_model(str(tmp_path / "ours"))
    pixels = np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3), np.uint8)
    expected = model(**processor(list(pixels), return_tensors="pt")).logits
    torch.testing.assert_close(
        classifier.module(classifier.preprocess(torch.tensor(pixels))), expected
    )
    assert classifier.card["class_names"] == ["b", "a", "c"]

    config = json.loads((tmp_path / "hub/config.json").read_text())
    config |= {"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}
    (tmp_path / "hub/config.json").write_text(json.dumps(config))
    (tmp_path / "hub/mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ShiftlabError, match="Cannot open"):
        open_model(str(tmp_path / "hub"))
    assert not (tmp_path / "ran").exists()


SMALL = "atto femto pico nano xxs micro tiny mini _xs _n _t 050 _b0 _s0 _m0 small _s lite 18 base"


def small_one(family):
    """By its name, since building them all would take an hour."""
    tags = [tag for tag in timm.list_models(module=family, pretrained=True) if "in1k" in tag]

    def rank(tag):
        name = tag.partition(".")[0]
        hint = next((n for n, word in enumerate(SMALL.split()) if word in name), len(SMALL))
        return hint, timm.get_pretrained_cfg(tag).input_size[1], len(name)

    return min(tags, key=rank, default=None)


@pytest.mark.slow
@pytest.mark.parametrize("family", timm.list_modules())
def test_each_of_timms_families_is_saved_loaded_and_adapted(tmp_path, family):
    if (tag := small_one(family)) is None:
        pytest.skip("it has no ImageNet classifier")
    model = timm.create_model(tag, num_classes=7).eval()
    classifier = opened(tmp_path, model.state_dict(), tag)
    x = noise(2, 3, *[classifier.card["size"]] * 2)
    with torch.no_grad():
        torch.testing.assert_close(classifier.module(x), expected := model(x))
    try:
        adapted = shiftlab.adapt(classifier.module, "tent", batch_stats=False)
    except ShiftlabError as refusal:
        assert "has no normalisation layer" in str(refusal)
        adapted = shiftlab.adapt(classifier.module, "tent", modulate="all")
    torch.testing.assert_close(adapted(x), expected, atol=1e-3, rtol=1e-3)
    assert adapted.diagnostics()["stepped"] == 1 and adapted.network.readout.rows == tuple(range(7))
