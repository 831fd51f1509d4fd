"""`shiftlab.adapt` refuses what cannot work and warns of a collapse. The classes do neither."""

import pytest
import torch
from torch import nn

import shiftlab
from shiftlab import ShiftlabError
from shiftlab.methods.tent import Tent
from tests.methods import tiny

pytestmark = pytest.mark.filterwarnings("error:.*collapsed")

LABELS = torch.arange(512) % 8
IMAGES = tiny.one_hot_images(LABELS)


def perfect_model():
    head = tiny.linear(2 * torch.eye(8), torch.zeros(8))
    return nn.Sequential(nn.BatchNorm2d(8), nn.AdaptiveAvgPool2d(1), nn.Flatten(), head).eval()


class Collapsing(shiftlab.GradientMethod):
    """A method that pushes every image into class 0."""

    def loss(self, batch):
        return -batch.logits[:, 0].mean()


def run(adapted, images=IMAGES, batch_size=32):
    """The logits. The calls are made here, since a warning must point to its caller's file."""
    return torch.cat([adapted(batch) for batch in images.split(batch_size)])


def test_batch_statistics_of_single_images_are_refused_unless_asked_for():
    adapted = shiftlab.adapt(perfect_model(), "tent")
    with pytest.raises(ShiftlabError, match="set window=64"):
        adapted(IMAGES[:1])

    asked_for = shiftlab.adapt(perfect_model(), "tent", batch_stats=True)
    expected = run(Tent(perfect_model()), IMAGES[:8], batch_size=1)
    assert run(asked_for, IMAGES[:8], batch_size=1).equal(expected)


def test_a_window_pools_single_images():
    adapted = shiftlab.adapt(perfect_model(), "tent", window=64)
    predictions = run(adapted, IMAGES[:80], batch_size=1).argmax(1)
    assert predictions[8:].equal(LABELS[8:80])  # by then the window holds every class


def test_a_stream_may_end_on_a_single_image():
    adapted = shiftlab.adapt(perfect_model(), "tent")
    assert len(run(adapted, IMAGES[:33])) == 33


def test_a_collapse_is_warned_about_once_for_each_reset_and_changes_no_logit():
    unguarded_logits = run(Collapsing(perfect_model(), lr=1))
    adapted = shiftlab.adapt(perfect_model(), Collapsing, lr=1)
    for _ in range(2):
        with pytest.warns(UserWarning, match="64 of the last 64 .* no class more than 8") as caught:
            assert run(adapted).equal(unguarded_logits)
        assert [warning.filename for warning in caught] == [__file__]
        adapted.reset()


def test_divergence_is_warned_about():
    adapted = shiftlab.adapt(perfect_model(), Collapsing, lr=1e30, clip=None, modulate="all")
    with pytest.warns(UserWarning, match="not finite"):
        run(adapted)


@pytest.mark.parametrize("classes", [range(8), [3]])
def test_a_healthy_stream_gives_no_warning_even_if_it_holds_one_class(classes):
    in_stream = torch.isin(LABELS, torch.tensor(classes))
    images = IMAGES[in_stream].repeat(4, 1, 1, 1)
    labels = LABELS[in_stream].repeat(4)
    adapted = shiftlab.adapt(perfect_model(), "tent", batch_stats=False)
    assert run(adapted, images).argmax(1).equal(labels)


def test_statistics_of_labels_in_another_order_are_refused():
    def predict_with(source_labels):
        stats = shiftlab.source_stats(perfect_model(), [(IMAGES, source_labels)], fisher_images=0)
        adapted = shiftlab.adapt(perfect_model(), "cfa", stats=stats)
        return adapted(IMAGES[:32]).argmax(1)

    assert predict_with(LABELS).equal(LABELS[:32])
    with pytest.raises(ShiftlabError, match="labels were in another order"):
        predict_with(7 - LABELS)
