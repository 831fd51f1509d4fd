"""A reset method equals a new one, and a saved one goes on as the original does.

A worker warms each method up and resets it once, so otherwise results would depend on scheduling.
"""

import io

import pytest
import torch
from timm.models import MlpMixer, VisionTransformer
from timm.models.deit import VisionTransformerDistilled
from timm.models.resnet import BasicBlock, ResNet

import shiftlab
from benchmarks.timing import noise
from shiftlab.methods import METHODS, lookup
from shiftlab.models.nets.architectures import build, seeded

X = noise(3, 4, 3, 16, 16)  # three batches
Y = torch.arange(4)
SMALL = {"img_size": 16, "patch_size": 8, "num_classes": 4, "embed_dim": 8}
MODELS = {
    "vit": lambda: VisionTransformer(**SMALL, depth=2, num_heads=2),
    "resnet": lambda: build("resnet26", 4, blocks=1, widths=(4, 6, 8)),
    "deit": lambda: VisionTransformerDistilled(**SMALL, depth=4, num_heads=2),
    "mixer": lambda: MlpMixer(**SMALL, num_blocks=4),
    "rotation": lambda: build("resnet26_ttt", 4, blocks=1, widths=(8, 8, 8)),
}
ONLY_ON = {"ttt": ["rotation"]} | {
    name: ["resnet"] for name in ("norm", "early_norm", "dua", "nhl", "oracle")
}
ONLY_ON |= {"foa": ["vit", "deit"], "memo": ["vit", "resnet"]}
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


@pytest.mark.parametrize(
    ("name", "method"),
    [
        pytest.param(name, method, marks=[pytest.mark.slow] * (number > 1))
        for method in METHODS
        for number, name in enumerate(ONLY_ON.get(method, MODELS))
    ],
)
def test_a_reset_method_equals_a_new_one_and_a_loaded_one_goes_on(name, method):
    with seeded(0):
        model = MODELS[name]()
        if name == "mixer":  # timm starts its classifier at zero
            model.head.reset_parameters()
    stats = shiftlab.source_stats(model, [(X[0] / 2, Y)], layers=lookup(method).inner_layers)
    adapted = shiftlab.adapt(model, method, stats=stats, **SETTINGS.get(method, {}))
    labels = [Y] * lookup(method).needs_labels

    def stream():
        logits = [adapted(x, *labels) for x in X]
        weights = {key: value.clone() for key, value in adapted.model.state_dict().items()}
        return logits, weights, adapted.diagnostics()

    new = stream()
    assert new[2]["stepped"] > 0 or method == "source"
    adapted.reset()
    torch.testing.assert_close(stream(), new, atol=0, rtol=0)

    adapted.reset()
    adapted(X[0], *labels)
    torch.save(adapted.state_dict(), file := io.BytesIO())
    adapted = shiftlab.adapt(model, method, stats=stats, seed=5, **SETTINGS.get(method, {}))
    adapted.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    torch.testing.assert_close([adapted(x, *labels) for x in X[1:]], new[0][1:], atol=0, rtol=0)
    assert adapted.diagnostics() == new[2]


@pytest.mark.parametrize("method", ["rotta", "memo", "roid", "sar"])
def test_activation_checkpointing_changes_no_logit_and_no_statistic(method):
    with seeded(0):
        model = ResNet(BasicBlock, (1, 1, 1, 1), channels=(4, 4, 4, 4), num_classes=4)
    found = []
    for checkpointing in (False, True):
        model.set_grad_checkpointing(checkpointing)
        adapted = shiftlab.adapt(model, method, **SETTINGS.get(method, {}))
        found.append([*map(adapted, X[:2].repeat(1, 1, 1, 3, 3)), adapted.model.state_dict()])
    assert adapted.diagnostics()["stepped"] > 0
    torch.testing.assert_close(*found)
