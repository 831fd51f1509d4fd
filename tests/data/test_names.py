"""Labels as people write them, turned into class numbers."""

import pytest

from shiftlab.data.names import infer_classes, require_class_numbers
from shiftlab.errors import ShiftlabError


@pytest.mark.parametrize(
    ("labels", "classes", "numbers"),
    [
        (["dog", "cat", "dog"], ("cat", "dog"), [1, 0, 1]),
        (["10", "9", "0"], ("0", "9", "10"), [2, 1, 0]),
        (["sea lion", "seal", "sea\u00a0lion"], ("sea lion", "seal"), [0, 1, 0]),
    ],
    ids=["words", "numbers", "no-break space"],
)
def test_classes_are_the_distinct_labels_in_order(labels, classes, numbers):
    assert infer_classes(labels) == classes
    assert require_class_numbers(labels, classes).tolist() == numbers


def test_wordnet_ids_stand_for_all_of_imagenets_classes():
    labels = ["n03888257", "n01440764", "N02102040"]
    classes = infer_classes(labels)
    assert len(classes) == 1000
    assert require_class_numbers(labels, classes).tolist() == [701, 0, 217]


def test_a_label_may_be_spelt_loosely():
    numbers = require_class_numbers(["007", "7.0", "0", "sea_lion"], ["0", "Sea lion", "7"])
    assert numbers.tolist() == [2, 2, 0, 1]


def test_an_exact_spelling_goes_before_a_loose_one():
    assert require_class_numbers(["a", "A"], ["A", "a"]).tolist() == [1, 0]


def test_an_unknown_class_is_refused_without_listing_a_thousand():
    labels = ["n01440764", "misc"]
    with pytest.raises(ShiftlabError, match="Unknown class 'misc'") as refusal:
        require_class_numbers(labels, infer_classes(labels))
    assert len(str(refusal.value)) < 200
