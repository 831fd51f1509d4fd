"""A reset method equals a new one, and a saved one goes on as the original does.

A worker warms each method up and resets it once, so otherwise results would depend on scheduling.
"""

import copy
import io

import pytest
import torch
from timm.models import MlpMixer, VisionTransformer
from timm.models.deit import VisionTransformerDistilled
from timm.models.resnet import BasicBlock, ResNet
from torch.testing import assert_close

import shiftlab
from benchmarks.timing import noise
from shiftlab.methods import METHODS, lookup
from shiftlab.methods.core.randomness import seeded
from tests.methods import tiny
from tests.methods.tiny import assert_identical

BATCHES = noise(3, 4, 3, 16, 16)
LABELS = torch.arange(4)
SMALL = {"img_size": 16, "patch_size": 8, "num_classes": 4, "embed_dim": 8}


def mixer():
    model = MlpMixer(**SMALL, num_blocks=4)
    model.head.reset_parameters()  # timm starts its classifier at zero
    return model


MODELS = {
    "vit": lambda: VisionTransformer(**SMALL, depth=2, num_heads=2),
    "resnet": lambda: tiny.resnet(classes=4, widths=(4, 6, 8)),
    "deit": lambda: VisionTransformerDistilled(**SMALL, depth=4, num_heads=2),
    "mixer": mixer,
    "rotation": lambda: tiny.resnet("resnet26_ttt", classes=4, widths=(8, 8, 8)),
}
# Any other method runs on every model.
ONLY_ON = {
    "norm": ["resnet"],
    "early_norm": ["resnet"],
    "dua": ["resnet"],
    "nhl": ["resnet"],
    "oracle": ["resnet"],
    "ttt": ["rotation"],
    "foa": ["vit", "deit"],
    "memo": ["vit", "resnet"],
}

# These settings make a method use all of its state within three small batches.
EVERY_IMAGE_PASSES = {"margin": 1, "lr": 0.1}
SETTINGS = {
    "eata": EVERY_IMAGE_PASSES,
    "sar": EVERY_IMAGE_PASSES,
    "deyo": EVERY_IMAGE_PASSES | {"min_drop": -1},
    "rdumb": EVERY_IMAGE_PASSES | {"reset_every": 2},
    "cotta": {"copies": 2, "confidence": 1, "teacher_momentum": 0.5, "restore_rate": 0.1},
    "rotta": {"memory": 4, "update_every": 3, "teacher_momentum": 0.5},
    "memo": {"copies": 2},
    "foa": {"population": 4},
    "spa": {"patch": 4},
    "dua": {"copies": 2},
    "ttt": {"mode": "online", "copies": 4},
}


def every_method_on_its_models():
    """A method's first two models are among the quick tests, and its others among the slow."""
    for method in METHODS:
        model_names = list(ONLY_ON.get(method, MODELS))
        for model_name in model_names[:2]:
            yield pytest.param(method, model_name)
        for model_name in model_names[2:]:
            yield pytest.param(method, model_name, marks=pytest.mark.slow)


def run(adapted, batches):
    """Each batch's logits."""
    if adapted.needs_labels:
        return [adapted(images, LABELS) for images in batches]
    return [adapted(images) for images in batches]


def through_a_file(state_dict):
    file = io.BytesIO()
    torch.save(state_dict, file)
    file.seek(0)
    return torch.load(file, weights_only=True)


@pytest.mark.parametrize(("method", "model_name"), list(every_method_on_its_models()))
def test_a_reset_method_equals_a_new_one_and_a_loaded_one_goes_on(method, model_name):
    with seeded(0):
        model = MODELS[model_name]()
    source = [(BATCHES[0] / 2, LABELS)]
    stats = shiftlab.source_stats(model, source, layers=lookup(method).inner_layers)
    settings = SETTINGS.get(method, {})

    adapted = shiftlab.adapt(model, method, stats=stats, **settings)
    logits = run(adapted, BATCHES)
    weights = copy.deepcopy(adapted.model.state_dict())
    diagnostics = adapted.diagnostics()
    if method != "source":
        assert diagnostics["stepped"] > 0

    adapted.reset()
    assert_identical(run(adapted, BATCHES), logits)
    assert_identical(adapted.model.state_dict(), weights)
    assert adapted.diagnostics() == diagnostics

    adapted.reset()
    run(adapted, BATCHES[:1])
    loaded = shiftlab.adapt(model, method, stats=stats, seed=5, **settings)
    loaded.load_state_dict(through_a_file(adapted.state_dict()))
    assert_identical(run(loaded, BATCHES[1:]), logits[1:])
    assert loaded.diagnostics() == diagnostics


@pytest.mark.parametrize("method", ["rotta", "memo", "roid", "sar"])
def test_activation_checkpointing_changes_no_logit_and_no_statistic(method):
    with seeded(0):
        model = ResNet(BasicBlock, (1, 1, 1, 1), channels=(4, 4, 4, 4), num_classes=4)
    settings = SETTINGS.get(method, {})
    plain = shiftlab.adapt(model, method, **settings)
    model.set_grad_checkpointing(True)
    checkpointed = shiftlab.adapt(model, method, **settings)

    batches = BATCHES[:2].repeat(1, 1, 1, 3, 3)  # so that the last stage has several positions
    assert_close(run(checkpointed, batches), run(plain, batches))
    assert_close(checkpointed.model.state_dict(), plain.model.state_dict())
    assert checkpointed.diagnostics()["stepped"] > 0
