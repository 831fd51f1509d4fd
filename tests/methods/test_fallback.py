"""The rule that keeps or drops a method's predictions, on answers that were made for it."""

from math import exp, log

import numpy as np
import pytest

from shiftlab.methods.fallback import Mix, Said, judge, read_mix
from shiftlab.methods.mix import effective_classes, evenness

EVEN = np.arange(120) % 4
ONE_PREVAILS = np.where(np.arange(120) < 100, 0, EVEN)
AN_EVEN_MIX = Mix(4, uneven=False)


def said(predictions, confidence):
    return Said(predictions, np.broadcast_to(confidence, 120))


def test_the_score_is_its_formula():
    # Two classes become four. Half of each is changed, and confidence rises by 0.1.
    verdict = judge(said(EVEN // 2 * 2, 0.7), said(EVEN, 0.8), AN_EVEN_MIX)
    assert verdict.score == pytest.approx(0.1 + 0.125 * log(2) - 0.5 * 0.5**2)
    assert verdict.trusted
    assert not verdict.objection


@pytest.mark.parametrize(
    ("before", "after", "confidence", "objection"),
    [
        (EVEN, np.where(np.arange(120) < 110, 0, EVEN), 1.0, "changes 68 %"),
        (EVEN, (EVEN + 1) % 4, 1.0, "changes 100 %"),
        (EVEN // 2 * 2, EVEN, 0.6, "falls from 0.80 to 0.60"),
        (EVEN, np.where(EVEN == 3, -1, EVEN), 0.9, "no answer"),
        (EVEN, 0 * EVEN, None, "cover about 1 classes, not 4"),
        (EVEN, np.roll(EVEN, 1), None, "that the model was sure of"),
    ],
)
def test_each_kind_of_harm_has_its_reason(before, after, confidence, objection):
    own_scale = confidence is None
    verdict = judge(said(before, 0.8), said(after, confidence or 0), AN_EVEN_MIX, own_scale)
    assert not verdict.trusted
    assert objection in verdict.objection


def test_a_method_that_changes_nothing_is_kept_whatever_its_confidence():
    assert judge(said(EVEN, 1.0), said(EVEN, 0.5), AN_EVEN_MIX).trusted


def test_a_method_on_its_own_scale_may_change_what_the_model_doubted():
    doubted = np.arange(120) < 20
    source = said(EVEN, np.where(doubted, 0.4, 1))
    assert judge(source, said(np.where(doubted, 3 - EVEN, EVEN), 0), AN_EVEN_MIX, True).trusted


@pytest.mark.parametrize(("early_norm", "trusted"), [(EVEN, True), (ONE_PREVAILS, False)])
def test_a_wider_spread_counts_only_where_early_norm_shows_an_even_mix(early_norm, trusted):
    source = said(ONE_PREVAILS, 0.8)
    mix = read_mix(source, said(early_norm, 0.8), 4)
    verdict = judge(source, said(EVEN, 0.85), mix)
    assert verdict.score > 0
    assert verdict.trusted == trusted


@pytest.mark.parametrize(("confidence", "uneven"), [(0.8, True), (0.4, False)])
def test_without_batch_norm_a_narrow_mix_is_believed_if_the_model_is_sure(confidence, uneven):
    assert read_mix(said(ONE_PREVAILS, confidence), None, 4).uneven == uneven


@pytest.mark.parametrize(("confidence", "trusted"), [(0.83, True), (0.81, False)])
def test_a_method_for_any_mix_needs_only_a_clear_rise_in_confidence(confidence, trusted):
    verdict = judge(said(EVEN, 0.8), said(ONE_PREVAILS, confidence), AN_EVEN_MIX, any_mix=True)
    assert verdict.trusted == trusted


@pytest.mark.parametrize(("images", "classes"), [(2, 2), (40, 1000), (200, 100), (5000, 10)])
def test_draws_from_an_even_mix_have_an_evenness_of_one(images, classes):
    draws = np.random.default_rng(0).integers(classes, size=(2000, images))
    assert exp(np.mean([log(evenness(each, classes)) for each in draws])) == pytest.approx(1, 0.02)
    assert effective_classes(np.array([5, 5, 9, 9])) == pytest.approx(2)
