"""Each fast path gives the answers of the plain loop that the benchmarks time."""

import copy

import pytest
import torch
from timm.models import MlpMixer, VisionTransformer
from torch import nn

import shiftlab
from benchmarks import baseline, feeding, real, steps
from benchmarks.timing import noise
from shiftlab.methods.core import fast, shortcuts
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.nets.architectures import build, seeded

CARD = {"size": 8, "mean": [0.5] * 3, "std": [0.5] * 3}


@pytest.fixture(scope="module")
def vit():
    with seeded(0), torch.no_grad():
        model = VisionTransformer(8, 4, num_classes=4, embed_dim=16, depth=2, num_heads=2).eval()
        for value in model.parameters():  # biases start at zero, where they would prove nothing
            value += torch.randn_like(value) / 5
    return model


@pytest.fixture
def every_path(monkeypatch):
    """Treat the small model as a large one: oneDNN, and slices of three images."""
    monkeypatch.setattr(fast, "ONEDNN_PRODUCTS", 0)
    monkeypatch.setattr(shortcuts, "SLICE_VALUES", 3 * 4 * 16)


@pytest.mark.parametrize("method", baseline.METHODS)
def test_float32_equals_the_plain_loop(vit, every_path, method):
    stream = steps.labelled(vit, 8, 4)
    rate = {} if method in ("source", "t3a") else {"lr": 0.1}
    plain = baseline.adapt(vit, method, baseline.source_stats(vit, stream), **rate)
    adapted = shiftlab.adapt(vit, method, stats=shiftlab.source_stats(vit, stream), **rate)
    for images, _ in stream:
        torch.testing.assert_close(adapted(images + 1), plain(images + 1), atol=1e-4, rtol=0)
    with shortcuts.class_token_only(adapted.model):
        assert isinstance(adapted.model.blocks[-1], shortcuts.ClassTokenBlock)
    assert type(adapted.model.blocks[-1]) is type(vit.blocks[-1])
    assert list(adapted.model.state_dict()) == list(vit.state_dict())


def test_tent_on_a_resnet_equals_the_plain_loop():
    model = build("resnet26", 4, blocks=1, widths=(8, 8, 8))
    plain, adapted = baseline.adapt(model, "tent", {}, 0.5), shiftlab.adapt(model, "tent", lr=0.5)
    for images in noise(3, 4, 3, 8, 8):
        torch.testing.assert_close(adapted(images), plain(images), atol=1e-4, rtol=0)


@pytest.mark.parametrize("modulate", ["norms", "all"])
def test_bf16_follows_float32(vit, every_path, modulate):
    def run(**settings):
        adapted = shiftlab.adapt(vit, "tent", modulate=modulate, **settings)
        return torch.cat([adapted(images) for images in noise(4, 8, 3, 8, 8)])

    exact, rounded = run(lr=0.05), run(lr=0.05, precision="bf16")
    assert rounded.dtype == torch.float32
    assert 0 < (rounded - exact).abs().max() < (run(lr=0) - exact).abs().max() / 5


@pytest.mark.parametrize(
    "make",
    [
        lambda: MlpMixer(4, img_size=32, patch_size=4, embed_dim=16, num_blocks=1),
        lambda: build("resnet26", 4, blocks=1, widths=(8, 8, 8)),
        lambda: build("resnet26", 4, blocks=1, widths=(8, 8, 8), groups=2),
    ],
)
def test_bf16_keeps_gradients_that_sum_over_many_positions(make):
    with seeded(0):
        model, gradients = make(), []
        nn.init.normal_(model.get_classifier().weight)
    for precision in ("fp32", "bf16"):
        adapted = shiftlab.adapt(model, "tent", precision=precision)
        adapted(noise(32, 3, 32, 32))
        gradients.append(torch.cat([value.grad for value in adapted.trained.values()]))
    assert (gradients[1] - gradients[0]).norm() < 0.05 * gradients[0].norm()


def test_cast_weights_never_go_stale(vit):
    images, adapted = noise(4, 3, 8, 8), shiftlab.adapt(vit, "source", precision="bf16")
    first, edited = adapted(images), copy.deepcopy(vit)
    with torch.no_grad():
        for model in (edited, adapted.model):
            model.blocks[0].mlp.fc1.weight.mul_(2)
    assert torch.equal(adapted(images), shiftlab.adapt(edited, "source", precision="bf16")(images))
    adapted.reset()
    assert torch.equal(adapted(images), first)


def test_a_wrapper_still_sees_every_token(vit):
    class Pooled(nn.Module):
        def __init__(self):
            super().__init__()
            self.vit = vit

        def forward(self, x):
            return self.vit.head(self.vit.forward_features(x).mean(1))

    images = noise(4, 3, 8, 8)
    torch.testing.assert_close(shiftlab.adapt(Pooled(), "source")(images), Pooled()(images))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_every_benchmark_gives_its_rows(vit, device):
    model = copy.deepcopy(vit).to(device)
    rows = [
        *steps.cfa_step(model, 4, 1, steps.matrix_rate(torch.bfloat16, device, 16)),
        steps.t3a_bookkeeping(vit.head, 100, 1),
        next(steps.source_statistics(model, 4, 2)),
        steps.nhl_over_tent(build("resnet26", 4, blocks=1), 2, 1),
        steps.column(model, 4, 2),
        feeding.busy_share(2, step=0.001),
        real.stream("ViT", Classifier(copy.deepcopy(vit), CARD), "cfa", 4, 1, 1),
    ]
    targets = ["≥ 4×", "≥ 70%", "≥ 1.1×", "≥ 30×", "≥ 2×", "≤ 1.5×", "≥ 6×", "≥ 90%"]
    targets.append("≥ 2× or 70%")
    assert [row.target for row in rows if "tf32" not in row.work] == targets
    assert all(row.met in ("yes", "no") for row in rows)
