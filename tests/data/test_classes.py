"""Which of a model's outputs a label means."""

import numpy as np
import pytest

from shiftlab.data.classes import Classes, UnknownClass, refuse_shifted
from shiftlab.errors import ShiftlabError

IMAGENET = Classes.of(None, outputs=1000)


def numbers_of(labels, classes):
    return classes.match(labels).numbers.tolist()


def cure_for(labels, classes):
    with pytest.raises(UnknownClass) as refusal:
        classes.match(labels)
    return refusal.value.cure


def test_imagenets_names_are_distinct():
    assert IMAGENET.names[0] == "tench"
    assert IMAGENET.names[701] == "parachute"
    assert len({name.casefold() for name in IMAGENET.names}) == 1000


@pytest.mark.parametrize("named", [False, True])
def test_a_background_class_comes_before_imagenets(named):
    names = ["background", *IMAGENET.names] if named else None
    classes = Classes.of(names, outputs=1001)
    for goldfish in ("n01443537", "1", "Goldfish"):
        assert numbers_of([goldfish], classes) == [2]
    # ImageNet has no class 1000, so these can only be the model's own numbers.
    assert numbers_of(["1", "1000"], classes) == [1, 1000]


def test_labels_count_from_one_only_where_nothing_else_can_be_meant():
    three = Classes.of(None, outputs=3)
    assert numbers_of(["3", "1", "2"], three) == [2, 0, 1]
    assert numbers_of(["1", "2"], three) == [1, 2]
    assert "count from 1" in cure_for(["2", "3"], three)


def test_imagenets_labels_never_count_from_one():
    labels = [str(number) for number in range(1, 1001)]
    assert "count from 1" in cure_for(labels, IMAGENET)


def test_names_that_are_numbers_are_still_names():
    classes = Classes.of(["1", "2", "3"], outputs=3)
    assert numbers_of(["2", "3"], classes) == [1, 2]


def test_classes_that_share_a_name_are_told_apart():
    classes = Classes.of(["crane", "a", "A", "crane"], outputs=4)
    assert numbers_of(["crane (3)", "A", "a"], classes) == [3, 2, 1]
    assert "'crane (0)' or 'crane (3)'" in cure_for(["a", "crane"], classes)


SIX_CLASSES = np.arange(60) % 6


def test_labels_that_a_shift_would_cure_are_refused():
    with pytest.raises(ShiftlabError, match=r"one too high.* 100\.0 % .* 0\.0 %"):
        refuse_shifted(labels=SIX_CLASSES + 1, predictions=SIX_CLASSES, where="photos")


@pytest.mark.parametrize(
    ("labels", "predictions"),
    [
        pytest.param(SIX_CLASSES, SIX_CLASSES, id="no errors"),
        pytest.param(SIX_CLASSES, np.full(60, 3), id="a collapse"),
        pytest.param(np.full(60, 2), np.full(60, 3), id="one class taken for its neighbour"),
    ],
)
def test_a_models_own_errors_are_not_taken_for_a_shift(labels, predictions):
    refuse_shifted(labels, predictions, where="photos")
