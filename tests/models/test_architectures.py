from pathlib import Path

import pytest
import torch

import shiftlab
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.nets.architectures import build

CATALOG = ModelCatalog({}, Path())

# Feature width, and the size of the default parameter set, as the CFA authors' code has them.
BACKBONES = {
    "resnet50": (2048, 45_440),
    "resnet101": (2048, 97_664),
    "vit_b16": (768, 38_400),
    "vit_l16": (1024, 100_352),
    "deit_s16": (384, 19_200),
    "deit_b16": (768, 38_400),
    "mixer_b16": (768, 38_400),
    "mixer_l16": (1024, 100_352),
    "vit_b16_augreg": (768, 38_400),
    "vit_l16_augreg": (1024, 100_352),
    "beit_b16": (768, 38_400),
    "beit_l16": (1024, 100_352),
}


def size(parameters):
    return sum(parameter.numel() for parameter in parameters)


@pytest.mark.parametrize(
    ("architecture", "classes", "parameters"),
    [
        ("resnet26", 10, 366_938),
        ("wrn28_10", 10, 36_479_194),
        ("wrn40_2", 10, 2_243_546),
        ("wrn40_2", 100, 2_255_156),
        ("resnet18", 1000, 11_689_512),
        ("svhn_cnn", 10, 584_746),
    ],
)
def test_the_convolutional_networks_have_their_published_sizes(architecture, classes, parameters):
    with torch.device("meta"):
        model = build(architecture, classes)
    assert size(p for p in model.parameters() if p.requires_grad) == parameters


def test_our_resnet18_is_torchvisions():
    from torchvision.models import resnet18

    theirs, ours, images = (
        resnet18().eval(),
        build("resnet18", 1000).eval(),
        torch.randn(2, 3, 64, 64),
    )
    ours.load_state_dict(theirs.state_dict())
    torch.testing.assert_close(ours(images), theirs(images))


@pytest.mark.parametrize("name", ["tiny_resnet26_ttt", "tiny_resnet18_ttt"])
def test_the_rotation_loss_reaches_exactly_the_rotation_parameters(name):
    spec = CATALOG.spec(name)
    model = build(spec.architecture, 10, **spec.options)
    model.rotation_logits(torch.randn(2, 3, 32, 32)).square().sum().backward()
    assert {p for p in model.parameters() if p.grad is not None} == set(model.rotation_parameters())


@pytest.mark.slow
@pytest.mark.parametrize("name", BACKBONES)
def test_each_backbone_at_full_size_takes_a_cfa_step(name):
    spec, generator = CATALOG.spec(name), torch.Generator().manual_seed(0)
    model = build(spec.architecture, 1000).eval()
    source, target = torch.randn(2, 2, 3, 224, 224, generator=generator)
    stats = shiftlab.source_stats(model, [(source, torch.tensor([0, 1]))], fisher_images=0)
    adapted = shiftlab.adapt(model, "cfa", stats=stats)
    assert adapted(target).shape == (2, 1000)
    assert (stats.moments.shape[1], size(adapted.trained.values())) == BACKBONES[name]
    assert spec.width == BACKBONES[name][0]
    assert size(model.parameters()) == pytest.approx(spec.parameters, rel=0.01)
    before = dict(model.named_parameters())
    assert any(not value.equal(before[key]) for key, value in adapted.trained.items())
