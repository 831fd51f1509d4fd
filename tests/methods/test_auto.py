"""`shiftlab.adapt(model, "auto")`, and the drift that it guards against."""

import pytest
import torch
from torch import nn

import shiftlab
from tests.methods import tiny

pytestmark = pytest.mark.filterwarnings("error:.*(drifted|collapsed)")

LABELS = torch.arange(256) % 8
CLEAN = tiny.one_hot_images(LABELS)
ONLY_CLASS_3 = CLEAN[LABELS == 3].repeat(4, 1, 1, 1)

# The shift dims every image, and adds a glow that makes the dimmer half look like class 0.
BRIGHTNESS = torch.tensor([0.2] * 8 + [0.45] * 8).repeat(16)
GLOW = 1.2 * torch.eye(8)[0]
SHIFTED = BRIGHTNESS.view(-1, 1, 1, 1) * CLEAN + GLOW.view(-1, 1, 1)


def network(batch_norm=True):
    """A model that is right on the clean images. Its BatchNorm has stored their statistics."""
    head = tiny.linear(torch.eye(8), torch.zeros(8))
    model = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)
    if batch_norm:
        model.insert(0, nn.BatchNorm2d(8, momentum=1))
    model(CLEAN)
    return model.eval()


def predict(adapted, images, batch_size=32):
    logits = [adapted(batch) for batch in images.split(batch_size)]
    return torch.cat(logits).argmax(1)


def accuracy(predictions, labels):
    return (predictions == labels).float().mean()


@pytest.mark.parametrize(("batch_norm", "method"), [(True, "norm"), (False, "neo")])
def test_auto_spares_one_class_where_the_named_method_ruins_it_with_a_warning(batch_norm, method):
    auto = shiftlab.adapt(network(batch_norm), "auto")
    assert accuracy(predict(auto, ONLY_CLASS_3), 3) == 1

    named = shiftlab.adapt(network(batch_norm), method)
    with pytest.warns(UserWarning, match="drifted.*'auto'") as caught:
        assert accuracy(predict(named, ONLY_CLASS_3), 3) < 0.5
    assert [warning.filename for warning in caught] == [__file__]


def test_auto_mends_a_shift_and_freezes_what_it_chose():
    model = network(batch_norm=False)
    assert accuracy(predict(model, SHIFTED), LABELS) < 0.6

    auto = shiftlab.adapt(model, "auto")
    predictions = predict(auto, SHIFTED)
    assert accuracy(predictions, LABELS) > 0.95
    assert auto.choice == "neo"
    assert predictions.equal(predict(shiftlab.adapt(model, "neo"), SHIFTED))
    assert predict(auto.frozen(), SHIFTED).equal(LABELS)


def test_auto_takes_single_images_resets_and_goes_on_from_a_snapshot():
    stats = shiftlab.source_stats(network(), [(CLEAN, LABELS)], fisher_images=0)
    original = shiftlab.adapt(network(), "auto", stats=stats)
    assert predict(original, CLEAN[:40], batch_size=1).equal(LABELS[:40])

    original.reset()
    predict(original, SHIFTED[:64])
    assert set(original.verdicts) == {"early_norm", "norm", "cfa"}

    loaded = shiftlab.adapt(network(), "auto", stats=stats)
    loaded.load_state_dict(original.state_dict())
    assert loaded(SHIFTED[64:96]).equal(original(SHIFTED[64:96]))
    assert loaded.verdicts == original.verdicts
