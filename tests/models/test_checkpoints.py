"""Other people's checkpoints, as their scripts save them."""

import json
from argparse import Namespace
from pathlib import PurePosixPath

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from torch import nn

import shiftlab
from benchmarks.timing import noise
from shiftlab import ShiftlabError
from shiftlab.models import checkpoint
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.weights.pretrained import assemble, open_model

TAG = "test_resnet.r160_in1k"
X = noise(2, 3, 32, 32)


def opened(tmp_path, content, tag=TAG, **options):
    """Save `content` as weights.pt, and open that as a command does."""
    torch.save(content, tmp_path / "weights.pt")
    return open_model(str(tmp_path / "weights.pt"), tag, **options)


def in_a_study(folder, classes, architecture=TAG, **keys):
    """The network that a study makes of weights.pt."""
    own = {
        "architecture": architecture,
        "weights": "weights.pt",
        "source": "cifar10",
        "size": 160,
        "mean": 0.5,
        "std": 0.5,
    }
    catalog = ModelCatalog({"net": own | keys}, folder, folder)
    return assemble(catalog, "net", classes).module


def prefixed(prefix, state):
    return {prefix + key: value for key, value in state.items()}


def dropout_head(model):
    model.fc = nn.Sequential(nn.Dropout(), nn.Linear(model.num_features, 3))
    return model.state_dict()


def normed_head(model):
    nn.utils.parametrizations.weight_norm(model.fc)
    length = model.fc.parametrizations.weight.original0
    length.data *= 3
    return model.state_dict()


def head_apart(model):
    state = {key: value for key, value in model.state_dict().items() if not key.startswith("fc.")}
    return prefixed("backbone.", state) | prefixed("classifier.", model.fc.state_dict())


def domainbed(model):
    """The body and the head are each stored twice: on their own, and joined in one sequence."""
    body = nn.ModuleDict({name: layer for name, layer in model.named_children() if name != "fc"})
    parts = {"featurizer": body, "classifier": model.fc, "network": nn.Sequential(body, model.fc)}
    return {"args": {"algorithm": "ERM"}, "model_dict": nn.ModuleDict(parts).state_dict()}


def halved(model):
    """Other weights for the same network. BatchNorm's counters stay whole numbers."""
    return {key: value / 2 if value.ndim else value for key, value in model.state_dict().items()}


@pytest.mark.parametrize(
    "save",
    [
        dropout_head,
        normed_head,
        head_apart,
        domainbed,
        lambda m: {"model": m.state_dict(), "ema": m.state_dict()},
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
        (lambda m: prefixed("a.", m.state_dict()) | prefixed("b.", halved(m)), "'a' and 'b'"),
        (lambda m: {"model": m.state_dict(), "ema": halved(m)}, "'model' and 'ema'.*--entry"),
        (lambda m: m, "Python objects, such as timm"),
        (lambda m: {"model": m.state_dict(), "out": PurePosixPath()}, "such as pathlib"),
        (lambda m: m.state_dict() | {"fc.lora_A.default.weight": X}, "LoRA adapters"),
        (lambda m: m.state_dict() | {"fc.zero_point": torch.tensor(0)}, "a quantised model"),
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


@pytest.mark.parametrize("flat", [False, True])
def test_one_of_two_sets_of_weights_is_chosen_by_its_entry(tmp_path, flat):
    model = timm.create_model(TAG, num_classes=3)
    content = {"model": model.state_dict(), "ema": halved(model)}
    if flat:
        content = prefixed("model.", content["model"]) | prefixed("ema.module.", content["ema"])
    chosen = opened(tmp_path, content, entry="ema").module
    torch.testing.assert_close(chosen.state_dict(), halved(model))
    torch.testing.assert_close(in_a_study(tmp_path, 3, entry="ema").state_dict(), halved(model))
    with pytest.raises(ShiftlabError, match="Choose from: model, ema"):
        opened(tmp_path, content, entry="swa")


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_other_formats_are_refused_by_name(tmp_path):
    torch.jit.trace(nn.Linear(2, 2), torch.ones(2)).save(tmp_path / "TorchScript")
    (tmp_path / "HDF5").write_bytes(b"\x89HDF\r\n\x1a\n\0")
    (tmp_path / "Git LFS").write_text("version https://git-lfs.github.com/spec/v1")
    for name in ("TorchScript", "HDF5", "Git LFS"):
        with pytest.raises(ShiftlabError, match=f"it is an? {name}"):
            open_model(str(tmp_path / name), TAG)


@pytest.mark.parametrize("size", [48, 208])
def test_position_embeddings_tell_the_size_of_the_input(tmp_path, size):
    tag = "test_vit.r160_in1k"
    x = noise(2, 3, size, size)
    model = timm.create_model(tag, num_classes=3, img_size=size).eval()
    classifier = opened(tmp_path, model.state_dict(), tag)
    assert classifier.card["size"] == size
    torch.testing.assert_close(classifier.module(x), model(x))
    torch.testing.assert_close(in_a_study(tmp_path, 3, tag, size=size)(x), model(x))
    with pytest.raises(ShiftlabError, match=f"records the size {size}, not 160"):
        in_a_study(tmp_path, 3, tag)


def test_an_input_that_the_file_records_is_used(tmp_path):
    state = timm.create_model(TAG).state_dict() | {"mu": torch.tensor([0.25, 0.5, 0.75])}
    content = {"model": state, "args": Namespace(input_size=None, img_size=64)}
    card = opened(tmp_path, content).card
    assert card["size"] == 64
    assert card["mean"] == [0.25, 0.5, 0.75]
    assert opened(tmp_path, content, size=96).card["size"] == 96


def test_a_study_drops_a_background_class_before_imagenets(tmp_path):
    model = timm.create_model(TAG, num_classes=1001).eval()
    torch.save(model.state_dict(), tmp_path / "weights.pt")
    torch.testing.assert_close(in_a_study(tmp_path, 1000)(X), model(X)[:, 1:])


@pytest.mark.slow
def test_a_vit_of_transformers_loads_into_timms(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.ViTConfig(
        image_size=32, num_hidden_layers=1, num_labels=3, layer_norm_eps=1e-6, **sizes
    )
    model = transformers.ViTForImageClassification(config).eval()
    torch.save(prefixed("model.", model.state_dict()), tmp_path / "weights.pt")
    options = {"embed_dim": 8, "depth": 1, "num_heads": 2}
    ours = in_a_study(tmp_path, 3, "vit_tiny_patch16_224", size=32, options=options)
    torch.testing.assert_close(ours(X), model(X).logits)


def test_a_folder_that_timm_saved(tmp_path):
    model = timm.create_model("test_vit.r160_in1k", num_classes=3, img_size=32, depth=2).eval()
    timm.models._hub.save_for_hf(
        model, tmp_path, {"label_names": list("bac")}, safe_serialization=True
    )
    classifier = open_model(str(tmp_path))
    torch.testing.assert_close(classifier.module(X), model(X))
    assert classifier.card["class_names"] == list("bac")
    assert classifier.card["size"] == 32


@pytest.mark.slow  # transformers takes seconds to import
@pytest.mark.parametrize(
    ("kind", "settings", "crop_pct", "crop_mode"),
    [
        ("EfficientNet", {"size": {"height": 32, "width": 32}, "include_top": True}, 1, "squash"),
        (
            "EfficientNet",
            {"size": {"height": 32, "width": 32}, "rescale_offset": True},
            1,
            "squash",
        ),
        ("ConvNext", {"size": {"shortest_edge": 224}}, 0.875, "center"),
        ("ConvNext", {"size": {"shortest_edge": 384}}, 1, "squash"),
        ("DeiT", {}, 0.875, "squash"),
    ],
)
def test_a_processors_input_is_measured(tmp_path, kind, settings, crop_pct, crop_mode):
    transformers = pytest.importorskip("transformers")
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1])
    processor = getattr(transformers, f"{kind}ImageProcessor")(**settings)
    for part in (transformers.ResNetForImageClassification(config), processor):
        part.save_pretrained(tmp_path)
    classifier = open_model(str(tmp_path))
    assert classifier.card["crop_pct"] == crop_pct
    assert classifier.card["crop_mode"] == crop_mode
    image = Image.new("RGB", (50, 50), (30, 120, 250))
    ours = classifier.preprocess(torch.tensor(np.array(image))[None])
    expected = processor(image, return_tensors="pt").pixel_values
    torch.testing.assert_close(ours, expected, atol=1e-3, rtol=1e-3)


def test_a_grey_network_gets_the_luminance(tmp_path):
    grey = timm.create_model(TAG, in_chans=1)
    opened(tmp_path, grey.state_dict()).save(tmp_path / "ours")
    classifier = checkpoint.load(str(tmp_path / "ours"))
    red = torch.tensor([255, 0, 0], dtype=torch.uint8).expand(1, 160, 160, 3)
    mean = classifier.card["mean"][0]
    std = classifier.card["std"][0]
    expected = torch.full((1, 1, 160, 160), (0.299 - mean) / std)
    torch.testing.assert_close(classifier.preprocess(red), expected)
    assert classifier.module(expected).shape == (1, 1000)


@pytest.mark.slow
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
    images = classifier.preprocess(torch.tensor(pixels))
    torch.testing.assert_close(classifier.module(images), expected)
    assert classifier.card["class_names"] == ["b", "a", "c"]

    config = json.loads((tmp_path / "hub/config.json").read_text())
    config |= {"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}
    (tmp_path / "hub/config.json").write_text(json.dumps(config))
    (tmp_path / "hub/mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ShiftlabError, match="Cannot open"):
        open_model(str(tmp_path / "hub"))
    assert not (tmp_path / "ran").exists()


# Their logits mix those of several linear layers, so no one layer's rows are the classes.
SEVERAL_HEADS = ("crossvit", "efficientvim", "repvit", "volo")
# Parts of the names of small networks, from the smallest on.
SMALL = [
    *("atto", "femto", "pico", "nano", "xxs", "micro", "tiny", "mini", "_xs", "_n", "_t", "050"),
    *("_b0", "_s0", "_m0", "small", "_s", "lite", "18", "base"),
]
# In these families, those parts lead to a network several times larger than need be.
SMALLEST = {
    "dla": "dla46_c.in1k",
    "senet": "legacy_seresnet18.in1k",
    "tresnet": "tresnet_m.miil_in1k",
    "vovnet": "ese_vovnet19b_dw.ra_in1k",
}
SMALL_SIDE = 96  # Inception's stem needs 75 pixels


def small_member(family):
    """The tag of a small classifier, found by name, since building them all would take an hour."""
    if family in SMALLEST:
        return SMALLEST[family]
    tags = [tag for tag in timm.list_models(module=family, pretrained=True) if "in1k" in tag]

    def rank(tag):
        name = tag.partition(".")[0]
        hint = next((place for place, part in enumerate(SMALL) if part in name), len(SMALL))
        return hint, timm.get_pretrained_cfg(tag).input_size[1], len(name)

    return min(tags, key=rank, default=None)


def small_images(tag, size):
    """Two images that the network takes, whose own `size` is kept only where it must be."""
    config = timm.get_pretrained_cfg(tag)
    side = size if config.fixed_input_size or config.min_input_size else SMALL_SIDE
    return noise(2, 3, side, side)


@pytest.mark.slow
@pytest.mark.parametrize("family", timm.list_modules())
def test_each_of_timms_families_is_saved_loaded_and_adapted(tmp_path, family, quick_initialisation):
    if (tag := small_member(family)) is None:
        pytest.skip("it has no ImageNet classifier")
    model = timm.create_model(tag, num_classes=7).eval()
    classifier = opened(tmp_path, model.state_dict(), tag)
    (tmp_path / "weights.pt").unlink()  # those of all the families would fill gigabytes
    assert classifier.card["size"] == timm.get_pretrained_cfg(tag).input_size[-1]
    x = small_images(tag, classifier.card["size"])
    with torch.no_grad():
        expected = model(x)
        torch.testing.assert_close(classifier.module(x), expected)
    try:
        adapted = shiftlab.adapt(classifier.module, "tent", batch_stats=False)
    except ShiftlabError as refusal:
        assert "has no normalisation layer" in str(refusal)
        adapted = shiftlab.adapt(classifier.module, "tent", modulate="all")
    torch.testing.assert_close(adapted(x), expected, atol=1e-3, rtol=1e-3)
    assert adapted.diagnostics()["stepped"] == 1
    class_rows = None if family in SEVERAL_HEADS else tuple(range(7))
    assert adapted.network.readout.rows == class_rows
