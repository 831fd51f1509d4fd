"""Which of a model's outputs a label means."""

import numpy as np
import pytest

from shiftlab.data.catalog import DataCatalog
from shiftlab.data.classes import Classes, UnknownClass, refuse_shifted
from shiftlab.errors import ShiftlabError

IMAGENET = Classes.of(None, 1000)


def numbers(classes, *labels):
    return classes.match(labels)[1].tolist()


def cure(classes, *labels):
    with pytest.raises(UnknownClass) as refusal:
        classes.match(labels)
    return refusal.value.cure


def test_imagenets_names_are_distinct():
    assert (IMAGENET.names[0], IMAGENET.names[701]) == ("tench", "parachute")
    assert len({name.casefold() for name in IMAGENET.names}) == 1000


@pytest.mark.parametrize("named", [False, True])
def test_a_background_class_comes_before_imagenets(named):
    classes = Classes.of(["background", *IMAGENET.names] if named else None, 1001)
    for goldfish in ("n01443537", "1", "Goldfish"):
        assert numbers(classes, goldfish) == [2]
    assert numbers(classes, "1", "1000") == [1, 1000]


def test_labels_count_from_one_only_where_nothing_else_can_be_meant():
    three = Classes.of(None, 3)
    assert numbers(three, "3", "1", "2") == [2, 0, 1]
    assert numbers(three, "1", "2") == [1, 2]
    assert "count from 1" in cure(three, "2", "3")
    assert "count from 1" in cure(IMAGENET, *map(str, range(1, 1001)))
    assert numbers(Classes.of(["1", "2", "3"], 3), "2", "3") == [1, 2]


def test_classes_that_share_a_name_are_told_apart():
    classes = Classes.of(["crane", "a", "A", "crane"], 4)
    assert numbers(classes, "crane (3)", "A", "a") == [3, 2, 1]
    assert "'crane (0)' or 'crane (3)'" in cure(classes, "a", "crane")


def test_labels_that_a_shift_would_cure_are_refused():
    truth = np.arange(60) % 6
    refuse_shifted(truth, truth, "x")
    refuse_shifted(truth, np.full(60, 3), "x")  # a collapse
    refuse_shifted(np.full(60, 2), np.full(60, 3), "x")  # one class, taken for its neighbour
    with pytest.raises(ShiftlabError, match=r"one too high.* 100\.0 % .* 0\.0 %"):
        refuse_shifted(truth + 1, truth, "x")


def test_arrays_may_hold_one_hot_labels(tmp_path):
    np.savez(tmp_path / "x.npz", images=np.zeros((2, 32, 32), "u1"), labels=np.eye(3)[[2, 0]])
    data = DataCatalog({"x": {"kind": "arrays", "test": "x.npz"}}, tmp_path, tmp_path)
    assert data.open("x").labels.tolist() == [2, 0]
