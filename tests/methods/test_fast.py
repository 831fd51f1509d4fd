"""Each fast path gives the answers of the plain loop that the benchmarks time."""

import copy

import pytest
import torch
from timm.models import MlpMixer, VisionTransformer
from torch import nn
from torch.testing import assert_close

import shiftlab
from benchmarks import baseline, feeding, real, steps
from benchmarks.timing import noise
from shiftlab.methods.core import cpu, fast, shortcuts
from shiftlab.methods.core.randomness import seeded
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.nets.architectures import build
from tests.methods import tiny
from tests.methods.tiny import assert_identical, assert_near

CARD = {"size": 8, "mean": [0.5] * 3, "std": [0.5] * 3}
PATCHES = 4
WIDTH = 16

MANY_POSITIONS = {
    "layer norm": lambda: MlpMixer(4, img_size=32, patch_size=4, embed_dim=16, num_blocks=1),
    "batch norm": lambda: tiny.resnet(classes=4, widths=(8, 8, 8)),
    "group norm": lambda: tiny.resnet(classes=4, widths=(8, 8, 8), groups=2),
}


@pytest.fixture(scope="module")
def vit():
    with seeded(0), torch.no_grad():
        model = VisionTransformer(8, 4, num_classes=4, embed_dim=WIDTH, depth=2, num_heads=2)
        for value in model.parameters():  # biases start at zero, where they would prove nothing
            value += torch.randn_like(value) / 5
    return model.eval()


@pytest.fixture
def every_path(monkeypatch):
    """Treat the small model as a large one: oneDNN, and slices of three images."""
    monkeypatch.setattr(fast, "ONEDNN_PRODUCTS", 0)
    monkeypatch.setattr(shortcuts, "SLICE_VALUES", 3 * PATCHES * WIDTH)


@pytest.mark.parametrize("method", baseline.METHODS)
def test_float32_equals_the_plain_loop(vit, every_path, method):
    source = steps.labelled(vit, 8, 4)
    settings = {} if method in ("source", "t3a") else {"lr": 0.1}
    plain = baseline.adapt(vit, method, baseline.source_stats(vit, source), **settings)
    adapted = shiftlab.adapt(vit, method, stats=shiftlab.source_stats(vit, source), **settings)
    for images, _ in source:
        shifted = images + 1
        assert_near(adapted(shifted), plain(shifted))

    # The model has a shortcut to take, and keeps no trace of it.
    with shortcuts.class_token_only(adapted.model):
        assert isinstance(adapted.model.blocks[-1], shortcuts.ClassTokenBlock)
    assert type(adapted.model.blocks[-1]) is type(vit.blocks[-1])
    assert list(adapted.model.state_dict()) == list(vit.state_dict())


def test_tent_on_a_resnet_equals_the_plain_loop():
    model = tiny.resnet(classes=4, widths=(8, 8, 8))
    plain = baseline.adapt(model, "tent", stats={}, lr=0.5)
    adapted = shiftlab.adapt(model, "tent", lr=0.5)
    for images in noise(3, 4, 3, 8, 8):
        assert_near(adapted(images), plain(images))


@pytest.mark.parametrize("modulate", ["norms", "all"])
def test_bf16_follows_float32(vit, every_path, modulate):
    def tent_logits(**settings):
        adapted = shiftlab.adapt(vit, "tent", modulate=modulate, **settings)
        return tiny.run(adapted, noise(4, 8, 3, 8, 8))

    exact = tent_logits(lr=0.05)
    rounded = tent_logits(lr=0.05, precision="bf16")
    unadapted = tent_logits(lr=0)
    effect_of_rounding = (rounded - exact).abs().max()
    effect_of_adapting = (unadapted - exact).abs().max()
    assert rounded.dtype == torch.float32
    assert 0 < effect_of_rounding < effect_of_adapting / 5


@pytest.mark.parametrize("kind", MANY_POSITIONS)
def test_bf16_keeps_gradients_that_sum_over_many_positions(kind):
    with seeded(0):
        model = MANY_POSITIONS[kind]()
        nn.init.normal_(model.get_classifier().weight)

    def gradient(precision):
        adapted = shiftlab.adapt(model, "tent", precision=precision)
        adapted(noise(32, 3, 32, 32))
        return torch.cat([value.grad for value in adapted.trained.values()])

    exact = gradient("fp32")
    assert (gradient("bf16") - exact).norm() < 0.05 * exact.norm()


def test_cast_weights_never_go_stale(vit):
    images = noise(4, 3, 8, 8)
    adapted = shiftlab.adapt(vit, "source", precision="bf16")
    before_the_edit = adapted(images)

    edited = copy.deepcopy(vit)
    with torch.no_grad():
        for model in (edited, adapted.model):
            model.blocks[0].mlp.fc1.weight.mul_(2)
    made_after_the_edit = shiftlab.adapt(edited, "source", precision="bf16")
    assert_identical(adapted(images), made_after_the_edit(images))

    adapted.reset()
    assert_identical(adapted(images), before_the_edit)


def test_a_wrapper_still_sees_every_token(vit):
    class MeanOfTokens(nn.Module):
        def __init__(self):
            super().__init__()
            self.vit = vit

        def forward(self, x):
            tokens = self.vit.forward_features(x)
            return self.vit.head(tokens.mean(1))

    images = noise(4, 3, 8, 8)
    model = MeanOfTokens()
    adapted = shiftlab.adapt(model, "source")
    assert_close(adapted(images), model(images))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_every_benchmark_gives_its_rows(vit, device):
    model = copy.deepcopy(vit).to(device)
    matrix_rate = steps.matrix_rate(torch.bfloat16, device, 16)
    rows = [
        *steps.cfa_step(model, 4, 1, matrix_rate),
        steps.t3a_bookkeeping(vit.head, 100, 1),
        next(steps.source_statistics(model, 4, 2)),
        steps.nhl_over_tent(build("resnet26", 4, blocks=1), 2, 1),
        steps.column(model, 4, 2),
        feeding.busy_share(2, step=0.001),
        real.stream("ViT", Classifier(copy.deepcopy(vit), CARD), "cfa", 4, 1, 1),
    ]
    assert [row.target for row in rows if "tf32" not in row.work] == [
        "≥ 1.1×",
        "≥ 4×",
        "≥ 70%",
        "≥ 30×",
        "≥ 2×",
        "≤ 1.5×",
        "≥ 6×",
        "≥ 90%",
        "≥ 2× or 70%",
    ]
    assert all(row.met in ("yes", "no") for row in rows)


def test_the_benchmark_of_a_users_loop_gives_its_ratio(vit):
    row = real.from_python("ViT", vit, noise(4, 3, 8, 8), batch=2, rounds=1)
    assert row.work == "Tent from Python, ViT, 4 images in batches of 2"
    assert float(row.measured.removesuffix("×")) > 0


@pytest.mark.parametrize(
    ("name", "instructions", "is_faster"),
    [("AMD EPYC", "AVX512", True), ("AMD EPYC", "AVX2", False), ("Intel Xeon", "AVX512", False)],
)
def test_onednn_serves_only_where_mkl_leaves_avx512_idle(
    monkeypatch, name, instructions, is_faster
):
    monkeypatch.setattr(cpu, "name", lambda: name)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: instructions)
    assert cpu.is_faster_with_onednn() == is_faster
