"""What can be taken from an adapting model: a frozen copy, and its features."""

import copy
import pickle

import pytest
import torch
from torch.testing import assert_close

import shiftlab
from benchmarks.timing import noise
from tests.methods import tiny

pytestmark = pytest.mark.filterwarnings("error:.*(drifted|collapsed)")

SETTINGS = {
    "source": {},
    "neo": {},
    "t3a": {},
    "tent": {},
    "early_norm": {},
    "dua": {"images": 2},
    "rotta": {},
}


def layer_types(model):
    return [type(layer) for layer in model.modules()]


@pytest.mark.parametrize("among", [None, [1, 3]])
@pytest.mark.parametrize("method", SETTINGS)
def test_a_frozen_model_is_plain_and_predicts_as_the_method_now_does(method, among):
    images = noise(64, 3, 16, 16)
    model = tiny.resnet().eval()
    adapted = shiftlab.adapt(model, method, among=among, **SETTINGS[method])
    adapted(images)
    frozen = pickle.loads(pickle.dumps(adapted.frozen()))
    weights = copy.deepcopy(frozen.state_dict())

    logits = tiny.run(frozen, images.split(1))
    if among:
        logits = logits[:, among]
    with torch.no_grad():
        assert_close(logits, adapted.predict_only(images), atol=0.01, rtol=0.01)
    assert_close(frozen.state_dict(), weights)
    assert layer_types(frozen) == layer_types(model)


def test_features_are_what_the_classifier_reads_and_teach_nothing():
    images, other_images = noise(2, 8, 3, 8, 8)
    model = tiny.cnn()
    features = model[:-1](images)
    adapted = shiftlab.adapt(model, "neo")
    assert_close(adapted.features(images), features)

    adapted(images)
    adapted.features(other_images)
    assert_close(adapted.features(images), features - features.mean(0))
