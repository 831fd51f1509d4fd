"""The rule that keeps or drops a method's predictions, on answers that were made for it."""

from math import log
from statistics import geometric_mean

import numpy as np
import pytest

from shiftlab.methods.fallback import NO_ANSWER, Guesses, Mix, judge, read_mix
from shiftlab.methods.mix import effective_classes, evenness

PLACE = np.arange(120)  # of each image in the stream

# Each of these is a prediction for every image, out of four classes.
EVEN = PLACE % 4
TWO_CLASSES = np.where(EVEN < 2, 0, 2)
ONE_PREVAILS = np.where(PLACE < 100, 0, EVEN)
NEARLY_COLLAPSED = np.where(PLACE < 110, 0, EVEN)
COLLAPSED = np.zeros_like(EVEN)
ALL_CHANGED = (EVEN + 1) % 4
SOME_UNANSWERED = np.where(EVEN == 3, NO_ANSWER, EVEN)

EVEN_MIX = Mix(classes=4, uneven=False)


def answers(predictions, confidence):
    return Guesses(predictions, np.broadcast_to(confidence, predictions.shape))


def test_the_score_is_its_formula():
    # Two classes become four. Half of each is changed, and confidence rises by 0.1.
    verdict = judge(answers(TWO_CLASSES, 0.7), answers(EVEN, 0.8), EVEN_MIX)
    assert verdict.score == pytest.approx(0.1 + 0.125 * log(2) - 0.5 * 0.5**2)
    assert verdict.trusted
    assert not verdict.objection


@pytest.mark.parametrize(
    ("before", "after", "confidence", "objection"),
    [
        (EVEN, NEARLY_COLLAPSED, 1.0, "changes 68 %"),
        (EVEN, ALL_CHANGED, 1.0, "changes 100 %"),
        (TWO_CLASSES, EVEN, 0.6, "falls from 0.80 to 0.60"),
        (EVEN, SOME_UNANSWERED, 0.9, "no answer"),
    ],
)
def test_each_kind_of_harm_has_its_reason(before, after, confidence, objection):
    verdict = judge(answers(before, 0.8), answers(after, confidence), EVEN_MIX)
    assert not verdict.trusted
    assert objection in verdict.objection


@pytest.mark.parametrize(
    ("after", "objection"),
    [(COLLAPSED, "cover about 1 classes, not 4"), (ALL_CHANGED, "that the model was sure of")],
)
def test_harm_by_a_method_on_its_own_scale_has_its_reason(after, objection):
    verdict = judge(answers(EVEN, 0.8), answers(after, 0), EVEN_MIX, own_scale=True)
    assert not verdict.trusted
    assert objection in verdict.objection


def test_a_method_that_changes_nothing_is_kept_whatever_its_confidence():
    assert judge(answers(EVEN, 1.0), answers(EVEN, 0.5), EVEN_MIX).trusted


def test_a_method_on_its_own_scale_may_change_what_the_model_doubted():
    doubted = PLACE < 20
    source = answers(EVEN, np.where(doubted, 0.4, 1))
    method = answers(np.where(doubted, 3 - EVEN, EVEN), 0)
    assert judge(source, method, EVEN_MIX, own_scale=True).trusted


@pytest.mark.parametrize(("early_norm", "trusted"), [(EVEN, True), (ONE_PREVAILS, False)])
def test_a_wider_spread_counts_only_where_early_norm_shows_an_even_mix(early_norm, trusted):
    source = answers(ONE_PREVAILS, 0.8)
    mix = read_mix(source, answers(early_norm, 0.8), classes=4)
    verdict = judge(source, answers(EVEN, 0.85), mix)
    assert verdict.score > 0
    assert verdict.trusted == trusted


@pytest.mark.parametrize(("confidence", "uneven"), [(0.8, True), (0.4, False)])
def test_without_batch_norm_a_narrow_mix_is_believed_if_the_model_is_sure(confidence, uneven):
    mix = read_mix(answers(ONE_PREVAILS, confidence), early_norm=None, classes=4)
    assert mix.uneven == uneven


@pytest.mark.parametrize(("confidence", "trusted"), [(0.83, True), (0.81, False)])
def test_a_method_for_any_mix_needs_only_a_clear_rise_in_confidence(confidence, trusted):
    verdict = judge(answers(EVEN, 0.8), answers(ONE_PREVAILS, confidence), EVEN_MIX, any_mix=True)
    assert verdict.trusted == trusted


def test_two_equal_classes_are_two_effective_classes():
    assert effective_classes(np.array([5, 5, 9, 9])) == pytest.approx(2)


@pytest.mark.parametrize(("images", "classes"), [(2, 2), (40, 1000), (200, 100), (5000, 10)])
def test_draws_from_an_even_mix_have_an_evenness_of_one(images, classes):
    streams = np.random.default_rng(0).integers(classes, size=(2000, images))
    typical = geometric_mean(evenness(predictions, classes) for predictions in streams)
    assert typical == pytest.approx(1, rel=0.02)
