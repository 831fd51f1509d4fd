"""`shiftlab.adapt(model, "auto")`, the warning of a drift, and the handles of an adapted model."""

import copy
import pickle

import pytest
import torch
from torch import nn

import shiftlab
from benchmarks.timing import noise
from shiftlab.methods.core.batchnorm import batch_norms
from shiftlab.models.nets.architectures import build

pytestmark = pytest.mark.filterwarnings("error:.*(drifted|collapsed)")
Y = torch.arange(256) % 8
X = 4 * torch.eye(8)[Y][..., None, None] + noise(256, 8, 2, 2) / 4  # class y lights channel y
ONE_CLASS = X[Y == 3].repeat(4, 1, 1, 1)
# Fainter, with a glow that takes the faintest half for class 0.
FAINT = torch.tensor([0.2, 0.45]).repeat_interleave(8).repeat(16)[:, None, None, None]
SHIFTED = FAINT * X + 1.2 * torch.eye(8)[0][:, None, None]


def network(batch_norm=True):
    """Right on clean images. Its BatchNorm has stored their statistics."""
    head = nn.Linear(8, 8)
    head.load_state_dict({"weight": torch.eye(8), "bias": torch.zeros(8)})
    norms = [nn.BatchNorm2d(8, momentum=1)] if batch_norm else []
    model = nn.Sequential(*norms, nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)
    model(X)
    return model.eval()


def run(adapted, images, size=32):
    return torch.cat([adapted(batch) for batch in images.split(size)]).argmax(1)


@pytest.mark.parametrize(("batch_norm", "method"), [(True, "norm"), (False, "neo")])
def test_auto_spares_one_class_where_the_named_method_ruins_it_with_a_warning(batch_norm, method):
    assert (run(shiftlab.adapt(network(batch_norm), "auto"), ONE_CLASS) == 3).all()
    with pytest.warns(UserWarning, match="drifted.*'auto'") as caught:
        ruined = run(shiftlab.adapt(network(batch_norm), method), ONE_CLASS)
    assert (ruined == 3).float().mean() < 0.5
    assert [each.filename for each in caught] == [__file__]


def test_auto_mends_a_shift_and_freezes_what_it_chose():
    model = network(batch_norm=False)
    assert (model(SHIFTED).argmax(1) == Y).float().mean() < 0.6
    adapted = shiftlab.adapt(model, "auto")
    assert (run(adapted, SHIFTED) == Y).float().mean() > 0.95
    assert adapted.choice == "neo"
    assert adapted.frozen()(SHIFTED).argmax(1).equal(Y)
    assert run(shiftlab.adapt(model, "neo"), SHIFTED).equal(
        run(shiftlab.adapt(model, "auto"), SHIFTED)
    )


def test_auto_takes_single_images_resets_and_goes_on_from_a_snapshot():
    stats = shiftlab.source_stats(network(), [(X, Y)], fisher_images=0)
    first, second = (shiftlab.adapt(network(), "auto", stats=stats) for _ in range(2))
    assert run(first, X[:40], size=1).equal(Y[:40])
    first.reset()
    run(first, SHIFTED[:64])
    assert set(first.verdicts) == {"early_norm", "norm", "cfa"}
    second.load_state_dict(first.state_dict())
    assert second(SHIFTED[64:96]).equal(first(SHIFTED[64:96]))
    assert second.verdicts == first.verdicts


def resnet():
    return build("resnet26", 5, blocks=1, widths=[4, 8, 8]).eval()


def test_early_norm_uses_the_batch_in_the_first_half_of_the_layers():
    images = noise(8, 3, 16, 16)
    by_hand = resnet()
    layers = batch_norms(by_hand)
    assert len(layers) == 7
    for layer in layers[:3]:
        layer.train()
    adapted = shiftlab.adapt(resnet(), "early_norm")
    torch.testing.assert_close(adapted(images), by_hand(images))


@pytest.mark.parametrize("among", [None, [1, 3]])
@pytest.mark.parametrize("method", ["source", "neo", "t3a", "tent", "early_norm", "dua", "rotta"])
def test_a_frozen_model_is_plain_and_predicts_as_the_method_now_does(method, among):
    images = noise(64, 3, 16, 16)
    model = resnet()
    adapted = shiftlab.adapt(
        model, method, among=among, **({"images": 2} if method == "dua" else {})
    )
    adapted(images)
    frozen = pickle.loads(pickle.dumps(adapted.frozen()))
    with torch.no_grad():
        expected = adapted.predict_only(images)
    before = copy.deepcopy(frozen.state_dict())
    one_by_one = torch.cat([frozen(image) for image in images.split(1)])
    torch.testing.assert_close(one_by_one[:, among or slice(None)], expected, atol=0.01, rtol=0.01)
    torch.testing.assert_close(frozen.state_dict(), before)
    assert list(map(type, frozen.modules())) == list(map(type, model.modules()))


def test_features_are_what_the_classifier_reads_and_teach_nothing():
    model = network(batch_norm=False)
    adapted = shiftlab.adapt(model, "neo")
    plain = model[:-1](SHIFTED)
    torch.testing.assert_close(adapted.features(SHIFTED), plain)
    adapted(SHIFTED)
    adapted.features(X)
    torch.testing.assert_close(adapted.features(SHIFTED), plain - plain.mean(0))


def test_a_model_on_apples_gpu_is_refused_by_name(monkeypatch):
    model = network()
    monkeypatch.setattr(nn.Parameter, "device", torch.device("mps"), raising=False)
    for call in (shiftlab.adapt, shiftlab.source_stats):
        with pytest.raises(shiftlab.ShiftlabError, match=r"Apple's GPU.*model\.cpu\(\)"):
            call(model, "source" if call is shiftlab.adapt else [(X, Y)])
