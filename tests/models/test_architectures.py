"""The networks, against the sizes that their authors published."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from torchvision.models import resnet18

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


def count(parameters):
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
    assert count(p for p in model.parameters() if p.requires_grad) == parameters


def test_our_resnet18_is_torchvisions():
    theirs = resnet18().eval()
    ours = build("resnet18", 1000).eval()
    images = torch.randn(2, 3, 64, 64)
    ours.load_state_dict(theirs.state_dict())
    torch.testing.assert_close(ours(images), theirs(images))


@pytest.mark.parametrize("name", ["tiny_resnet26_ttt", "tiny_resnet18_ttt"])
def test_the_rotation_loss_reaches_exactly_the_rotation_parameters(name):
    spec = CATALOG.spec(name)
    model = build(spec.architecture, 10, **spec.options)
    model.rotation_logits(torch.randn(2, 3, 32, 32)).square().sum().backward()
    reached = {parameter for parameter in model.parameters() if parameter.grad is not None}
    assert reached == set(model.rotation_parameters())


class Step(NamedTuple):
    logits: torch.Size
    width: int
    trained: int  # the size of the parameter set
    moved: bool


@cache  # some backbones differ in their weights alone
def cfa_step(architecture):
    """One step at the network's full width and depth, on small images."""
    side = 32
    options = {} if architecture.startswith("resnet") else {"img_size": side}
    model = build(architecture, 1000, **options).eval()
    source, target = torch.randn(2, 2, 3, side, side, generator=torch.Generator().manual_seed(0))
    stats = shiftlab.source_stats(model, [(source, torch.tensor([0, 1]))], fisher_images=0)
    adapted = shiftlab.adapt(model, "cfa", stats=stats)
    logits = adapted(target)
    before = dict(model.named_parameters())
    moved = any(not value.equal(before[name]) for name, value in adapted.trained.items())
    return Step(logits.shape, stats.moments.shape[1], count(adapted.trained.values()), moved)


@pytest.mark.slow
@pytest.mark.parametrize("name", BACKBONES)
def test_each_backbone_takes_a_cfa_step(name, quick_initialisation):
    width, trained = BACKBONES[name]
    step = cfa_step(CATALOG.spec(name).architecture)
    assert step == Step(logits=(2, 1000), width=width, trained=trained, moved=True)


@pytest.mark.parametrize("name", BACKBONES)
def test_each_backbone_has_the_sizes_that_the_catalogue_states(name):
    spec = CATALOG.spec(name)
    width, _ = BACKBONES[name]
    with torch.device("meta"):
        model = build(spec.architecture, 1000)
    assert spec.width == width
    assert count(model.parameters()) == pytest.approx(spec.parameters, rel=0.01)
