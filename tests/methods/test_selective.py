"""EATA, SAR, DeYO and ROID, each against an image-by-image version and checks by hand."""

import copy
from math import exp, log

import pytest
import torch
from timm.models import VisionTransformer
from torch import nn
from torch.nn import functional as F

import shiftlab
from shiftlab import ShiftlabError
from shiftlab.methods.core.augment import jittered, shuffled_tiles
from shiftlab.methods.core.method import Batch
from shiftlab.methods.eata import default_similarity
from shiftlab.methods.roid import rescaled, smoothed_prior
from shiftlab.models.nets.architectures import build, seeded

LN_C, LR = log(10), 0.01


def generator():
    return torch.Generator().manual_seed(0)


BATCHES = torch.rand(4, 16, 3, 8, 8, generator=generator())


@pytest.fixture
def model():
    """Its predictions range from sure to unsure, so that every filter has work to do."""
    with seeded(0):
        network = nn.Sequential(
            *(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Tanh()),
            *(nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4), nn.Tanh(), nn.Flatten(), nn.Linear(64, 10)),
        )
    network[-1].weight.data *= 10
    network.pretrained_cfg = {"mean": (0.0,) * 3, "std": (1.0,) * 3}
    return network


def vit(depth=2):
    with seeded(0):
        network = VisionTransformer(8, 4, num_classes=10, embed_dim=8, depth=depth, num_heads=1)
    network.head.weight.data *= 100
    return network


def stats_of(model, **options):
    return shiftlab.source_stats(model, [(1 - BATCHES[0], torch.arange(16) % 10)], **options)


def slow_copy(model, layers, **options):
    slow = copy.deepcopy(model).train()
    theta = {n: value for n, value in slow.named_parameters() if int(n[0]) in layers}
    return slow, theta, torch.optim.SGD(theta.values(), LR, 0.9, **options)


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def h(z):
    return torch.distributions.Categorical(logits=z).entropy()


def cos(a, b):
    return a @ b / a.norm() / b.norm()


def assert_same(adapted, x, logits, slow):
    torch.testing.assert_close(adapted(x), logits, atol=1e-4, rtol=0)
    weights = [dict(network.named_parameters()) for network in (adapted.model, slow)]
    torch.testing.assert_close(*weights)


def test_eata_equals_the_slow_version(model):
    stats = stats_of(model)
    adapted = shiftlab.adapt(model, "eata", stats=stats, lr=LR, fisher_weight=500.0)
    slow, theta, optimizer = slow_copy(model, (1, 4))
    source, m, sure, kept = model.state_dict(), None, 0, 0
    for x in BATCHES:
        logits = slow(x)
        first = [z for z in logits if h(z) < 0.4 * LN_C]
        second = [z for z in first if m is None or cos(z.softmax(0), m) < 0.4]
        loss = sum(exp(0.4 * LN_C - h(z).item()) * h(z) for z in second) / len(second)
        for name, value in theta.items():
            loss = loss + 500 * (stats.fisher[name] * (value - source[name]) ** 2).sum()
        descend(optimizer, loss)
        q = sum(z.detach().softmax(0) for z in second) / len(second)
        m = q if m is None else 0.9 * m + 0.1 * q
        sure, kept = sure + len(first), kept + len(second)
        assert_same(adapted, x, logits, slow)
    assert 0 < kept < sure < 64
    shares = {"stepped": 1, "passed_entropy": sure / 64, "passed_diversity": kept / 64}
    assert adapted.diagnostics() == shares


def test_eata_by_hand():
    model = build("resnet26", 1000, blocks=1, widths=(4, 4, 4))
    adapted = shiftlab.adapt(model, "eata", stats=stats_of(model))
    assert (adapted.epsilon, adapted.beta) == pytest.approx((0.05, 2000))
    logits = 25 * torch.eye(1, 1000, dtype=torch.float64)  # H is all but 0
    weight = adapted.loss(Batch(None, logits, None)) / h(logits[0])
    assert weight.item() == pytest.approx(15.85, abs=0.01)
    assert [default_similarity(c) for c in (10, 100)] == pytest.approx([0.4, 0.1])
    assert all(c**-0.5 <= default_similarity(c) * (1 + 1e-9) < 1 for c in (2, 30, 200, 21843))


def test_eata_says_when_it_lacks_fisher_information(model):
    stats = stats_of(model, fisher_images=0)
    with pytest.raises(ShiftlabError, match="no Fisher information"):
        shiftlab.adapt(model, "eata", stats=stats)
    eta = shiftlab.adapt(model, "eata", stats=stats, fisher_weight=0)
    eta(BATCHES[0])
    assert eta.diagnostics()["stepped"] == 1


def test_sar_equals_the_slow_version(model):
    adapted = shiftlab.adapt(model, "sar", lr=LR, rho=0.5)
    slow, theta, optimizer = slow_copy(model, (1,))
    sure, kept = 0, 0
    for x in BATCHES:
        logits = slow(x)
        first = [i for i, z in enumerate(logits) if h(z) < 0.4 * LN_C]
        g = torch.autograd.grad(h(logits[first]).mean(), list(theta.values()))
        moved = copy.deepcopy(slow)
        for name, part in zip(theta, g, strict=True):
            moved.get_parameter(name).data += 0.5 * part / torch.cat(g).norm()
        moved.zero_grad()
        second = [z for z in moved(x)[first] if h(z) < 0.4 * LN_C]
        h(torch.stack(second)).mean().backward()
        for name, value in theta.items():
            value.grad = moved.get_parameter(name).grad
        optimizer.step()
        sure, kept = sure + len(first), kept + len(second)
        assert_same(adapted, x, logits, slow)
    assert 0 < kept < sure < 64
    shares = {"passed_entropy": sure / 64, "passed_perturbed": kept / 64}
    assert adapted.diagnostics() == {"stepped": 1, "recoveries": 0, **shares}


def test_sar_looks_uphill_by_rho_and_comes_back(model):
    adapted = shiftlab.adapt(model, "sar")
    adapted(BATCHES[0])
    before = torch.cat(list(adapted.trained.values()))
    with adapted.uphill():
        assert (torch.cat(list(adapted.trained.values())) - before).norm().item() == pytest.approx(
            0.05, abs=1e-6
        )
    assert torch.equal(torch.cat(list(adapted.trained.values())), before)


def test_sar_recovers_below_a_threshold_that_scales_with_the_classes(model):
    adapted = shiftlab.adapt(model, "sar", lr=LR)
    first = [adapted(x) for x in BATCHES]
    adapted.e = 0.07  # ten classes: the threshold is 0.2 / 3
    adapted.watch(0.05)
    assert (adapted.e, adapted.diagnostics()["recoveries"]) == (pytest.approx(0.068), 0)
    adapted.watch(0.05)
    assert (adapted.e, adapted.diagnostics()["recoveries"]) == (None, 1)
    torch.testing.assert_close([adapted(x) for x in BATCHES], first, atol=0, rtol=0)


@pytest.mark.parametrize("method", ["sar", "deyo"])
def test_the_top_of_a_transformer_stays_frozen(method):
    adapted = shiftlab.adapt(vit(depth=12), method)
    for _ in ("new", "reset"):
        blocks = {name.rsplit(".", 2)[0] for name in adapted.trained}
        assert blocks == {f"blocks.{i}" for i in range(9)}
        adapted(BATCHES[0])
        adapted.reset()
    assert len(shiftlab.adapt(vit(depth=12), method, freeze_top=False).trained) == 50


def test_deyo_equals_the_slow_version(model):
    adapted = shiftlab.adapt(model, "deyo", lr=LR)
    (slow, _, optimizer), random = slow_copy(model, (1,)), generator()
    sure, kept = 0, 0
    for x in BATCHES:
        logits, terms = slow(x), []
        first = [i for i, z in enumerate(logits) if h(z) < 0.5 * LN_C]
        for z, other in zip(logits[first], slow(shuffled_tiles(x[first], 4, random)), strict=True):
            if (drop := (z.softmax(0) - other.softmax(0))[z.argmax()].item()) > 0.2:
                terms.append((exp(0.4 * LN_C - h(z).item()) + exp(drop)) * h(z))
        descend(optimizer, sum(terms) / len(terms))
        sure, kept = sure + len(first), kept + len(terms)
        assert_same(adapted, x, logits, slow)
    assert 0 < kept < sure < 64
    shares = {"stepped": 1, "passed_entropy": sure / 64, "passed_shape": kept / 64}
    assert adapted.diagnostics() == shares


def test_deyo_takes_no_step_when_all_tiles_are_alike():
    adapted = shiftlab.adapt(vit(), "deyo", margin=1.0)
    adapted(BATCHES[0][..., :1, :1].expand_as(BATCHES[0]))
    assert adapted.diagnostics() == {"stepped": 0, "passed_entropy": 1, "passed_shape": 0}


def test_tiles_are_kept_whole_and_shuffled_for_each_image():
    images = torch.arange(2.0 * 8 * 12).view(1, 2, 8, 12).expand(2, -1, -1, -1)
    shuffled = shuffled_tiles(images, 4, generator())
    before, after = (F.unfold(x, (2, 3), stride=(2, 3)).mT.tolist() for x in (images, shuffled))
    assert sorted(after[0]) == sorted(after[1]) == before[0]
    assert before[0] != after[0] != after[1]
    assert shuffled_tiles(torch.ones(1, 3, 9, 14), 4, generator()).shape == (1, 3, 9, 14)


def test_roid_equals_the_slow_version(model):
    model.pretrained_cfg = {"mean": (0.25,) * 3, "std": (0.5,) * 3}
    adapted = shiftlab.adapt(model, "roid", lr=LR)
    slow, theta, optimizer = slow_copy(model, (1, 4), nesterov=True)
    m, random = torch.full((10,), 0.1), generator()
    for x in BATCHES.flatten(0, 1)[:54].split(16):  # the last batch is short
        logits, loss = slow(x), 0
        p = logits.detach().softmax(1)
        d, c = torch.stack([1 - cos(row, m) for row in p]), -h(logits.detach())
        d, c = ((v - v.min()) / (v.max() - v.min()) for v in (d, c))
        kept = [i for i in range(len(x)) if not d[i] < d.mean()]
        views = jittered(x[kept] * 0.5 + 0.25, flip=True, generator=random)
        for i, other in zip(kept, slow((views - 0.25) / 0.5).softmax(1), strict=True):
            own = logits[i].softmax(0)
            ratio = -sum(r * torch.log(r / (1 - r) + 1e-5) for r in own.clamp(max=0.99))
            consistency = -(own @ other.log() + other @ own.log()) / 2
            loss = loss + exp(3 * d[i] * c[i]) * (ratio + consistency) / 16
        descend(optimizer, loss)
        m = 0.9 * m + 0.1 * p.mean(0)
        for name, value in theta.items():
            value.data = 0.99 * value.data + 0.01 * model.get_parameter(name).data
        gamma = max(1 / len(x), 1 / 10) / p.mean(0).max()
        assert_same(adapted, x, logits * (p.mean(0) + gamma) / (1 + 10 * gamma), slow)


def test_roid_by_hand(model):
    logits = model(BATCHES[0]).detach()
    _, weights = shiftlab.adapt(model, "roid").weigh(logits)
    assert weights.min() >= 1 and weights.max().item() == pytest.approx(exp(3))
    assert smoothed_prior(logits).sum().item() == pytest.approx(1)
    assert rescaled(torch.tensor([2.0, 4, 3])).tolist() == [0, 1, 0.5]
    assert rescaled(torch.tensor([2.0, 2])).tolist() == [1, 1]


def test_jitter_stays_in_range_and_mirrors_only_if_allowed():
    image, random = F.pad(torch.full((1, 3, 16, 8), 0.8), (0, 8)), generator()  # bright left half
    for flip in (False, True):
        views = torch.cat([jittered(image, flip=flip, generator=random) for _ in range(12)])
        assert views.shape[1:] == (3, 16, 16) and 0 <= views.min() <= views.max() <= 1
        assert (views[:, 0, 8, 3] < views[:, 0, 8, 12]).any() == flip


@pytest.mark.parametrize("size", [1, 4])
def test_roid_with_a_window_learns_as_from_whole_batches(model, size):
    whole, windowed = (shiftlab.adapt(model, "roid", lr=LR, window=w) for w in (None, 8))
    stream = BATCHES[0]
    logits = torch.cat([windowed(x) for x in stream.split(size)])
    torch.testing.assert_close(logits[8 - size : 8], whole(stream[:8])[-size:])
    between = whole.predict(stream[size : 8 + size]).logits  # BatchNorm sees the whole window
    torch.testing.assert_close(logits[8 : 8 + size], between[-size:])
    torch.testing.assert_close(logits[-size:], whole(stream[8:])[-size:])
    torch.testing.assert_close(windowed.trained, whole.trained)


def test_roid_refuses_single_images_but_not_a_short_last_batch(model):
    adapted = shiftlab.adapt(model, "roid")
    with pytest.raises(ShiftlabError, match="set window"):
        adapted(BATCHES[0, :1])
    for x in (BATCHES[0], BATCHES[0, :1], torch.zeros(4, 3, 8, 8), BATCHES[1]):
        assert adapted(x).isfinite().all()


@pytest.mark.parametrize("method", ["eata", "sar", "deyo"])
def test_an_empty_selection_does_not_coast_on_momentum(model, method):
    adapted = shiftlab.adapt(model, method, stats=stats_of(model), lr=LR)
    adapted(BATCHES[0])
    before = copy.deepcopy(adapted.trained)
    adapted(torch.zeros(4, 3, 8, 8))  # blank images get unsure predictions
    torch.testing.assert_close(adapted.trained, before, atol=0, rtol=0)
    assert adapted.diagnostics()["stepped"] == 0.5


@pytest.mark.parametrize("method", ["eata", "sar", "deyo", "roid"])
def test_reset_clears_everything(model, method):
    window = {"window": 24} if method == "roid" else {}
    adapted = shiftlab.adapt(model, method, stats=stats_of(model), lr=LR, **window)
    first = [adapted(x) for x in BATCHES[:3]], adapted.diagnostics()
    adapted.reset()
    again = [adapted(x) for x in BATCHES[:3]], adapted.diagnostics()
    torch.testing.assert_close(again, first, atol=0, rtol=0)
