"""Finding the classifier, the features and the parameter sets in models of many shapes."""

import pytest
import timm
import torch
import torchvision
from torch import nn

import shiftlab
from benchmarks.timing import noise
from shiftlab.methods.core.parameters import below_top, norm_parameters, select
from shiftlab.models.nets.architectures import build, seeded


def skeleton(make, *arguments, **options):
    with torch.device("meta"):
        return make(*arguments, **options)


def layers(parameters):
    return list(dict.fromkeys(name.rpartition(".")[0] or name for name in parameters))


def test_the_sets_have_the_papers_sizes():
    resnet = skeleton(torchvision.models.resnet50)
    vit = skeleton(timm.create_model, "vit_base_patch16_224")

    def size(model, head, name):
        return sum(value.numel() for value in select(model, [name], head).values())

    assert size(resnet, resnet.fc, "main_norms") == 45_440
    assert len(layers(select(resnet, ["norms"], resnet.fc))) == 53
    assert size(vit, vit.head, "main_norms") == size(vit, vit.head, "norms") == 38_400
    assert size(vit, vit.head, "cls") == 768
    assert size(vit, vit.head, "all") - size(vit, vit.head, "feature") == 769_000
    assert layers(below_top(vit, norm_parameters(vit)))[-1] == "blocks.8.norm2"
    assert layers(below_top(resnet, norm_parameters(resnet)))[-1] == "layer3.5.bn3"


def test_torchvisions_vit_has_a_top_and_a_class_token():
    vit = skeleton(torchvision.models.VisionTransformer, 8, 4, 12, 2, 8, 8)
    assert layers(below_top(vit, norm_parameters(vit)))[-1].endswith("encoder_layer_8.ln_2")
    assert list(select(vit, ["cls"], vit.heads.head)) == ["class_token"]


@pytest.mark.parametrize(
    ("name", "stage", "prefix"),
    [("resnet18", "stage1", "layer1."), ("wrn40_2", "stage2", "block2.")],
)
def test_residual_stages(name, stage, prefix):
    model = skeleton(build, name, 10)
    expected = [path for path, _ in model.named_parameters() if path.startswith(prefix)]
    assert list(select(model, [stage], model.fc)) == expected


class Plain(nn.Module):
    """Declares its layers out of order, flattens by `view`, and has a head that it never calls."""

    def __init__(self):
        super().__init__()
        self.out = nn.Linear(5, 3)
        self.conv1, self.conv2, self.conv3 = (nn.Conv2d(3, 3, 3) for _ in range(3))
        self.bn1, self.bn2, self.bn3 = (nn.BatchNorm2d(3) for _ in range(3))
        self.fc, self.rotation = nn.Linear(12, 5), nn.Linear(5, 4)

    def hidden(self, x):
        x = self.bn3(self.conv3(self.bn2(self.conv2(self.bn1(self.conv1(x))))))
        return self.fc(x.view(len(x), -1)).relu()

    def forward(self, x):
        return self.out(self.hidden(x))


def test_the_stages_of_plain_cnns():
    plain, svhn = skeleton(Plain), skeleton(build, "svhn_cnn", 10)
    assert layers(select(plain, ["stage1"], plain.out)) == ["conv2", "bn1", "bn2"]
    assert layers(select(plain, ["stage2"], plain.out)) == ["conv3", "bn3"]
    assert layers(select(svhn, ["stage1"], svhn.fc)) == ["features.1", "features.4", "features.5"]
    with pytest.raises(shiftlab.ShiftlabError, match="'stage3' is empty"):
        select(plain, ["stage3"], plain.out)


def test_the_head_is_the_layer_that_runs_last():
    with seeded(0):
        model, x = Plain().eval(), noise(4, 3, 8, 8)
    adapted = shiftlab.adapt(model, "tent", modulate="feature", batch_stats=False, lr=0)
    adapted(x)
    torch.testing.assert_close(adapted.predict(x).features, model.hidden(x))
    assert "fc.weight" in adapted.trained and "out.weight" not in adapted.trained
    assert shiftlab.adapt(model, "t3a")(x).shape == (4, 3)


@pytest.mark.parametrize(
    "make",
    [
        lambda: torchvision.models.squeezenet1_1(num_classes=3),  # a convolution for a classifier
        lambda: torchvision.models.VisionTransformer(32, 16, 1, 2, 8, 8, num_classes=3),
        lambda: torchvision.models.SwinTransformer(
            [4, 4], 8, [1, 1], [1, 1], [4, 4], num_classes=3
        ),
        lambda: timm.create_model("test_convnext", num_classes=3),
        lambda: timm.create_model("test_efficientnet", num_classes=3),
        lambda: timm.create_model("test_vit3", num_classes=3, img_size=32, depth=1),
    ],
)
def test_other_families_adapt(make):
    with seeded(0):
        model, x = make().eval(), noise(3, 3, 32, 32)
    stats = shiftlab.source_stats(model, [(x / 2, torch.arange(3))])
    adapted = shiftlab.adapt(model, "cfa", stats=stats, modulate="feature", batch_stats=False)
    torch.testing.assert_close(adapted(x), model(x))
    assert any(not torch.equal(v, adapted.source[name]) for name, v in adapted.trained.items())


def test_a_model_without_a_classifier_is_refused():
    with pytest.raises(shiftlab.ShiftlabError, match="no classifier"):
        shiftlab.adapt(timm.create_model("test_resnet", num_classes=0), "source")
