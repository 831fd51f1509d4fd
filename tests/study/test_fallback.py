"""The rule that keeps or drops a method's predictions, on answers that were made for it."""

from math import log

import numpy as np
import pytest

from shiftlab.study.fallback import judge

EVEN, ONES = np.arange(120) % 4, np.ones(120)


def test_the_score_is_its_formula():
    # Two classes become four. Half of each is changed, and confidence rises by 0.1.
    verdict = judge(EVEN // 2 * 2, 0.7 * ONES, EVEN, 0.8 * ONES)
    assert verdict.score == pytest.approx(0.1 + 0.125 * log(2) - 0.5 * 0.5**2)
    assert verdict.trusted and not verdict.objection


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
    verdict = judge(before, 0.8 * ONES, after, confidence and confidence * ONES)
    assert not verdict.trusted and objection in verdict.objection


def test_a_method_that_changes_nothing_is_kept_whatever_its_confidence():
    assert judge(EVEN, ONES, EVEN, 0.5 * ONES).trusted


def test_a_method_on_its_own_scale_may_change_what_the_model_doubted():
    doubted = np.arange(120) < 20
    assert judge(EVEN, np.where(doubted, 0.4, 1), np.where(doubted, 3 - EVEN, EVEN), None).trusted
