"""`shiftlab.adapt` refuses what cannot work and warns of a collapse. The classes do neither."""

import pytest
import torch
from torch import nn

import shiftlab
from benchmarks.timing import noise
from shiftlab import ShiftlabError
from shiftlab.methods.tent import Tent

pytestmark = pytest.mark.filterwarnings("error:.*collapsed")
Y = torch.arange(512) % 8
X = 4 * torch.eye(8)[Y][..., None, None] + noise(512, 8, 2, 2) / 4  # class y lights channel y


def perfect():
    head = nn.Linear(8, 8)
    head.load_state_dict({"weight": 2 * torch.eye(8), "bias": torch.zeros(8)})
    return nn.Sequential(nn.BatchNorm2d(8), nn.AdaptiveAvgPool2d(1), nn.Flatten(), head).eval()


class Greedy(shiftlab.GradientMethod):
    def loss(self, batch):
        return -batch.logits[:, 0].mean()


def run(adapted, images=X, size=32):
    return torch.cat([adapted(batch) for batch in images.split(size)])


def test_batch_statistics_of_single_images_are_refused_unless_asked_for():
    with pytest.raises(ShiftlabError, match="set window=64"):
        shiftlab.adapt(perfect(), "tent")(X[:1])
    published = run(Tent(perfect()), X[:8], 1)
    assert run(shiftlab.adapt(perfect(), "tent", batch_stats=True), X[:8], 1).equal(published)
    windowed = run(shiftlab.adapt(perfect(), "tent", window=64), X[:80], 1)
    assert windowed.argmax(1)[8:].equal(Y[8:80])
    assert len(run(shiftlab.adapt(perfect(), "tent"), X[:33])) == 33


def test_a_collapse_is_warned_about_once_for_each_reset_and_changes_no_logit():
    adapted, published = shiftlab.adapt(perfect(), Greedy, lr=1), run(Greedy(perfect(), lr=1))
    for _ in range(2):
        with pytest.warns(UserWarning, match="64 of the last 64 .* no class more than 8") as caught:
            assert run(adapted).equal(published)
        assert [each.filename for each in caught] == [__file__]
        adapted.reset()


def test_divergence_is_warned_about():
    with pytest.warns(UserWarning, match="not finite"):
        run(shiftlab.adapt(perfect(), Greedy, lr=1e30, clip=None, modulate="all"))


@pytest.mark.parametrize("rows", [Y >= 0, Y == 3])
def test_a_healthy_stream_gives_no_warning_even_if_it_holds_one_class(rows):
    images, labels = X[rows].repeat(4, 1, 1, 1), Y[rows].repeat(4)
    assert run(shiftlab.adapt(perfect(), "tent", batch_stats=False), images).argmax(1).equal(labels)


def test_statistics_of_labels_in_another_order_are_refused():
    def adapted(labels):
        stats = shiftlab.source_stats(perfect(), [(X, labels)], fisher_images=0)
        return shiftlab.adapt(perfect(), "cfa", stats=stats)

    assert adapted(Y)(X[:32]).argmax(1).equal(Y[:32])
    with pytest.raises(ShiftlabError, match="labels were in another order"):
        adapted(7 - Y)(X[:32])
