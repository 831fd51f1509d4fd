"""The settings `steps`, `reset_every` and `window`, each against the plain loop that it means."""

import pytest
import torch
from torch.testing import assert_close

import shiftlab
from benchmarks.timing import noise
from shiftlab.methods.tent import Tent
from tests.methods import tiny
from tests.methods.tiny import assert_identical, run

BATCHES = noise(4, 8, 3, 8, 8)


def adapt(method, **settings):
    return shiftlab.adapt(tiny.cnn_with_two_norms(), method, **settings)


def tent(**settings):
    return adapt("tent", lr=0.5, **settings)


def last_logits(adapted, images, repeats):
    for _ in range(repeats):
        logits = adapted(images)
    return logits


def test_steps_repeat_each_batch():
    plain = tent()
    expected = [last_logits(plain, images, repeats=3) for images in BATCHES]
    assert_identical(run(tent(steps=3), BATCHES), torch.cat(expected))


def test_a_periodic_reset_starts_a_new_method():
    first_half = run(tent(), BATCHES[:2])
    second_half = run(tent(), BATCHES[2:])
    periodic = tent(reset_every=2)
    assert_identical(run(periodic, BATCHES), torch.cat([first_half, second_half]))
    assert periodic.diagnostics() == {"stepped": 1, "resets": 1}


def test_a_period_counts_batches_and_not_steps():
    expected = [last_logits(tent(), images, repeats=2) for images in BATCHES]
    assert_identical(run(tent(reset_every=1, steps=2), BATCHES), torch.cat(expected))


def test_a_full_window_is_scored_as_a_batch_is():
    pairs = BATCHES.flatten(0, 1).split(2)
    windowed = run(tent(window=8), pairs)
    whole = run(tent(), BATCHES)
    last_of_each_window = [7, 15, 23, 31]
    assert_identical(windowed[last_of_each_window], whole[last_of_each_window])


def test_a_pace_that_throws_every_update_away_is_warned_about(recwarn):
    with pytest.warns(UserWarning, match="throws every update away"):
        episodic = adapt("tent", lr=1, reset_every=1)
    assert_close(run(episodic, BATCHES), run(adapt("norm"), BATCHES))

    adapt("memo", reset_every=1)  # which learns before it scores, and so loses nothing
    assert not recwarn


def test_a_methods_own_setting_of_the_same_name_is_left_to_it():
    class OwnSteps(Tent):
        class Settings(Tent.Settings):
            steps: int = 3

    own = shiftlab.adapt(tiny.vit(), OwnSteps)
    plain = shiftlab.adapt(tiny.vit(), "tent")
    assert_close(run(own, BATCHES), run(plain, BATCHES))


def test_a_last_batch_of_one_image_is_predicted_beside_the_batch_before():
    last_image = BATCHES[1, :1]
    at_once = adapt("norm")
    expected = at_once(torch.cat([BATCHES[0], last_image]))[-1:]

    adapted = adapt("norm")
    adapted(BATCHES[0])
    assert_close(adapted(last_image), expected)
