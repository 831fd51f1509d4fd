"""Finding the classifier, the features and the parameter sets in models of many shapes."""

import pytest
import timm
import torch
from torch import nn
from torch.testing import assert_close
from torchvision import models

import shiftlab
from benchmarks.timing import noise
from shiftlab.methods.core.parameters import below_top, norm_parameters, select
from shiftlab.methods.core.randomness import seeded
from shiftlab.models.nets.architectures import build


def torchvision_vit(depth):
    return models.VisionTransformer(
        image_size=32,
        patch_size=16,
        num_layers=depth,
        num_heads=2,
        hidden_dim=8,
        mlp_dim=8,
        num_classes=3,
    )


def torchvision_swin():
    return models.SwinTransformer(
        patch_size=[4, 4],
        embed_dim=8,
        depths=[1, 1],
        num_heads=[1, 1],
        window_size=[4, 4],
        num_classes=3,
    )


FAMILIES = {
    "squeezenet": lambda: models.squeezenet1_1(num_classes=3),  # its classifier is a convolution
    "torchvision vit": lambda: torchvision_vit(depth=1),
    "swin": torchvision_swin,
    "convnext": lambda: timm.create_model("test_convnext", num_classes=3),
    "efficientnet": lambda: timm.create_model("test_efficientnet", num_classes=3),
    "timm vit": lambda: timm.create_model("test_vit3", num_classes=3, img_size=32, depth=1),
}


class Untidy(nn.Module):
    """A CNN that declares its layers out of order, flattens by `view`, and has an unused head."""

    def __init__(self):
        super().__init__()
        self.out = nn.Linear(5, 3)
        self.conv1 = nn.Conv2d(3, 3, 3)
        self.conv2 = nn.Conv2d(3, 3, 3)
        self.conv3 = nn.Conv2d(3, 3, 3)
        self.bn1 = nn.BatchNorm2d(3)
        self.bn2 = nn.BatchNorm2d(3)
        self.bn3 = nn.BatchNorm2d(3)
        self.fc = nn.Linear(12, 5)
        self.rotation = nn.Linear(5, 4)

    def features(self, x):
        x = self.bn1(self.conv1(x))
        x = self.bn2(self.conv2(x))
        x = self.bn3(self.conv3(x))
        return self.fc(x.view(len(x), -1)).relu()

    def forward(self, x):
        return self.out(self.features(x))


def without_weights(make_model, *arguments):
    with torch.device("meta"):
        return make_model(*arguments)


def layers_of(parameters):
    """The names of the layers that hold the parameters, in order."""
    layers = [name.rpartition(".")[0] for name in parameters]
    return list(dict.fromkeys(layers))


def last_norm_below_top(model):
    parameters = below_top(model, norm_parameters(model))
    return layers_of(parameters)[-1]


def set_size(model, head, name):
    return sum(value.numel() for value in select(model, [name], head).values())


def test_the_sets_of_resnet_50_have_the_papers_sizes():
    resnet = without_weights(models.resnet50)
    assert set_size(resnet, resnet.fc, "main_norms") == 45_440
    assert len(layers_of(select(resnet, ["norms"], resnet.fc))) == 53
    assert last_norm_below_top(resnet) == "layer3.5.bn3"


def test_the_sets_of_vit_b_have_the_papers_sizes():
    vit = without_weights(timm.create_model, "vit_base_patch16_224")
    assert set_size(vit, vit.head, "main_norms") == 38_400
    assert set_size(vit, vit.head, "norms") == 38_400
    assert set_size(vit, vit.head, "cls") == 768
    classifier_size = (768 + 1) * 1000
    assert set_size(vit, vit.head, "all") - set_size(vit, vit.head, "feature") == classifier_size
    assert last_norm_below_top(vit) == "blocks.8.norm2"


def test_torchvisions_vit_has_a_top_and_a_class_token():
    vit = without_weights(torchvision_vit, 12)
    assert last_norm_below_top(vit).endswith("encoder_layer_8.ln_2")
    assert list(select(vit, ["cls"], vit.heads.head)) == ["class_token"]


@pytest.mark.parametrize(
    ("architecture", "stage", "prefix"),
    [("resnet18", "stage1", "layer1."), ("wrn40_2", "stage2", "block2.")],
)
def test_residual_stages(architecture, stage, prefix):
    model = without_weights(build, architecture, 10)
    expected = [path for path, _ in model.named_parameters() if path.startswith(prefix)]
    assert list(select(model, [stage], model.fc)) == expected


def test_the_stages_of_plain_cnns():
    untidy = without_weights(Untidy)
    assert layers_of(select(untidy, ["stage1"], untidy.out)) == ["conv2", "bn1", "bn2"]
    assert layers_of(select(untidy, ["stage2"], untidy.out)) == ["conv3", "bn3"]
    with pytest.raises(shiftlab.ShiftlabError, match="'stage3' is empty"):
        select(untidy, ["stage3"], untidy.out)

    svhn = without_weights(build, "svhn_cnn", 10)
    first_stage = select(svhn, ["stage1"], svhn.fc)
    assert layers_of(first_stage) == ["features.1", "features.4", "features.5"]


def test_the_head_is_the_layer_that_runs_last():
    with seeded(0):
        model = Untidy().eval()
    images = noise(4, 3, 8, 8)
    tent = shiftlab.adapt(model, "tent", modulate="feature", batch_stats=False, lr=0)
    tent(images)
    assert_close(tent.predict(images).features, model.features(images))
    assert "fc.weight" in tent.trained
    assert "out.weight" not in tent.trained

    t3a = shiftlab.adapt(model, "t3a")
    assert t3a(images).shape == (4, 3)


@pytest.mark.parametrize("family", FAMILIES)
def test_other_families_adapt(family):
    with seeded(0):
        model = FAMILIES[family]().eval()
    images = noise(3, 3, 32, 32)
    stats = shiftlab.source_stats(model, [(images / 2, torch.arange(3))])
    adapted = shiftlab.adapt(model, "cfa", stats=stats, modulate="feature", batch_stats=False)
    assert_close(adapted(images), model(images))
    assert any(not value.equal(adapted.source[name]) for name, value in adapted.trained.items())


def test_a_model_without_a_classifier_is_refused():
    headless = timm.create_model("test_resnet", num_classes=0)
    with pytest.raises(shiftlab.ShiftlabError, match="no classifier"):
        shiftlab.adapt(headless, "source")
