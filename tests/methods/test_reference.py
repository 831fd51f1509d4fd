"""Our methods give the same logits, batch after batch, as their authors' own programs."""

import pytest
from torch.testing import assert_close

from shiftlab.methods import reference
from shiftlab.methods.core import fast, shortcuts

# The ResNet is never sliced and has no linear layer but its head, so it has no other path to take.
MODELS_WITH_LARGE_PATHS = [name for name in reference.MODELS if name != "resnet"]
PATCHES = 16
WIDTH = 24


def traced_cases(model_name):
    prefix = f"{model_name}.logits."
    keys = [key for key in reference.authors_outputs() if key.startswith(prefix)]
    return {key.removeprefix(prefix) for key in keys}


def assert_every_case_matches(model_name, device="cpu"):
    gaps = reference.gaps(model_name, device)
    assert gaps.keys() == traced_cases(model_name)
    mismatches = {case: gap for case, gap in gaps.items() if not gap < 1e-3}  # NaN is one too
    assert mismatches == {}


@pytest.mark.parametrize("model_name", reference.MODELS)
def test_source_statistics_match(model_name):
    stats = reference.measure(model_name, reference.load_model(model_name))
    for field in ("moments", "class_means"):
        expected = reference.authors_outputs()[f"{model_name}.stats.{field}"]
        assert_close(getattr(stats, field), expected.double(), atol=1e-5, rtol=0)


@pytest.mark.parametrize("model_name", reference.MODELS)
def test_every_case_matches(model_name):
    assert_every_case_matches(model_name)


@pytest.mark.slow
@pytest.mark.parametrize("model_name", MODELS_WITH_LARGE_PATHS)
def test_every_case_matches_on_the_paths_of_a_large_model(model_name, monkeypatch):
    monkeypatch.setattr(fast, "ONEDNN_PRODUCTS", 0)
    monkeypatch.setattr(shortcuts, "SLICE_VALUES", 20 * PATCHES * WIDTH)  # slices of 20 images
    assert_every_case_matches(model_name)


@pytest.mark.gpu
@pytest.mark.parametrize("model_name", reference.MODELS)
def test_every_case_matches_on_a_gpu(model_name):
    assert_every_case_matches(model_name, "cuda")
